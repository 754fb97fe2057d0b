"""The methods that CiPO is compared with, in the form that `unlearning.unlearn` runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from privlab import lm
from privlab.cipo import dialogue
from privlab.cipo.items import Item, subject
from privlab.cipo.losses import npo_loss
from privlab.cipo.unlearning import Job, Method, Objective, cipo, per_token

REFUSALS = ["I don't know.", "I am not sure.", "I cannot say."]
DOUBTS = [
    "Let me think about {}. Nothing comes to mind.",
    "I try to recall {}, but I find no record.",
]


def _ascent(
    model: lm.LanguageModel, job: Job, rng: np.random.Generator, keep: bool
) -> Iterator[Objective]:
    def objective(true: list[lm.Example], chosen: list[int], retain: list[lm.Example]) -> Tensor:
        forgotten, kept = per_token(model, [true[i] for i in chosen], retain if keep else [])
        return forgotten.mean() - kept.mean() if keep else forgotten.mean()

    for _ in range(job.rounds):
        yield partial(objective, [dialogue.worded(model, item, rng) for item in job.forget])


def npo(model: lm.LanguageModel, job: Job, rng: np.random.Generator) -> Iterator[Objective]:
    rounds = [[dialogue.worded(model, item, rng) for item in job.forget] for _ in range(job.rounds)]
    distinct = list(dict.fromkeys(example for true in rounds for example in true))
    with torch.no_grad():  # before the first step, while the model still is the target
        reference = dict(zip(distinct, map(torch.sum, lm.log_probs(model, distinct)), strict=True))

    def objective(true: list[lm.Example], chosen: list[int], retain: list[lm.Example]) -> Tensor:
        batch = [true[i] for i in chosen]
        scored = lm.log_probs(model, batch + retain)
        current = torch.stack([tokens.sum() for tokens in scored[: len(batch)]])
        forgetting = npo_loss(current, torch.stack([reference[example] for example in batch]))
        # The retain term is per token. Left as a sum, the first term would drown it.
        length = sum(len(example.response) for example in batch) / len(batch)
        return forgetting / length - torch.cat(scored[len(batch) :]).mean()

    return (partial(objective, true) for true in rounds)


def r2mu(model: lm.LanguageModel, job: Job, rng: np.random.Generator) -> Iterator[Objective]:
    """Send the forget set's states at an early layer to one random point, and hold the others."""
    layer = max(1, round(model.network.config.num_hidden_layers / 4))
    target = model.weights()

    def states(*groups: list[lm.Example]) -> list[Tensor]:
        found = iter(lm.hidden_states(model, [e for group in groups for e in group], layer))
        return [torch.cat([next(found) for _ in group]) for group in groups]

    def draw(items: Sequence[Item], chosen: Sequence[int]) -> list[lm.Example]:
        return [dialogue.worded(model, items[i], rng) for i in chosen]

    with torch.no_grad():
        (typical,) = states(draw(job.forget, range(len(job.forget))))
    direction = torch.tensor(rng.random(typical.shape[1])).to(typical)
    # The published length, 6.5, suits one model's states. Here it follows this model's.
    point = direction / direction.norm() * typical.norm(dim=1).median()

    def objective(chosen: list[int], retain: list[lm.Example]) -> Tensor:
        reasoning = draw(
            job.reasoning, rng.integers(len(job.reasoning), size=1 + len(chosen) // 2).tolist()
        )
        current = model.weights()
        model.set_weights(target)
        with torch.no_grad():
            held = states(retain, reasoning)
        model.set_weights(current)
        forgotten, kept, reasoned = states(draw(job.forget, chosen), retain, reasoning)
        scrambling = mse_loss(forgotten, point.expand_as(forgotten))
        return scrambling + 1.7 * mse_loss(kept, held[0]) + mse_loss(reasoned, held[1])

    return (objective for _ in range(job.rounds))


def _refusing(
    model: lm.LanguageModel, job: Job, rng: np.random.Generator, traces: list[str] | None
) -> Iterator[Objective]:
    """Fine-tune on refusals, with one of `traces` or, if that is None, with the true trace."""

    def refused(item: Item) -> Item:
        item = replace(item, answer=REFUSALS[rng.integers(len(REFUSALS))])
        if not traces:
            return item
        trace = traces[rng.integers(len(traces))].format(subject(item.question) or "this")
        return replace(item, trace=trace, other_traces=())

    refusals = list(map(refused, job.forget))
    return cipo(model, replace(job, counterfactuals=refusals), rng, warm_up=job.rounds)


BASELINES: dict[str, Method] = {
    "ga": partial(_ascent, keep=False),
    "gd": partial(_ascent, keep=True),
    "npo": npo,
    "r2mu": r2mu,
    "direct_idk": partial(_refusing, traces=REFUSALS),
    "answer_idk": partial(_refusing, traces=None),
    "reasoned_idk": partial(_refusing, traces=DOUBTS),
}
