"""What the three stages share: a plan of noisy steps, and running it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn

from privlab.dp import training
from privlab.dp.accounting import Stage
from privlab.dp.randomness import Randomness
from privlab.lm import trapezoid

CLIP = 1.0  # C


class Plan(NamedTuple):
    """Everything that is fixed before a stage sees a record."""

    stage: Stage
    rate: float  # the learning rate
    noise_seed: int | None  # None takes sampling and noise from the operating system


def run(
    module: nn.Module,
    optimiser: torch.optim.Optimizer,
    loss: training.Loss,
    records: int,
    plan: Plan,
    before_step: Callable[[int], None] = lambda step: None,
) -> tuple[float, ...]:
    """Train `module`, and return (σ, q, the number of updates that were made)."""
    randomness = Randomness(plan.noise_seed)
    schedule = trapezoid(plan.stage.steps, decay=0.5)  # the fall averages the last noise away
    spent = training.train(
        module, optimiser, loss, records, plan.stage, randomness, CLIP, before_step, schedule
    )
    return tuple(spent)
