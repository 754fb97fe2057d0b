"""How far past the decision boundary to aim, so that advice survives retraining.

We have no labels, so cannot retrain. But a model that has fitted noise is rough, and one with few
rows for its columns is uncertain, and both can be measured. The weights below turn them into a
margin in log-odds. They were chosen so that about nine rows in ten survive a bootstrap sample,
over several tables and kinds of model: see benchmarks/survival.py.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from privlab.counterfactuals.adapters import as_array, unwrapped
from privlab.counterfactuals.batching import Batch, Method, Task
from privlab.counterfactuals.dependencies import Dependencies
from privlab.counterfactuals.feature_space import Array, Space
from privlab.counterfactuals.model import ClassGoal, Goal, Model

LEAST, MOST = 0.15, 2.9
PER_BEND, PER_TWIST, PER_SCARCITY = 1.6, 0.5, 2.0
BAGGED = 0.6  # a forest has already averaged over bootstrap samples, so less of its roughness moves
SURE = 0.8  # of the log-odds that an accepted training row usually gets
PROBES = 400
FIRST_SHARE = 0.7  # of the budget, before the aim is lowered


def probe(model: Model, dependencies: Dependencies, sample: Array) -> Array | None:
    """The model's raw output, (6 × probes, outputs), at and around some made-up rows."""
    if not model.gives_probabilities:
        return None
    space, rng = dependencies.space, np.random.default_rng(0)
    real, first, second = sample[rng.integers(len(sample), size=(3, PROBES))]
    # A model may have memorised its training rows, and advice is seldom one of those.
    centre = np.where(rng.random(real.shape) < 0.5, real, first)
    size = np.maximum(space.mad * rng.uniform(0.2, 1.2, real.shape), space.step)
    free = space.numeric & (centre - size >= space.low) & (centre + size <= space.high)
    free[:, [*space.gaps, *space.listed]] = False
    size *= rng.choice([-1, 1], real.shape)
    nudged = [np.where(free, space.snap(centre + way * size), centre) for way in (1, -1)]
    quarter = rng.random(real.shape).argsort(axis=1) // max(1, real.shape[1] // 4)
    swapped = [np.where(np.isin(quarter, it), second, centre) for it in ([0], [1], [0, 1])]
    actions, queries = np.vstack([centre, *nudged, *swapped]), np.tile(real, (6, 1))
    actions[:, dependencies.derived] = queries[:, dependencies.derived]
    try:
        frame = space.decode(dependencies.outcomes(actions, queries)[0])
        return as_array(model.adapter.scores(frame)).reshape(len(frame), -1)
    except Exception:  # the user's model may raise anything, and the search will say what
        return None


def _near_boundary(differences: Array, log_odds: Array) -> float:
    """The mean size of the differences, over the quarter of the probes that lie nearest to it."""
    near = np.argsort(np.abs(log_odds.mean(axis=0)), kind="stable")[: PROBES // 4]
    return float(np.nan_to_num(np.abs(differences[near])).mean())


def _doubt_and_most(model: Model, goal: Goal) -> tuple[float, float]:
    """The share of the rows that count, and the largest margin.

    A row says as much about the boundary as p(1 − p), its Fisher information. So a model that is
    sure of nearly every row has placed its boundary by few, and its log-odds are inflated.
    """
    margins = goal.margin(model.on_sample(goal))
    shares = np.where(margins > 0, margins - 1, margins + 1)
    are_votes = np.isin(shares, (0, 1)).mean() > 0.01  # as a forest's are, sure of what it has seen
    if are_votes or model.has_own_rule or not (margins > 0).any():
        return 1.0, MOST
    usual = special.logit(min(np.median(shares[margins > 0]), 0.9999))
    return float(np.clip(np.mean(8 * shares * (1 - shares)), 1e-3, 1)), max(MOST, SURE * usual)


def aim(model: Model, goal: Goal, probes: Array | None, space: Space) -> float | None:
    """The share that rows should get, or None where there is no probability to raise."""
    if not isinstance(goal, ClassGoal) or not model.gives_probabilities:
        return None
    boundary = 0.0
    if model.has_own_rule:
        margins = goal.margin(model.on_sample(goal))
        least = (margins[margins > 0] - 1).min(initial=1) if (margins > 0).any() else 0.5
        boundary = float(special.logit(np.clip(least, 1e-4, 1 - 1e-4)))
    roughness = 0.0
    if probes is not None:
        odds = goal.progress(goal.margin(model.read(probes, goal))).reshape(6, -1) - boundary
        centre, up, down, one, other, both = odds
        # Both differences are zero for a logistic regression.
        bend = _near_boundary(centre - (up + down) / 2, odds[:3])
        twist = _near_boundary(centre - one - other + both, odds[[0, 3, 4, 5]])
        bagged = getattr(unwrapped(model.adapter.model)[1], "bootstrap", False) is True
        roughness = (PER_BEND * bend + PER_TWIST * twist) * (BAGGED if bagged else 1)
    doubt, most = _doubt_and_most(model, goal)
    scarcity = np.sqrt(np.where(space.numeric, 1, space.high).sum() / len(space.train) / doubt)
    margin = min(LEAST + roughness + PER_SCARCITY * scarcity, most)
    return _in_few_digits(special.expit(boundary + margin))


def _in_few_digits(share: float) -> float:
    return float(round(share, 2 if 0.1 < share < 0.95 else 4))


def _lowered(task: Task) -> float | None:
    """Most of the way from the boundary to the share that the task's k best rows have reached."""
    shares = np.sort(task.tried_margins[task.tried_margins > 0] - 1)
    if len(shares) < task.k:
        return None
    return min(_in_few_digits(shares[0] + 0.75 * (shares[-task.k] - shares[0])), shares[-task.k])


def solve(method: Method, batch: Batch) -> None:
    """Run the method. A query that has too few rows at its aim gets a lower one, and another go."""
    aimed = {task: (task.budget, task.shortfall) for task in batch.tasks if task.aim is not None}
    for task in aimed:
        task.budget = int(np.ceil(FIRST_SHARE * task.budget))
    if batch.tasks:
        method.solve(batch)
    short = [task for task in aimed if task.answer is None or len(task.answer) < task.k]
    for task in aimed:
        task.budget = aimed[task][0]
    for task in short:
        task.answer = None
        task.aim, task.shortfall, task.bound = _lowered(task), aimed[task][1], np.nan
    if short:
        method.solve(replace(batch, tasks=short))
