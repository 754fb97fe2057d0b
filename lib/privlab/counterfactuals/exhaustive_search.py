"""Exhaustive search: try every permitted row, cheapest first.

It comes from no paper. It gives the true optimum, against which the other methods are measured.
"""

from dataclasses import dataclass

import numpy as np

from privlab.counterfactuals.batching import Batch, Steps, Task
from privlab.counterfactuals.feature_space import Array

MAX_ROWS = 2_000_000
IN_BOX = "permitted row (numbers keep to the training range, unless given another)"


def cheapest_first(task: Task, rows: Array, wanted: int, what: str | None = IN_BOX) -> Steps[Array]:
    """The `wanted` cheapest hits among `rows`, which are every `what`. It scores few more."""
    rows = rows[task.box.contains(rows)]
    rows = rows[np.argsort(task.cost(rows), kind="stable")]
    hits, done, size = rows[:0], 0, 64
    while len(hits) < wanted:
        if done >= len(rows):
            if what:
                task.shortfall = task.shortfall or f"no more are valid: tried every {what}"
            if what == IN_BOX and not len(hits):
                task.prove(np.inf)
            break
        part = rows[done : done + size]
        hits = np.concatenate([hits, part[(yield from task.score(part)) > 0]])
        if not task.has_tried(part):
            return hits[:wanted]
        done, size = done + size, min(2 * size, 8192)
    if what == IN_BOX and len(hits):
        task.prove(float(task.cost(hits[0])))
    return hits[:wanted]


def cheaper_rows(task: Task, bound: float, most: int) -> Array | None:
    """Every permitted row that costs less than `bound`, or None if there are over `most`."""
    box, costs = task.box, task.costs
    rows, spent = box.start[None], task.cost(box.start[None])
    for j in np.flatnonzero(box.movable).tolist():
        low, high = costs.within_reach(j, box.query[j], bound)
        if box.count(j, low, high) > most:
            return None
        values = np.union1d(box.values(j, low, high), box.start[j])
        prices = costs.parts(box.query[j], values, j) - costs.parts(box.query[j], box.start[j], j)
        order = np.argsort(prices, kind="stable")
        counts = np.searchsorted(prices[order], bound - 1e-9 - spent)  # affordable after each row
        if counts.sum() > most:
            return None
        each = order[np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)]
        rows, spent = rows.repeat(counts, axis=0), spent.repeat(counts) + prices[each]
        rows[:, j] = values[each]
    return rows[box.contains(rows)]


@dataclass(frozen=True)
class Exhaustive:
    """The k cheapest counterfactuals there are. Only for a few features with few values."""

    def solve(self, batch: Batch) -> None:
        for task in batch.tasks:  # one at a time, since each holds its whole box in memory
            if task.box.size() > MAX_ROWS:
                task.shortfall = f"the free features have over {MAX_ROWS:,} combinations"
            else:
                batch.run(lambda task: cheapest_first(task, task.box.every_row(), task.k), [task])
