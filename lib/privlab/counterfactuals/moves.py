"""Every single change to a query, what it costs, and what it does to the model."""

from dataclasses import dataclass

import numpy as np

from privlab.counterfactuals.batching import Steps, Task
from privlab.counterfactuals.feature_space import Array

SMALLEST, LARGEST = 0.05, 10  # of a number's changes, in MADs
MAX_LEVELS = 40


@dataclass(frozen=True)
class Moves:
    """Arrays have an entry per move, in order of feature and then of value.

    Each feature's moves include the one back to where it started.
    """

    feature: Array
    value: Array
    price: Array
    gain: Array  # on the scale of the goal's `progress`
    base: float  # the progress of the row that they start from


def _values(task: Task, rungs: int) -> list[Array]:
    """For each movable feature, those to try. A number goes up or down by one of `rungs` sizes."""
    box, space = task.box, task.box.space
    rungs = int(np.clip(task.budget // (16 * box.movable.sum()), 2, rungs))
    ladder = np.append(np.geomspace(SMALLEST, LARGEST, rungs + 1)[1:-1], 1e6)  # the last is its end
    origin = np.where(np.isnan(box.start), (box.low + box.high) / 2, box.start)
    sizes = np.maximum(np.outer(ladder, space.mad), space.step)
    numbers = box.project(box.reopen(box.close(origin) + np.vstack([sizes, -sizes])))
    found = []
    for j in np.flatnonzero(box.movable).tolist():
        own = numbers[:, j]
        if not space.numeric[j]:
            own = box.choices.get(j, np.arange(box.low[j], box.high[j] + 1))
            own = own if len(own) <= MAX_LEVELS else task.rng.choice(own, MAX_LEVELS, replace=False)
        elif rungs > MAX_LEVELS // 4 and box.count(j) <= 4 * rungs:
            own = box.values(j)
        found.append(np.unique(np.append(own, box.start[j])))
    return found


def try_each_move(task: Task, rungs: int) -> Steps[Moves]:
    box, values = task.box, _values(task, rungs)
    feature = np.flatnonzero(box.movable).repeat(list(map(len, values)))
    value, rows = np.concatenate(values), np.tile(box.start, (len(feature) + 1, 1))
    rows[np.arange(len(feature)), feature] = value
    margins = (yield from task.score(rows, task.budget // 4)) + task.bar
    reached, known = task.goal.progress(margins), np.isfinite(margins)
    base = float(reached[-1]) if known[-1] else task.needed - 1
    price = task.costs.parts(box.query[feature], value, feature)
    return Moves(feature, value, price, np.where(known, reached - base, 0)[:-1], base)
