"""Nearest neighbours: real training rows as counterfactuals.

This is the baseline that dice-ml calls `kdtree`. That takes the 10·k nearest rows of the target
class and then filters them by the constraints; we filter first, so no permitted row is missed.
"""

from dataclasses import dataclass

from privlab.counterfactuals.batching import Batch, Steps, Task
from privlab.counterfactuals.exhaustive_search import cheapest_first
from privlab.counterfactuals.feature_space import Array, distinct


@dataclass(frozen=True)
class Nearest:
    """The nearest training rows that get the target outcome and meet the constraints."""

    def solve(self, batch: Batch) -> None:
        rows = distinct(batch.space.train)

        def search(task: Task) -> Steps[Array]:
            actions = batch.dependencies.actions(rows, task.box.query)
            return cheapest_first(task, actions, task.k, "permitted training row")

        batch.run(search)
