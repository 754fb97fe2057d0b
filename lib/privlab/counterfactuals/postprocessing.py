"""From valid rows to good ones: undo needless changes, then choose a diverse set."""

import numpy as np

from privlab.counterfactuals.batching import Steps, Task
from privlab.counterfactuals.feature_space import Array, changed, distinct

PASSES = 3


def shrink(task: Task, rows: Array) -> Steps[Array]:
    """Move each row towards the query for as long as it stays a counterfactual."""
    rows = yield from undo_changes(task, rows)
    return (yield from shorten_changes(task, distinct(rows)))


def undo_changes(task: Task, rows: Array) -> Steps[Array]:
    """Reset features to the query's values until every change that is left is needed."""
    rows, start = rows.copy(), task.box.start
    while True:
        owner, feature = np.nonzero(changed(rows, start))
        trials = rows[owner]  # one trial per changed feature of each row
        trials[np.arange(len(owner)), feature] = start[feature]
        margins = yield from task.score(trials)
        spare = np.flatnonzero(margins > 0)
        if not len(spare):
            return rows
        # Undo each row's spare changes together, the most harmless first, and keep the longest
        # run that works. One at a time would take a model call per feature.
        spare = spare[np.lexsort((-margins[spare], owner[spare]))]
        owner, feature = owner[spare], feature[spare]
        trials, working = rows[owner], rows.copy()
        for trial, (i, j) in enumerate(zip(owner, feature, strict=True)):
            working[i, j] = start[j]
            trials[trial] = working[i]
        for trial in np.flatnonzero((yield from task.score(trials)) > 0).tolist():
            rows[owner[trial]] = trials[trial]


def shorten_changes(task: Task, rows: Array) -> Steps[Array]:
    """Shorten each numeric change. Every pass narrows the smallest valid change fourfold."""
    rows, box = rows.copy(), task.box
    pending = box.space.numeric & (np.abs(rows - box.start) > 0)
    while pending.any():
        owner = np.flatnonzero(pending.any(axis=1))
        feature = np.where(pending, np.abs(rows - box.start) / box.space.mad, -1)[owner].argmax(1)
        pending[owner, feature] = False
        each = np.arange(len(owner))
        too_little = box.close(box.start)[feature]
        for _ in range(PASSES):
            closed = box.close(rows[owner])
            values = np.linspace(too_little, closed[each, feature], 5, axis=1)  # (rows, 5)
            shorter = np.repeat(closed[:, None], 3, axis=1)
            shorter[each, :, feature] = values[:, 1:4]
            trials = np.repeat(rows[owner, None], 4, axis=1)  # (rows, 4, features)
            trials[each, :3, feature] = box.reopen(shorter)[each, :, feature]
            flat = trials.reshape(-1, rows.shape[1])
            flat = np.where(changed(flat, rows[owner].repeat(4, axis=0)), box.project(flat), flat)
            # The last trial of each row is the row itself, so one of the four is always valid.
            first = ((yield from task.score(flat)) > 0).reshape(-1, 4).argmax(axis=1)
            rows[owner], too_little = flat[4 * each + first], values[each, first]
            if (np.abs(values[:, 1] - values[:, 0]) < box.space.step[feature] / 2).all():
                break
    return rows


def unlike_hits(task: Task, count: int) -> Array:
    """The cheapest hits, less any that has all of a cheaper one's changes, if only in direction.

    Shrinking would merge such hits, and they are one piece of advice in any case.
    """
    hits, start = task.hits(), task.box.start
    kinds = np.where(task.box.space.numeric, np.sign(np.nan_to_num(hits - start, nan=1)), hits)
    moved = changed(hits, start)
    left, found = np.ones(len(hits), dtype=bool), list[int]()
    while left.any() and len(found) < count:
        found.append(first := int(left.argmax()))
        left &= ((kinds != kinds[first]) | ~moved)[:, moved[first]].any(axis=1)
    return hits[found]


def pick_diverse(costs: Array, pairwise: Array, k: int, diversity: float) -> list[int]:
    """Start from the cheapest row; then add the one with the best μ·Δlog det K − cost."""
    kernel = 1 / (1 + pairwise) + 1e-4 * np.eye(len(costs))
    chosen = [int(costs.argmin())]
    while len(chosen) < min(k, len(costs)):
        cross = kernel[chosen]  # (chosen, candidates)
        # Adding a row multiplies det K by the part of it that the chosen rows do not explain.
        explained = (cross * np.linalg.solve(cross[:, chosen], cross)).sum(axis=0)
        value = diversity * np.log(np.maximum(kernel.diagonal() - explained, 1e-12)) - costs
        value[chosen] = -np.inf
        chosen.append(int(value.round(9).argmax()))
    return chosen


def choose(task: Task, preferred: Array, diversity: float) -> Array:
    """k of the preferred rows, topped up from the task's other hits if there are too few."""
    pool = distinct(preferred)
    if len(pool) < task.k:
        pool = distinct(np.vstack([pool, task.hits()[: 2 * task.k]]))[: task.k]
    if len(pool) <= task.k:
        return pool
    pairwise = task.costs.apart(pool)
    return pool[pick_diverse(task.cost(pool), pairwise, task.k, diversity)]
