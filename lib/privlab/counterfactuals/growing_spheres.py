"""Growing Spheres: sample in ever wider shells around the query until one holds a valid row.

Laugel et al. (2017), "Inverse Classification for Comparison-based Interpretability in Machine
Learning". We depart from it in three ways. A category is one axis: beyond half a unit along it, the
level is drawn afresh. Shells widen with their radius, until there are k rows. And those rows are
shrunk as `Search`'s are, which goes further than the paper's resetting of features.
"""

from dataclasses import dataclass

import numpy as np

from privlab.counterfactuals.batching import Batch, Steps, Task
from privlab.counterfactuals.feature_space import Array
from privlab.counterfactuals.postprocessing import choose, shrink

SHELL_ROWS = 200


def sample_shell(
    count: int, dimensions: int, inner: float, outer: float, rng: np.random.Generator
) -> Array:
    """Points spread evenly over the volume between two spheres around the origin."""
    directions = rng.normal(size=(count, dimensions))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    # Volume grows as radius ** dimensions, so it is that power which must be uniform.
    volume = rng.uniform((inner / outer) ** dimensions, 1, size=(count, 1))
    return directions * outer * volume ** (1 / dimensions)


def try_shell(task: Task, inner: float, outer: float) -> Steps[bool]:
    """Whether any of `SHELL_ROWS` random rows between these distances from the query is valid."""
    box, space = task.box, task.box.space
    offsets = np.zeros((SHELL_ROWS, len(box.start)))
    offsets[:, box.movable] = sample_shell(SHELL_ROWS, box.movable.sum(), inner, outer, task.rng)
    redrawn = np.where(np.abs(offsets) > 0.5, box.uniform(SHELL_ROWS, task.rng), box.start)
    ends = box.close(np.array([space.low, space.high, box.low, box.high]))
    spans = np.maximum(ends[1] - ends[0], ends[3] - ends[2])
    moved = box.reopen(box.close(box.start) + offsets * spans)
    moved = np.where(box.movable, moved, box.start)
    rows = box.project(np.where(space.numeric & ~np.isnan(moved), moved, redrawn))
    margins = yield from task.score(box.limit_changes(rows, np.abs(offsets)))
    return bool((margins > 0).any())


@dataclass(frozen=True)
class Spheres:
    """Needs only the model's predictions. Numeric features are scaled to their range."""

    def solve(self, batch: Batch) -> None:
        batch.run(self._search)

    def _search(self, task: Task) -> Steps[Array]:
        radius = 0.1
        while radius > 1e-3 and (yield from try_shell(task, 0, radius)):
            radius /= 2
        width, farthest = radius, 2 * np.sqrt(task.box.movable.sum())
        while len(task.hits()) < task.k and radius < farthest and task.remaining > 0:
            outer = radius + max(width, radius / 4)
            yield from try_shell(task, radius, outer)
            radius = outer
        sparse = yield from shrink(task, task.hits()[: task.k])
        return choose(task, sparse, diversity=0)
