"""The Bradley–Terry reward model, trained by DP-SGD on preference pairs.

The second stage of PrivMedChat (Bhujel, arXiv 2603.03054). Unlike the paper's code, we clip all of
a record's pairs as one gradient. `LoRAReward` is the paper's model, and `Bilinear` our light one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, normalize, pad

from privlab import lm
from privlab.dp.training import RECORDS_AT_ONCE, Rows
from privlab.lm.scoring import final_states
from privlab.privmedchat.dp_sgd import DPSGD, Plan
from privlab.privmedchat.pairs import Embedder
from privlab.privmedchat.policy import Chatbot
from privlab.progress import track

HEAD, SCALE = "reward.weight", "reward.scale"
MEAN, SPREAD = "state.mean", "state.spread"
HEAD_GAIN = 30.0  # lets the head learn faster than the adapter, at one learning rate
PROMPT_AXES, ANSWER_AXES = 48, 64
# Lifts a typical record's gradient to the clipping norm. A shorter one would waste the noise.
LOSS_SCALE = 16.0
LARGEST_REWARD = 4.0  # in public deviations
Pair = tuple[int, str, str, str]  # the record, the patient's message, chosen, rejected
PairLoss = Callable[[Tensor, Tensor], Tensor]


class Scorer(NamedTuple):
    """A reward model while it is in use."""

    module: nn.Module  # holds all that is trained
    score: Callable[[Sequence[str], Sequence[str]], Tensor]  # one row for each (patient, answer)
    weights: Callable[[], lm.Weights]
    records_at_once: int = RECORDS_AT_ONCE


class Form(Protocol):
    def initial(self, patients: Sequence[str], answers: Sequence[str]) -> lm.Weights: ...

    def using(self, weights: lm.Weights) -> AbstractContextManager[Scorer]: ...


def linear(weight: Tensor, device: torch.device) -> nn.Linear:
    """A trainable linear layer that starts from a copy of `weight`."""
    made = nn.Linear(weight.shape[1], len(weight), bias=False, device="meta")
    made.weight = nn.Parameter(weight.detach().to(device, copy=True))
    return made.eval()


@dataclass
class Bilinear:
    """r = v(answer)ᵀ W [u(patient); ½], where u and v are frozen sentence embeddings."""

    embed: Embedder

    def initial(self, patients: Sequence[str], answers: Sequence[str]) -> lm.Weights:
        """W = 0, and the main axes of u and v. The texts must be public."""
        found = {}
        for side, texts, count in [("u", patients, PROMPT_AXES), ("v", answers, ANSWER_AXES)]:
            vectors = self.embed.afresh(texts)
            _, spread, axes = torch.linalg.svd(vectors - vectors.mean(dim=0), full_matrices=False)
            found[f"{side}.mean"] = vectors.mean(dim=0)
            found[f"{side}.axes"] = (signed(axes) / (spread[:, None] + 1e-3).sqrt())[:count]
        return found | {HEAD: vectors.new_zeros(len(found["v.axes"]), len(found["u.axes"]) + 1)}

    @contextmanager
    def using(self, weights: lm.Weights) -> Iterator[Scorer]:
        matrix = linear(weights[HEAD], torch.device("cpu"))

        def features(side: str, texts: Sequence[str]) -> Tensor:
            centred = self.embed(texts) - weights[f"{side}.mean"]
            return normalize(centred @ weights[f"{side}.axes"].T)

        def score(patients: Sequence[str], answers: Sequence[str]) -> Tensor:
            wanted = matrix(pad(features("u", patients), (0, 1), value=0.5))
            return (wanted * features("v", answers)).sum(dim=1)

        yield Scorer(matrix, score, lambda: weights | {HEAD: matrix.weight.detach().clone()})


def signed(axes: Tensor) -> Tensor:
    """Rows whose largest entry is positive. A decomposition's signs vary with the machine."""
    return axes * axes.gather(1, axes.abs().argmax(dim=1, keepdim=True)).sign()


@dataclass
class LoRAReward:
    """The paper's: the language model with an adapter of its own, and a head on the last token."""

    bot: Chatbot
    base: lm.Weights

    def _last_states(self, patients: Sequence[str], answers: Sequence[str]) -> Tensor:
        """(answers, width), at an end token that follows each answer, even one that was cut."""
        llm, end = self.bot.llm, (self.bot.llm.tokenizer.eos_token_id,)
        examples = [
            lm.Example(prompt + response[:-1] + end, end)
            for prompt, response in map(self.bot.example, patients, answers)
        ]
        return torch.cat(final_states(llm, examples, one_pass=torch.is_grad_enabled()))

    @torch.no_grad()
    def initial(self, patients: Sequence[str], answers: Sequence[str]) -> lm.Weights:
        """A head of zeros, and the states' mean and deviation. The texts must be public.

        A few huge, steady coordinates make up most of a state, and would use up the clipping norm.
        """
        with self.bot.using(self.base):
            states = self._last_states(patients[:256], answers[:256]).cpu()
        spread = (states.std(dim=0) + 1e-6) * states.shape[1] ** 0.5
        found = {MEAN: states.mean(dim=0), SPREAD: spread, HEAD: torch.zeros_like(states[:1])}
        return self.base | found

    @contextmanager
    def using(self, weights: lm.Weights) -> Iterator[Scorer]:
        with self.bot.using(weights) as llm:
            head = linear(weights[HEAD], llm.device)
            mean, spread = (weights[name].to(llm.device) for name in (MEAN, SPREAD))

            def score(patients: Sequence[str], answers: Sequence[str]) -> Tensor:
                states = (self._last_states(patients, answers) - mean) / spread
                return HEAD_GAIN * head(states)[:, 0].cpu()

            def trained() -> lm.Weights:
                return weights | llm.weights() | {HEAD: head.weight.detach().cpu().clone()}

            at_once = 1 if llm.gradient_checkpointing else RECORDS_AT_ONCE
            yield Scorer(nn.ModuleList([llm.network, head]), score, trained, at_once)


