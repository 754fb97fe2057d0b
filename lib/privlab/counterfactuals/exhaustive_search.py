"""Exhaustive search: try every permitted row, cheapest first.

It comes from no paper. It gives the true optimum, against which the other methods are measured.
"""

from dataclasses import dataclass

import numpy as np

from privlab.counterfactuals.batching import Batch, Steps, Task
from privlab.counterfactuals.feature_space import Array

MAX_ROWS = 2_000_000
IN_BOX = "permitted row (numbers keep to the training range, unless given another)"


def cheapest_first(task: Task, rows: Array, wanted: int, what: str = IN_BOX) -> Steps[Array]:
    """The `wanted` cheapest counterfactuals among `rows`, without scoring more than needed."""
    rows = rows[task.box.contains(rows)]
    rows = rows[np.argsort(task.cost(rows), kind="stable")]
    done, size = 0, 64
    while len(task.hits()) < wanted and task.remaining > 0:
        if done >= len(rows):
            task.shortfall = task.shortfall or f"no more are valid: tried every {what}"
            break
        yield from task.score(rows[done : done + size])
        done, size = done + size, min(2 * size, 8192)
    return task.hits()[:wanted]


@dataclass(frozen=True)
class Exhaustive:
    """The k cheapest counterfactuals there are. Only for a few features with few values."""

    def solve(self, batch: Batch) -> None:
        for task in batch.tasks:  # one at a time, since each holds its whole box in memory
            if task.box.size() > MAX_ROWS:
                task.shortfall = f"the free features have over {MAX_ROWS:,} combinations"
            else:
                batch.run(lambda task: cheapest_first(task, task.box.every_row(), task.k), [task])
