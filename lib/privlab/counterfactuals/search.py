"""Our default search, which needs only a model's predictions. It has no paper.

1. Try every single change (`moves`), and combine the promising ones (`beam_search`).
2. Where that finds too few, edit at random, as dice-ml's `random` method does.
3. Undo needless changes, and shorten the others.
4. If few enough rows are cheaper than the best, try them all. That proves it to be the cheapest.
5. Choose a set by DiCE's determinant.
"""

from dataclasses import dataclass

import numpy as np

from privlab.counterfactuals.batching import Batch, Steps, Task
from privlab.counterfactuals.beam_search import beam_search, children
from privlab.counterfactuals.exhaustive_search import cheaper_rows, cheapest_first
from privlab.counterfactuals.feature_space import Array, changed
from privlab.counterfactuals.moves import Moves, try_each_move
from privlab.counterfactuals.postprocessing import choose, shrink, unlike_hits

FIRST_ROUND = 64
LARGEST_ROUND = 512
ROUNDS_FOR_VARIETY = 1
CLIMBING_ROUND, WIDEST_BEAM = 192, 512
MOST_CHOICE = 4  # kinds of hit for each row of a set
SMALL_BOX = 1_000_000  # rows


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
    """Try ever bolder edits until there are `wanted` unlike hits, or half the budget is gone."""
    box, reserve = task.box, task.budget // 2
    size, edits, patience = FIRST_ROUND, 2.0, ROUNDS_FOR_VARIETY
    while len(unlike_hits(task, wanted)) < wanted:
        patience -= len(task.hits()) >= wanted  # there may be no other kind to find
        before, size = task.remaining, min(size, task.remaining - reserve)
        if patience < 0 or size <= 0:
            return
        if box.size() <= before - reserve:
            yield from cheapest_first(task, box.every_row(), 2 * wanted)
            return
        # Half of each round starts from the query, and half from the best rows so far.
        best = np.vstack([task.most_promising(8), box.start])
        parents = np.resize(best, (size // 2, len(box.start)))
        near = random_edits(task, parents, 1 + box.movable.sum() / 10)
        far = random_edits(task, np.tile(box.start, (size - len(near), 1)), edits)
        yield from task.ask(np.vstack([near, far]), size)
        if task.remaining == before:
            return
        size, edits = min(2 * size, LARGEST_ROUND), 1.5 * edits


def undercut(task: Task, moves: Moves, allowance: int) -> Steps[None]:
    """Spend so many rows on those that are cheaper than the best hit: on all of them, if it can."""
    width, reserve = 16, max(task.remaining - allowance, 0)
    real = task.box.space.train if allowance == task.budget else None
    while (left := task.remaining - reserve) > 0 and width <= WIDEST_BEAM:
        bound = float(task.cost(task.hits()[:1]).min(initial=np.inf))
        if (rows := cheaper_rows(task, bound, left + len(task.known) // 2)) is not None:
            hits = yield from cheapest_first(task, rows, 1, what=None)
            if len(hits) or task.has_tried(rows):
                task.prove(float(task.cost(hits).min(initial=bound)))
            return
        if real is not None:  # a forest's pockets lie around the rows that it was trained on
            near = task.box.project(
                real[~changed(real, task.box.start)[:, ~task.box.movable].any(axis=1)]
            )
            yield from task.ask(near[task.cost(near) < bound], left // 3)
            real = None
            continue
        yield from task.ask(children(task, moves, 0, bound, width), min(CLIMBING_ROUND, left))
        if task.remaining - reserve > left - CLIMBING_ROUND:
            width *= 2
        yield from shrink(task, task.hits()[:1])


@dataclass(frozen=True)
class Search:
    """Needs only the model's predictions. `diversity` (μ) trades closeness for variety."""

    diversity: float = 1.0

    def solve(self, batch: Batch) -> None:
        batch.run(self.search)

    def search(self, task: Task) -> Steps[Array]:
        # For a set from a large box, to be thorough would take several times as long.
        allowance = task.budget if task.box.size() <= SMALL_BOX else CLIMBING_ROUND * (task.k == 1)
        moves = yield from try_each_move(task, rungs=16 if allowance else 6)
        wanted = int(task.k * np.clip(self.diversity, 1, MOST_CHOICE))
        yield from beam_search(task, moves, wanted + 1)
        yield from explore(task, wanted)
        pool = unlike_hits(task, wanted + 1)
        if wanted > task.k:  # two rows that change the same features may still be far apart
            hits = task.hits()
            pool = np.vstack([pool, hits[:: max(1, len(hits) // wanted)]])
        shrunk = yield from shrink(task, pool)
        if allowance and np.isnan(task.bound):
            yield from undercut(task, moves, allowance)
        return choose(task, np.vstack([task.hits()[:1], shrunk]), self.diversity)
