"""One training loop, one schedule of learning rates, and plain fine-tuning."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from privlab.lm.model import Example, LanguageModel, Weights
from privlab.lm.scoring import nll
from privlab.progress import track

B = TypeVar("B")
Schedule = Callable[[int], float]  # from a step's number to its share of the learning rate


@dataclass(frozen=True, kw_only=True)
class FineTuneConfig:
    epochs: int
    batch_size: int
    lr: float


def trapezoid(steps: int, *, warmup: float = 1, decay: float) -> Schedule:
    """A linear rise over `warmup` steps, a plateau, and a fall over the last share, `decay`."""
    return lambda step: min((step + 1) / warmup, 1.0, (steps - step) / (decay * steps))


def fine_tuning_schedule(steps: int) -> Schedule:
    return trapezoid(steps, warmup=0.05 * steps, decay=1 / 3)


def train(
    model: LanguageModel,
    batches: Iterable[B],
    loss: Callable[[B], Tensor],
    lr: float,
    schedule: Schedule = lambda step: 1.0,
) -> list[float]:
    """One step of Adam for each batch, with gradients clipped to norm 1. Returns the losses.

    A batch is asked for only when it is needed, so a generator can sample from the model as it
    then stands. The model stays in evaluation mode: there is no dropout.
    """
    parameters = list(model.trainable().values())
    optimiser = torch.optim.Adam(parameters, lr, fused=True)
    losses = []
    for step, batch in enumerate(track(batches, "training")):
        optimiser.param_groups[0]["lr"] = lr * schedule(step)
        value = loss(batch)
        value.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, error_if_nonfinite=True)
        optimiser.step()
        optimiser.zero_grad()
        losses.append(value.item())
    return losses


def fine_tune(
    model: LanguageModel,
    start: Weights,
    texts: Sequence[str],
    config: FineTuneConfig,
    seed: int,
    stops: Sequence[float] = (),
) -> dict[float, Weights]:
    """The weights after the last epoch, and at each of `stops`, such as 1.5, in order."""
    examples = [model.example(model.bos, text) for text in texts]
    rng, per_epoch = np.random.default_rng(seed), math.ceil(len(texts) / config.batch_size)
    kept, stops = {}, sorted({*stops, config.epochs})

    def batches() -> Iterator[list[Example]]:
        for epoch in range(config.epochs):
            parts = np.array_split(rng.permutation(len(examples)), per_epoch)
            for step, batch in enumerate(parts, epoch * per_epoch + 1):
                yield [examples[i] for i in batch]
                kept.update(
                    {at: model.weights() for at in stops if math.ceil(at * per_epoch) == step}
                )

    schedule = fine_tuning_schedule(config.epochs * per_epoch)
    with model.using(start):
        train(model, batches(), partial(nll, model), config.lr, schedule)
    return kept
