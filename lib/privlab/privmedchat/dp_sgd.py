"""What the stages share: one budget, a plan for each, and the step of DP-SGD."""

import io
import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from privlab import lm
from privlab.dp import accounting, training
from privlab.dp.accounting import Stage
from privlab.dp.randomness import Randomness
from privlab.errors import InputError
from privlab.privmedchat.records import keyed

CLIP = 1.0  # C
VECTORS_AT_ONCE = 512


@dataclass(frozen=True, kw_only=True)
class StageConfig:
    batch_size: int  # on average
    steps: int
    lr: float
    noise: float = 1.0  # relative to the other stages'


class Plan(NamedTuple):
    """Everything that is fixed before a stage sees a record."""

    stage: Stage
    lr: float
    noise_seed: int | None


def checked_delta(delta: float | None, records: int, option: str) -> float:
    """At δ = 1/N, a method that publishes one record in the clear would count as private."""
    safe = 10 ** -math.ceil(math.log10(10 * records))
    if delta and delta >= 1 / records:
        raise InputError(
            f"delta = {delta:g} is not below one over the {records:,} records, so it protects "
            f"nobody; try {option.format('delta', f'{safe:g}')}"
        )
    return delta or min(safe, 1e-5)


@dataclass(frozen=True)
class Budget:
    """Turns an ε into plans. The number of records is taken to be public."""

    records: int
    delta: float
    seed: int | None  # None takes sampling and noise from the operating system
    calibrate: Callable[..., float] = accounting.calibrate

    def plan(self, name: str, config: StageConfig, scale: float) -> Plan:
        stage = Stage(
            scale * config.noise, min(config.batch_size / self.records, 1.0), config.steps
        )
        # Two stages must never share their noise, even in a repeatable run.
        seed = None if self.seed is None else keyed(self.seed, name, tuple(stage))
        return Plan(stage, config.lr, seed)

    def noiseless(self, config: StageConfig, records: int | None = None) -> Plan:
        """For public records, or for a model that is not meant to be private."""
        return replace(self, records=records or self.records).plan("free", config, 0)

    def share(
        self, epsilon: float, configs: Mapping[str, StageConfig], spent: tuple[Stage, ...] = ()
    ) -> dict[str, Plan]:
        """Scale all the stages' noise together until they, with `spent`, cost `epsilon`."""

        def stages(scale: float) -> list[Stage]:
            return [*spent, *(self.plan(*named, scale).stage for named in configs.items())]

        scale = self.calibrate(stages, epsilon, self.delta)
        return {name: self.plan(name, config, scale) for name, config in configs.items()}


def noisy_mean(
    vectors: Callable[[list[int]], Tensor], width: int, records: int, plan: Plan
) -> tuple[Tensor, tuple[float, ...]]:
    """One step's sampling, clipping and noise, for other vectors than gradients; and its cost.

    `vectors` gives a row of `width` numbers for each record of a sample.
    """
    randomness, (noise, rate, _) = Randomness(plan.noise_seed), plan.stage
    batch = randomness.poisson_sample(records, rate)
    total = noise * CLIP * randomness.normal((width,))
    for first in range(0, len(batch), VECTORS_AT_ONCE):
        rows = vectors(batch[first : first + VECTORS_AT_ONCE]).double().nan_to_num(0, 0, 0)
        total += (rows * CLIP / rows.norm(dim=1, keepdim=True).clamp(min=CLIP)).sum(dim=0)
    return total / (rate * records), (noise, rate, 1)


class DPSGD:
    """Carries out a plan. `spent` is (σ, q, the number of updates that were in fact made)."""

    def __init__(
        self, module: torch.nn.Module, optimiser: torch.optim.Optimizer, records: int, plan: Plan
    ) -> None:
        self.module, self.optimiser, self.records = module, optimiser, records
        self.randomness, self.spent = Randomness(plan.noise_seed), plan.stage._replace(steps=0)
        self.lrs = [group["lr"] for group in optimiser.param_groups]
        self.schedule = lm.trapezoid(plan.stage.steps, decay=0.5)  # averages the last noise away

    def step(self, loss: training.Loss) -> None:
        """Draw a Poisson sample, clip each record's gradient, add noise to the sum, and update."""
        for group, lr in zip(self.optimiser.param_groups, self.lrs, strict=True):
            group["lr"] = lr * self.schedule(self.spent.steps)
        one = self.module, self.optimiser, loss, self.records, self.spent._replace(steps=1)
        with ExitStack() as quiet:  # the caller's loop has the progress bar, so this one is hidden
            quiet.enter_context(redirect_stdout(io.StringIO()))
            made = training.train(*one, self.randomness, CLIP, lambda _: quiet.close())
        self.spent = self.spent._replace(steps=self.spent.steps + made.steps)
