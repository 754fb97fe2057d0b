"""A behaviour, given as clean and corrupt prompts, and how much each edge matters to it."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from privlab import stats
from privlab.errors import InputError, require_numbers
from privlab.lm.model import LanguageModel, upcast
from privlab.patch import ablation, subgraphs
from privlab.patch.architectures import config_of
from privlab.patch.eap_ig import Batch, edge_scores, frozen
from privlab.patch.graph import Edges, Graph
from privlab.patch.inputs import Pair, Records, prompts_in
from privlab.patch.patch import require_unpatched
from privlab.progress import track

NUMBERS_PER_PASS = 2**26  # in one batch's gradients, which bounds the memory at about 1.5 GB


class _Tokens(NamedTuple):
    clean: tuple[int, ...]  # with all but the last of the answer's tokens
    corrupt: tuple[int, ...]
    answer: tuple[int, ...]
    wrong: tuple[int, ...]

    @property
    def positions(self) -> int:
        """How many of the last positions' logits count."""
        return max(len(self.answer), 1)


class Task:
    """Scores the edges of a `model`, of one of `ARCHITECTURES`, for what `pairs` show.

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
        return self.attribute(partial(edge_scores, points=[k / steps for k in range(steps)]))

    def eap(self) -> pd.DataFrame:
        """The rise if an edge alone is corrupted, estimated from the clean prompt's gradient."""
        if not self._custom_loss and not all(tokens.answer for tokens in self._tokens):
            raise InputError("KL has no gradient at the clean prompt: use eap_ig, or give answers")
        return self.attribute(partial(edge_scores, points=[1.0]))

    @torch.inference_mode(False)  # `enable_grad` alone does not undo the caller's inference mode
    def attribute(self, scorer: Callable[[Any, Batch], Tensor]) -> pd.DataFrame:
        """The table of a method of your own: `scorer(model, batch)`, as `eap_ig.edge_scores`."""
        model, total = frozen(self._llm.network), torch.zeros(self._graph.joined.shape).double()
        for batch in track(self.batches(), "attributing"):
            total += scorer(model, batch).detach().cpu()
        return self._graph.table(total / len(self._pairs))

    def effect(self, edges: Edges) -> float:
        """The exact rise in the mean loss when `edges` all carry the corrupt run's values."""
        return float(np.mean(self._losses_corrupting(self._graph.mask(edges)) - self._ends[0]))

    def faithfulness(self, circuit: Edges) -> float:
        """How much of the behaviour survives when every edge outside `circuit` is corrupted.

        1 is the clean run's loss, and 0 the corrupt run's.
        """
        kept, whole = self._recovered(circuit)
        return float(kept.sum() / whole.sum())

    def faithfulness_interval(self, circuit: Edges) -> stats.Estimate:
        """`faithfulness` as `value`, with its 95% interval from resampling the pairs."""
        return stats.ratio_of_means(*self._recovered(circuit))

    def smallest_circuit(self, scores: pd.DataFrame, faithfulness: float = 0.9) -> pd.DataFrame:
        """The fewest rows of `scores`, taken by the size of their score, that are so faithful.

        The count grows by half until it suffices, and is then bisected. Faithfulness can fall as
        a circuit grows, so a smaller count that the search stepped over may suffice too.
        """
        require_numbers({"faithfulness": (0.0, 1)}, faithfulness=faithfulness)
        ranked = subgraphs.ranked(scores)

        def suffices(count: int) -> bool:
            return self.faithfulness(ranked[:count]) >= faithfulness - 1e-6  # less rounding

        few, enough = 0, 1
        while not suffices(enough):
            if enough >= len(ranked):
                reached = f"a faithfulness of only {self.faithfulness(ranked):.3f}"
                raise InputError(f"all the rows of scores together reach {reached}")
            few, enough = enough, enough + max(enough // 2, 1)
        found = ranked[: bisect_left(range(enough), True, few + 1, key=suffices)]
        return subgraphs.prune(self._llm.network, found) if "writer" in found else found

    def batches(self) -> list[Batch]:
        """The pairs as tokens, with their loss."""
        require_unpatched(self._llm.network)  # its hooks would act on both runs
        device, found = self._llm.device, []
        for numbers in self._groups():
            tokens = [self._tokens[number] for number in numbers]
            clean, corrupt = (
                pad_sequence([torch.tensor(its[side]) for its in tokens], True) for side in (0, 1)
            )
            where = torch.zeros_like(clean, dtype=torch.bool)
            for row, its in enumerate(tokens):
                where[row, len(its.clean) - its.positions : len(its.clean)] = True
            loss = partial(self._losses, numbers)
            found.append(Batch(clean.to(device), corrupt.to(device), where.to(device), loss))
        return found

    def _recovered(self, circuit: Edges) -> tuple[np.ndarray, np.ndarray]:
        """By pair, how far the loss falls from corrupt: with `circuit` alone, and with all."""
        clean, corrupt = self._ends
        if clean.sum() == corrupt.sum():
            raise InputError("the clean and corrupt prompts have the same loss: there is no task")
        outside = self._graph.joined & ~self._graph.mask(circuit)
        return corrupt - self._losses_corrupting(outside), corrupt - clean

    @torch.no_grad()
    def _losses_corrupting(self, cut: Tensor) -> np.ndarray:
        model, losses = self._llm.network, []
        for batch in self.batches():
            with ablation.ablating(model, cut, ablation.outputs(model, batch.corrupt)):
                logits = self._logits(batch.clean, batch.where)
            losses += batch.loss(logits).tolist()
        return np.array(losses)

    @cached_property
    @torch.no_grad()
    def _ends(self) -> np.ndarray:
        """(2, pairs): the losses of the clean run, and of the corrupt."""
        ends = [
            torch.stack([b.loss(self._logits(tokens, b.where)) for tokens in (b.clean, b.corrupt)])
            for b in self.batches()
        ]
        return np.array(torch.cat(ends, dim=1).tolist())

    @cached_property
    @torch.no_grad()
    def _clean_log_probs(self) -> dict[int, Tensor]:
        """By pair, the log-probabilities that KL is measured from."""
        return {
            number: upcast(logits[0]).log_softmax(dim=0)
            for numbers, batch in zip(self._groups(), self.batches(), strict=True)
            for number, logits in self._by_pair(numbers, self._logits(batch.clean, batch.where))
            if not self._tokens[number].answer
        }

    def _logits(self, tokens: Tensor, where: Tensor) -> Tensor:
        return self._llm.logits({"input_ids": tokens, "use_cache": False}, where.flatten())

    def _by_pair(self, numbers: list[int], logits: Tensor) -> Iterator[tuple[int, Tensor]]:
        return zip(numbers, logits.split([self._tokens[n].positions for n in numbers]), strict=True)

    def _losses(self, numbers: list[int], logits: Tensor) -> Tensor:
        return torch.stack([self._loss(*each) for each in self._by_pair(numbers, logits)])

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
        room = config_of(self._llm.network).max_position_embeddings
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

    def _groups(self) -> Iterator[list[int]]:
        """The numbers of each batch's pairs, which are of like length."""
        lengths = [len(tokens.clean) for tokens in self._tokens]
        per_token = len(self._graph.readers) * config_of(self._llm.network).hidden_size
        waiting = sorted(range(len(lengths)), key=lambda number: -lengths[number])
        while waiting:
            size = max(NUMBERS_PER_PASS // (per_token * lengths[waiting[0]]), 1)
            yield waiting[:size]
            waiting = waiting[size:]
