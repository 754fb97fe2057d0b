"""Beam search over single changes, screened by an additive guess at the model.

Each round takes the best rows so far, guesses what one more change would do to each, and asks the
model about the best guesses alone. "Best" is progress towards the goal, less a charge for the cost.
"""

import numpy as np

from privlab.counterfactuals.batching import Steps, Task
from privlab.counterfactuals.feature_space import Array, changed
from privlab.counterfactuals.moves import Moves
from privlab.counterfactuals.postprocessing import unlike_hits

WIDTH = 6  # of the beam
ROWS_PER_ROUND = 48
ROUNDS, ROUNDS_WITH_HITS = 12, 5
CANDIDATES_PER_PARENT = 80


def children(task: Task, moves: Moves, rate: float, bound: float, width: int) -> Array:
    """Rows that are one move from the beam and cost less than `bound`, the most promising first."""
    # Going a little beyond the goal is worth something, since a guess may be too high.
    enough = task.needed + 0.25 * (task.needed - moves.base)
    margins, costs = task.tried_margins, task.tried_costs
    reached = task.goal.progress(margins)
    worth = np.where(np.isfinite(margins) & (costs <= bound), np.minimum(reached, enough), -np.inf)
    beam = np.argsort(rate * costs - worth, kind="stable")[:width]
    beam = beam[np.isfinite(worth[beam])]
    made = ~changed(task.tried[beam][:, moves.feature], moves.value)  # (beam, moves)
    # A move takes the place of the one that its parent has made in the same feature.
    first = np.flatnonzero(np.diff(moves.feature, prepend=-1))
    own = np.add.reduceat(made * np.stack([moves.gain, moves.price])[:, None], first, axis=2)
    gained, paid = own.repeat(np.diff(first, append=len(moves.feature)), axis=2)
    cost = costs[beam, None] + moves.price - paid
    promise = np.minimum(reached[beam, None] + moves.gain - gained, enough) - rate * cost
    needless = (margins[beam, None] > task.bar) & (moves.price >= paid)
    parent, move = np.nonzero(~made & ~needless & (cost < bound - 1e-9))
    order = np.argsort(-promise[parent, move], kind="stable")[: CANDIDATES_PER_PARENT * width]
    rows = task.tried[beam[parent[order]]]
    rows[np.arange(len(order)), moves.feature[move[order]]] = moves.value[move[order]]
    return rows


def beam_search(task: Task, moves: Moves, wanted: int) -> Steps[None]:
    """Look for `wanted` unlike hits, and then for one more round, to find cheaper ones."""
    bound = np.inf
    for done in range(ROUNDS):
        best = task.cost(unlike_hits(task, wanted))
        if bound < np.inf or (len(best) and done >= ROUNDS_WITH_HITS):
            return
        bound = best[-1] if len(best) == wanted else np.inf
        # A hit of the usual cost is charged half of its progress. A higher rate stalls the beam.
        usual = max(best.mean() if len(best) else 6 * np.median(moves.price), 1e-9)
        before, rate = task.remaining, 0.5 * (task.needed - moves.base) / usual
        yield from task.ask(
            children(task, moves, rate, bound, WIDTH), min(ROWS_PER_ROUND, before // 4)
        )
        if task.remaining == before:
            return
