"""Our default search: random sparse edits, hill climbing where they fail, then shrinking.

It has no paper. It starts from dice-ml's `random` method, which returns any k valid random edits.
We also draw values from accepted rows, climb towards the boundary, enumerate a small box, undo
needless changes, and choose the set by DiCE's determinant.
"""

from dataclasses import dataclass

import numpy as np

from privlab.counterfactuals.batching import Batch, Steps, Task
from privlab.counterfactuals.exhaustive_search import cheapest_first
from privlab.counterfactuals.feature_space import Array, distinct
from privlab.counterfactuals.postprocessing import choose, shrink, unlike_hits

FIRST_ROUND = 128
LARGEST_ROUND = 512
ROUNDS_FOR_VARIETY = 2


def random_edits(task: Task, parents: Array, edits: float) -> Array:
    """Change about `edits` features of each parent, and at least one."""
    box, rng = task.box, task.rng
    count, width = parents.shape
    values = box.uniform(count, rng)
    source = rng.random((count, width))
    if len(task.accepted):  # values that real accepted rows have are likelier to work
        real = task.accepted[rng.integers(len(task.accepted), size=count)]
        values = np.where(source < 0.5, real, values)
    nearby = parents + rng.laplace(size=(count, width)) * box.space.mad
    values = np.where((source > 0.75) & box.space.numeric, nearby, values)

    draw = np.where(box.movable, rng.random((count, width)), np.inf)
    edited = (draw < edits / box.movable.sum()) | (draw == draw.min(axis=1, keepdims=True))
    rows = box.project(np.where(edited, values, parents))
    return box.limit_changes(rows, priority=edited + rng.random((count, width)))


def explore(task: Task, wanted: int) -> Steps[None]:
    """Try ever bolder edits until there are `wanted` unlike hits, leaving budget for shrinking."""
    box, reserve = task.box, task.budget // 4
    size, edits, patience = FIRST_ROUND, 2.0, ROUNDS_FOR_VARIETY
    while size > 0 and len(unlike_hits(task)) < wanted:
        patience -= len(task.hits()) >= wanted  # there may be no other kind to find
        if patience < 0:
            return
        before = task.remaining
        if task.margins and box.size() <= task.remaining - reserve:
            yield from cheapest_first(task, box.every_row(), wanted)
            return
        candidates = random_edits(task, np.tile(box.start, (size, 1)), edits)
        if task.margins:  # after a first miss, spend half of each round near the best rows so far
            parents = np.resize(task.most_promising(8), (size // 2, len(box.start)))
            candidates[: size // 2] = random_edits(task, parents, 1 + box.movable.sum() / 10)
        yield from task.score(np.vstack([box.start, candidates]))
        if task.remaining == before:
            return
        size, edits = min(2 * size, LARGEST_ROUND, task.remaining - reserve), 1.5 * edits


@dataclass(frozen=True)
class Search:
    """Needs only the model's predictions. `diversity` (μ) trades closeness for variety."""

    diversity: float = 1.0

    def solve(self, batch: Batch) -> None:
        batch.run(self._search)

    def _search(self, task: Task) -> Steps[Array]:
        yield from explore(task, wanted=max(8, 2 * task.k))
        count = max(16, 4 * task.k)
        unlike_first = distinct(np.vstack([unlike_hits(task)[:count], task.hits()[:count]]))
        shrunk = yield from shrink(task, unlike_first[:count])
        return choose(task, shrunk, self.diversity)
