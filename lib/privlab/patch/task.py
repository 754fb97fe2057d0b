"""A behaviour, given as clean and corrupt prompts, and how much each edge matters to it."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from privlab.errors import InputError, require_numbers
from privlab.lm.model import LanguageModel, upcast
from privlab.patch import ablation
from privlab.patch.eap_ig import Batch, edge_scores
from privlab.patch.graph import Edges, Graph
from privlab.patch.inputs import Pair, Records, prompts_in

NUMBERS_PER_PASS = 2**26  # in one batch's gradients, which bounds the memory at about 1.5 GB


class _Tokens(NamedTuple):
    clean: tuple[int, ...]  # with all but the last of the answer's tokens
    corrupt: tuple[int, ...]
    answer: tuple[int, ...]
    wrong: tuple[int, ...]


class Task:
    """Scores the edges of a GPT-2, Llama or Qwen3 `model` for the behaviour that `pairs` show.

    `loss(logits, pair)` replaces the pairs' own loss. It is given a row of logits for each token
    of the pair's answer, or one row if it has none, and returns one number: lower is better.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        pairs: Records,
        loss: Callable[[Tensor, Pair], Tensor] | None = None,
    ) -> None:
        self._graph = Graph.of(model)
        if model.training:
            raise InputError("call model.eval() first: dropout would blur every score")
        self._llm, self._custom_loss = LanguageModel(model, tokenizer, ""), loss
        self._pairs = prompts_in(pairs)
        if not self._pairs:
            raise InputError("a task needs at least one pair of prompts")
        self._tokens = [self._encode(pair, number) for number, pair in enumerate(self._pairs)]

    def eap_ig(self, steps: int = 5) -> pd.DataFrame:
        """Each edge's `score`: its estimated part in the loss's rise from clean to corrupt.

        Gradients are averaged over `steps` points, from the corrupt embeddings towards the clean.
        """
        require_numbers({"steps": (1, np.inf)}, steps=steps)
        return self._attribute([k / steps for k in range(steps)])

    def eap(self) -> pd.DataFrame:
        """The rise if an edge alone is corrupted, estimated from the clean prompt's gradient."""
        if not self._custom_loss and not all(tokens.answer for tokens in self._tokens):
            raise InputError("KL has no gradient at the clean prompt: use eap_ig, or give answers")
        return self._attribute([1.0])

    def effect(self, edges: Edges) -> float:
        """The exact rise in the mean loss when `edges` all carry the corrupt run's values."""
        return self._loss_corrupting(self._graph.mask(edges)) - self._ends[0]

    def faithfulness(self, circuit: Edges) -> float:
        """How much of the behaviour survives when every edge outside `circuit` is corrupted.

        1 is the clean run's loss, and 0 the corrupt run's.
        """
        clean, corrupt = self._ends
        if clean == corrupt:
            raise InputError("the clean and corrupt prompts have the same loss: there is no task")
        outside = self._graph.joined & ~self._graph.mask(circuit)
        return (self._loss_corrupting(outside) - corrupt) / (clean - corrupt)

    @torch.inference_mode(False)  # `enable_grad` alone does not undo the caller's inference mode
    def _attribute(self, points: list[float]) -> pd.DataFrame:
        scores = edge_scores(self._llm.network, list(self._batches()), self._summed_loss, points)
        return self._graph.table(scores / len(self._pairs))

    @torch.no_grad()
    def _loss_corrupting(self, cut: Tensor) -> float:
        model, total = self._llm.network, 0.0
        for batch in self._batches():
            corrupt = ablation.outputs(model, {"input_ids": batch.corrupt})
            with ablation.ablating(model, cut, corrupt):
                logits = self._logits(batch.clean, batch.where)
            total += self._summed_loss(batch, logits).item()
        return total / len(self._pairs)

    @cached_property
    @torch.no_grad()
    def _ends(self) -> list[float]:
        """The mean loss of the clean run, and of the corrupt."""
        totals = np.zeros(2)
        for batch in self._batches():
            for side, tokens in enumerate([batch.clean, batch.corrupt]):
                totals[side] += self._summed_loss(batch, self._logits(tokens, batch.where)).item()
        return (totals / len(self._pairs)).tolist()

    @cached_property
    @torch.no_grad()
    def _clean_log_probs(self) -> dict[int, Tensor]:
        """By pair, the log-probabilities that KL is measured from."""
        return {
            number: upcast(logits[0]).log_softmax(dim=0)
            for batch in self._batches()
            for number, logits in self._by_pair(batch, self._logits(batch.clean, batch.where))
            if not self._tokens[number].answer
        }

    def _logits(self, tokens: Tensor, where: Tensor) -> Tensor:
        return self._llm.logits({"input_ids": tokens, "use_cache": False}, where.flatten())

    def _by_pair(self, batch: Batch, logits: Tensor) -> Iterator[tuple[int, Tensor]]:
        return zip(batch.numbers, logits.split(batch.where.sum(dim=1).tolist()), strict=True)

    def _summed_loss(self, batch: Batch, logits: Tensor) -> Tensor:
        return torch.stack([self._loss(*each) for each in self._by_pair(batch, logits)]).sum()

    def _loss(self, number: int, logits: Tensor) -> Tensor:
        if self._custom_loss:
            return self._custom_loss(upcast(logits), self._pairs[number]).reshape(())
        logp, (_, _, answer, wrong) = upcast(logits).log_softmax(dim=1), self._tokens[number]
        if wrong:
            return logp[0, wrong[0]] - logp[0, answer[0]]
        if answer:
            return -logp[range(len(answer)), answer].sum()
        clean = self._clean_log_probs[number]
        return (clean.exp() * (clean - logp[0])).sum()

    def _continuation(self, prompt: str, text: str) -> tuple[int, ...]:
        """Encoded alone, a text would get a leading space from a SentencePiece tokenizer."""
        before, both = self._llm.encode(prompt), self._llm.encode(prompt + text)
        return both[len(before) :] if both[: len(before)] == before else self._llm.encode(text)

    def _encode(self, pair: Pair, number: int) -> _Tokens:
        clean, corrupt = map(self._llm.prompt, pair[:2])
        answer, wrong = (self._continuation(pair.clean, text) for text in pair[2:])
        room = self._llm.network.config.max_position_embeddings
        faults = {
            "a prompt is empty": not (clean and corrupt),
            f"the prompts must be equally long, not {len(clean)} and {len(corrupt)} tokens": (
                len(clean) != len(corrupt)
            ),
            "with a wrong answer, each answer must be one token": (
                wrong and not len(answer) == len(wrong) == 1
            ),
            f"it is longer than the model's {room} tokens": len(clean + answer[:-1]) > room,
        }
        for fault, found in faults.items():
            if found:
                raise InputError(f"pairs[{number}]: {fault}")
        return _Tokens(clean + answer[:-1], corrupt + answer[:-1], answer, wrong)

    def _batches(self) -> Iterator[Batch]:
        device, lengths = self._llm.device, [len(tokens.clean) for tokens in self._tokens]
        per_token = len(self._graph.readers) * self._llm.network.config.hidden_size
        waiting = sorted(range(len(lengths)), key=lambda number: -lengths[number])
        while waiting:
            size = max(NUMBERS_PER_PASS // (per_token * lengths[waiting[0]]), 1)
            numbers, waiting = waiting[:size], waiting[size:]
            clean, corrupt = (
                pad_sequence([torch.tensor(self._tokens[n][side]) for n in numbers], True)
                for side in (0, 1)
            )
            where = torch.zeros_like(clean, dtype=torch.bool)
            for row, n in enumerate(numbers):
                where[row, lengths[n] - max(len(self._tokens[n].answer), 1) : lengths[n]] = True
            yield Batch(numbers, clean.to(device), corrupt.to(device), where.to(device))
