"""The loop that every method shares, and CiPO itself.

A method is a generator. At the start of each round it yields that round's objective: a function
of some positions in the forget set, and of some retain examples.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from privlab import lm
from privlab.cipo import dialogue
from privlab.cipo.items import Item
from privlab.cipo.losses import simpo_loss


@dataclass(frozen=True)
class Job:
    """All that a method may see. Neighbours, paraphrases and test sums are not in it."""

    forget: Sequence[Item]
    counterfactuals: Sequence[Item]  # one for each forget item
    retain: Sequence[Item]
    reasoning: Sequence[Item]  # unrelated traces, which only R2MU uses
    rounds: int
    batch: int
    max_new_tokens: int
    seed: int
    worded: Callable[[lm.LanguageModel, Item, np.random.Generator], lm.Example] = dialogue.worded


Objective = Callable[[list[int], list[lm.Example]], Tensor]
Method = Callable[[lm.LanguageModel, Job, np.random.Generator], Iterator[Objective]]


def per_token(model: lm.LanguageModel, *groups: list[lm.Example]) -> tuple[Tensor, ...]:
    """ℓ(y | q) for every example of each group, computed together."""
    scored = lm.log_probs(model, [example for group in groups for example in group])
    return torch.stack([tokens.mean() for tokens in scored]).split([len(g) for g in groups])


def cipo_objective(
    model: lm.LanguageModel,
    preferred: list[lm.Example],
    rejected: list[lm.Example],
    alpha: float,
    batch: list[int],
    retain: list[lm.Example],
) -> Tensor:
    """SimPO − α·ℓ(y⁺) + NLL(retain). With nothing to reject, there is no SimPO term.

    `batch` holds positions in the forget set.
    """
    pairs = [[side[i] for i in batch] if side else [] for side in (preferred, rejected)]
    good, bad, kept = per_token(model, *pairs, retain)
    imitation = -alpha * good.mean() - kept.mean()
    return imitation + simpo_loss(good, bad) if rejected else imitation


def cipo(
    model: lm.LanguageModel,
    job: Job,
    rng: np.random.Generator,
    warm_up: int = 1,
    alpha: float = 3.0,
    simpo: bool = True,
    resample: bool = True,
) -> Iterator[Objective]:
    """Warm up on the counterfactuals; then prefer them to whatever the model now says."""
    said: list[tuple[int, ...]] = []
    for number in range(job.rounds):
        preferred = [job.worded(model, item, rng) for item in job.counterfactuals]
        prompts = [example.prompt for example in preferred]
        warming = number < warm_up
        if simpo and not warming and (resample or not said):
            said = lm.sample(model, prompts, job.max_new_tokens, 1.0, seed=job.seed + number)
        rejected = list(map(lm.Example, prompts, said))  # empty during the warm-up
        yield partial(cipo_objective, model, preferred, rejected, 1.0 if warming else alpha)


def unlearn(
    model: lm.LanguageModel,
    start: lm.Weights,
    method: Method,
    job: Job,
    rate: float,
    watch: Callable[[lm.LanguageModel], object] | None = None,
) -> tuple[lm.Weights, list]:
    """The adapter after `job.rounds` passes over the forget set, and what `watch` saw of each."""
    model.set_weights(start)
    # The order has a stream of its own, so that every method gets the same batches.
    order, rng = np.random.default_rng(job.seed).spawn(2)
    history = []

    def steps() -> Iterator[Callable[[], Tensor]]:
        for objective in method(model, job, rng):
            shuffled = order.permutation(len(job.forget)).tolist()
            replayed = np.resize(order.permutation(len(job.retain)), len(shuffled))
            for first in range(0, len(shuffled), job.batch):
                part = slice(first, first + job.batch)
                retain = [job.worded(model, job.retain[i], order) for i in replayed[part]]
                yield partial(objective, shuffled[part], retain)
            if watch:
                history.append(watch(model))

    lm.train(model, steps(), lambda step: step(), rate)
    return model.weights(), history
