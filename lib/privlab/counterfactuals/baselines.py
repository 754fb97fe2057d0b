"""Three simple searches: Growing Spheres, the nearest real rows, and trying everything."""

from dataclasses import dataclass

import numpy as np

from privlab.counterfactuals.batch import Batch, Steps, Task
from privlab.counterfactuals.refine import choose, shrink
from privlab.counterfactuals.space import Array, distinct

LARGEST_BOX = 2_000_000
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
class Nearest:
    """The nearest training rows that get the target outcome and meet the constraints."""

    def _solve(self, batch: Batch) -> None:
        rows = distinct(batch.space.train)
        batch.run(lambda task: cheapest_first(task, rows, task.k, "permitted training row"))


@dataclass(frozen=True)
class Exhaustive:
    """The k cheapest counterfactuals there are. Only for a few features with few values."""

    def _solve(self, batch: Batch) -> None:
        for task in batch.tasks:  # one at a time, since each holds its whole box in memory
            if task.box.size() > LARGEST_BOX:
                task.shortfall = f"the free features have over {LARGEST_BOX:,} combinations"
            else:
                batch.run(self._search, [task])

    def _search(self, task: Task) -> Steps[Array]:
        return (yield from cheapest_first(task, task.box.every_row(), task.k))


def sample_shell(
    count: int, dimensions: int, inner: float, outer: float, rng: np.random.Generator
) -> Array:
    """Points spread evenly over the volume between two spheres around the origin."""
    directions = rng.normal(size=(count, dimensions))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    # Volume grows as radius ** dimensions, so it is that power which must be uniform.
    volume = rng.uniform((inner / outer) ** dimensions, 1, size=(count, 1))
    return directions * outer * volume ** (1 / dimensions)


@dataclass(frozen=True)
class Spheres:
    """Growing Spheres (Laugel et al., 2017), with numeric features scaled to their range.

    A category is one axis: beyond half a unit along it, the level is drawn afresh. The rows
    found are shrunk as `Search`'s are, which goes further than the paper's resetting of features.
    """

    def _solve(self, batch: Batch) -> None:
        batch.run(self._search)

    def _shell(self, task: Task, inner: float, outer: float) -> Steps[bool]:
        box, space, count = task.box, task.box.space, 200
        offsets = np.zeros((count, len(box.start)))
        offsets[:, box.movable] = sample_shell(count, box.movable.sum(), inner, outer, task.rng)
        redrawn = np.where(np.abs(offsets) > 0.5, box.uniform(count, task.rng), box.start)
        ends = box.close(np.array([space.low, space.high, box.low, box.high]))
        spans = np.maximum(ends[1] - ends[0], ends[3] - ends[2])
        moved = box.reopen(box.close(box.start) + offsets * spans)
        moved = np.where(box.movable, moved, box.start)
        rows = box.project(np.where(space.numeric & ~np.isnan(moved), moved, redrawn))
        margins = yield from task.score(box.limit_changes(rows, np.abs(offsets)))
        return bool((margins > 0).any())

    def _search(self, task: Task) -> Steps[Array]:
        radius = 0.1
        while radius > 1e-3 and (yield from self._shell(task, 0, radius)):
            radius /= 2
        width, farthest = radius, 2 * np.sqrt(task.box.movable.sum())
        while len(task.hits()) < task.k and radius < farthest and task.remaining > 0:
            outer = radius + max(width, radius / 4)
            yield from self._shell(task, radius, outer)
            radius = outer
        sparse = yield from shrink(task, task.hits()[: task.k])
        return choose(task, sparse, diversity=0)