def bradley_terry(chosen: Tensor, rejected: Tensor) -> Tensor:
    """Each pair's loss, from the scores of its two answers."""
    return -logsigmoid(chosen - rejected)


def by_record(pairs: pd.DataFrame) -> dict[int, list[Pair]]:
    found = defaultdict(list)
    for pair in pairs[["record", "patient", "chosen", "rejected"]].itertuples(index=False):
        found[pair.record].append(tuple(pair))
    return dict(found)


class BradleyTerryLoss:
    """The loss of the records at some positions, given the pairs that were kept."""

    def __init__(self, scorer: Scorer, pairs: pd.DataFrame, loss: PairLoss = bradley_terry) -> None:
        self.score, self.records_at_once = scorer.score, scorer.records_at_once
        self.pairs, self.loss = by_record(pairs), loss

    def __call__(self, batch: list[int]) -> Rows | None:
        rows = [pair for i in batch for pair in self.pairs.get(i, ())]
        if not rows:
            return None  # these records still count among the N, with a gradient of zero
        owners, patients, chosen, rejected = zip(*rows, strict=True)
        better, worse = self.score(patients * 2, chosen + rejected).chunk(2)
        counts = torch.tensor([len(self.pairs[i]) for i in owners])
        # Both rows of a pair have one owner, so they are added up before they are clipped.
        return Rows(LOSS_SCALE * (self.loss(better, worse) / counts).sum(), owners * 2)

    def length(self, i: int) -> int:
        """Records without pairs are taken together, so that the others fill their passes."""
        return len(self.pairs.get(i, ()))


def train(
    form: Form,
    pairs: pd.DataFrame,
    records: int,
    prompts: Sequence[str],
    drafts: Sequence[str],
    plan: Plan,
    pair_loss: PairLoss = bradley_terry,
) -> tuple[lm.Weights, tuple[float, ...]]:
    """The weights, and the stage that was spent on them.

    `prompts` and their `drafts` must be public, for they set the features and the scores' scale.
    """
    with form.using(form.initial(prompts, drafts)) as scorer:
        adam = torch.optim.Adam([p for p in scorer.module.parameters() if p.requires_grad], plan.lr)
        optimiser = DPSGD(scorer.module, adam, records, plan)
        loss = BradleyTerryLoss(scorer, pairs, pair_loss)
        for _ in track(range(plan.stage.steps), "DP reward model"):
            optimiser.step(loss)
        weights = {name: weight.contiguous() for name, weight in scorer.weights().items()}
    scores = RewardModel(form, weights).raw_scores(prompts, drafts)
    scale = [scores.mean().item(), max(scores.std().item(), 1e-6)]
    return weights | {SCALE: torch.tensor(scale, dtype=torch.float64)}, tuple(optimiser.spent)


@dataclass(repr=False)
class RewardModel:
    """Frozen. It scores each answer to its patient, in deviations of the scores of public text."""

    form: Form
    weights: lm.Weights

    def __call__(self, patients: Sequence[str], answers: Sequence[str]) -> Tensor:
        mean, deviation = self.weights[SCALE].tolist()
        scores = (self.raw_scores(patients, answers) - mean) / deviation
        return scores.clamp(-LARGEST_REWARD, LARGEST_REWARD)

    @torch.no_grad()
    def raw_scores(self, patients: Sequence[str], answers: Sequence[str]) -> Tensor:
        form = self.form
        if isinstance(form, Bilinear):  # forget the records, for the reason that `afresh` gives
            form = Bilinear(Embedder(form.embed.model))
        with form.using(self.weights) as scorer:
            parts = [slice(first, first + 64) for first in range(0, len(patients), 64)]
            scores = [scorer.score(patients[part], answers[part]) for part in parts]
        return torch.cat([torch.zeros(0), *scores])

    def prefers_doctor(self, pairs: pd.DataFrame) -> np.ndarray:
        """For each pair, whether the chosen answer scores higher. A tie is wrong."""
        patients, chosen, rejected = (pairs[n].tolist() for n in ("patient", "chosen", "rejected"))
        return (self.raw_scores(patients, chosen) > self.raw_scores(patients, rejected)).numpy()
