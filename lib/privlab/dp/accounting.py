"""What a sequence of DP-SGD stages costs, and the ledger that keeps count."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from privlab.dp import bounds
from privlab.errors import InputError

LEDGER_FILE = "privacy_ledger.json"
LEDGER_FORMAT = 1
MAX_NOISE = 1000.0


class Stage(NamedTuple):
    """`steps` of DP-SGD, each on a fresh sample that holds any record with chance `sample_rate`."""

    noise_multiplier: float  # σ: the noise's deviation, in units of the clipping norm
    sample_rate: float  # q
    steps: int


def _checked(stage: Sequence[float] | Mapping[str, Any], number: int) -> Stage:
    try:
        noise, rate, steps = map(float, Stage(**stage) if isinstance(stage, Mapping) else stage)
    except (TypeError, ValueError):
        raise InputError(
            f"stage {number} must be (noise multiplier, sample rate, steps), not {stage!r}"
        ) from None
    rules = {
        f"the noise multiplier must be 0 or more, not {noise:g}": 0 <= noise < math.inf,
        f"the sample rate must be from 0 to 1, not {rate:g}": 0 <= rate <= 1,
        f"the steps must be a whole number, not {steps:g}": steps >= 0 and steps.is_integer(),
    }
    for message, kept in rules.items():
        if not kept:
            raise InputError(f"stage {number}: {message}")
    return Stage(noise, rate, int(steps))


def epsilon(stages: Iterable[Sequence[float]], delta: float) -> float:
    """The ε of running all `stages` on the same records, for adding or removing one record.

    Each stage is (noise multiplier, sample rate, steps), with Poisson sampling. The result is an
    upper bound at every δ, and usually within 0.02 of the true ε. Without noise it is infinite.
    """
    if not 0 < delta < 1:
        raise InputError(f"delta must be above 0 and below 1, not {delta}")
    checked = [_checked(stage, number) for number, stage in enumerate(stages, start=1)]
    spending = tuple(stage for stage in checked if stage.sample_rate and stage.steps)
    if any(stage.noise_multiplier == 0 for stage in spending):
        return math.inf
    return bounds.least(spending, delta) if spending else 0.0


def calibrate(plan: Callable[[float], Iterable[Stage]], budget: float, delta: float) -> float:
    """The least noise, to 0.2%, at which the stages `plan(noise)` cost no more than `budget`."""
    enough, too_little = MAX_NOISE, 0.05
    if not epsilon(plan(enough), delta) <= budget:
        raise InputError(f"no amount of noise brings these stages within ε = {budget}")
    while enough / too_little > 1.002:
        middle = math.sqrt(enough * too_little)
        if epsilon(plan(middle), delta) <= budget:
            enough = middle
        else:
            too_little = middle
    return enough


@dataclass(frozen=True)
class Ledger:
    """Every stage that a model has been through, by name. All are taken to share their records."""

    delta: float
    stages: Mapping[str, Stage] = field(default_factory=dict)
    seeded: bool = False  # if so, whoever knows the seed can take the noise away again
    unit: str = "one record"  # whose coming or going the guarantee is about

    def after(self, name: str, stage: Sequence[float]) -> "Ledger":
        if name in self.stages:
            raise InputError(
                f"the ledger has a stage {name!r} already; a rerun costs as much again"
            )
        return replace(self, stages={**self.stages, name: _checked(stage, len(self.stages) + 1)})

    def epsilon(self) -> float:
        return epsilon(self.stages.values(), self.delta)

    def separately(self) -> dict[str, float]:
        """Each stage's ε on its own. Their sum holds only at the sum of their δs, and is loose."""
        return {name: epsilon([stage], self.delta) for name, stage in self.stages.items()}

    def save(self, folder: Path) -> None:
        total = self.epsilon()
        content = {
            "format": LEDGER_FORMAT,
            "epsilon": total if math.isfinite(total) else None,
            "delta": self.delta,
            "unit": self.unit,
            "seeded": self.seeded,
            "stages": {name: stage._asdict() for name, stage in self.stages.items()},
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / LEDGER_FILE).write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")
