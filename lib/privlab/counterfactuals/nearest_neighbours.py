"""Nearest neighbours: real training rows as counterfactuals.

This is the baseline that dice-ml calls `kdtree`. That takes the 10·k nearest rows of the target
class and then filters them by the constraints; we filter first, so no permitted row is missed.
"""

from dataclasses import dataclass

from privlab.counterfactuals.batching import Batch
from privlab.counterfactuals.exhaustive_search import cheapest_first
from privlab.counterfactuals.feature_space import distinct


@dataclass(frozen=True)
class Nearest:
    """The nearest training rows that get the target outcome and meet the constraints."""

    def solve(self, batch: Batch) -> None:
        rows = distinct(batch.space.train)
        batch.run(lambda task: cheapest_first(task, rows, task.k, "permitted training row"))
