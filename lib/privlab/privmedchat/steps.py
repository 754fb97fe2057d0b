"""What the three stages share: a plan of noisy steps, and running it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn

from privlab.dp import training
from privlab.dp.accounting import Stage
from privlab.dp.randomness import Randomness

CLIP = 1.0  # C


class Plan(NamedTuple):
    """Everything that is fixed before a stage sees a record."""

    stage: Stage
    rate: float  # the learning rate
    noise_seed: int | None  # None takes sampling and noise from the operating system


def decay(step: int, steps: int) -> float:
    """Level for the first half, then down to nothing, which averages the last noise away."""
    return min(1.0, 2 * (1 - step / steps))


def run(
    module: nn.Module,
    optimiser: torch.optim.Optimizer,
    loss: training.Loss,
    records: int,
    plan: Plan,
    before_step: Callable[[int], None] = lambda step: None,
) -> tuple[float, ...]:
    """Train `module`, and return (σ, q, the number of updates that were made)."""
    rates = [group["lr"] for group in optimiser.param_groups]

    def prepare(step: int) -> None:
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * decay(step, plan.stage.steps)
        before_step(step)

    randomness = Randomness(plan.noise_seed)
    spent = training.train(module, optimiser, loss, records, plan.stage, randomness, CLIP, prepare)
    return tuple(spent)
