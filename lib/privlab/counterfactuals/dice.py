"""DiCE: gradient descent on k counterfactuals together, with a reward for their diversity.

Mothilal, Sharma and Tan (2020), "Explaining Machine Learning Classifiers through Diverse
Counterfactual Explanations". `Dice.published()` is the method as described, but always takes 500
steps. The defaults depart from it in four ways. The model sees real rows, not blends of levels
(`straight_through`). Any needless change can be undone (`sparsity`). The set is chosen from rows
met on the way, and from up to `restarts` random starts. And rows must reach their `aim`.

Shapes: q queries, k counterfactuals, D relaxed columns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from privlab.counterfactuals.batching import Batch, Steps, Task
from privlab.counterfactuals.descent import Found, Problem
from privlab.counterfactuals.feature_space import Array, distinct
from privlab.counterfactuals.layout import Layout, network_of
from privlab.counterfactuals.postprocessing import choose, shrink, unlike_hits
from privlab.counterfactuals.relaxation import Relaxation
from privlab.errors import InputError, unknown

SPARSITY = ("shrink", "posthoc", "none")


def dpp_diversity(points: Tensor) -> Tensor:
    """det K, with K_ij = 1 / (1 + L1 distance). Near 0 for repeats, near 1 for far-apart rows."""
    kernel = 1 / (1 + torch.cdist(points, points, p=1))  # (q, k, k)
    # The jitter keeps K invertible, and so differentiable, when two rows coincide.
    return torch.linalg.det(kernel + 1e-4 * torch.eye(points.shape[-2]))


def dice_loss(logit: Tensor, offsets: Tensor, proximity: float, diversity: float) -> Tensor:
    """DiCE's loss for each query, with λ1 = `proximity` and λ2 = `diversity`.

    `logit` (q, k) is positive for the wanted outcome. `offsets` (q, k, D) is c − x, in MADs.
    """
    hinge = (1 - logit).relu().mean(dim=1)
    distance = offsets.abs().mean(dim=(1, 2))
    if offsets.shape[1] == 1:  # a set of one has no diversity
        return hinge + proximity * distance
    return hinge + proximity * distance - diversity * dpp_diversity(offsets)


def posthoc_sparsity(task: Task, rows: Array) -> Steps[Array]:
    """DiCE's own clean-up: step only the *small* numeric changes back towards the query."""
    rows, box, space = rows.copy(), task.box, task.box.space
    limits = {
        j: min(space.mad[j], np.quantile(np.abs(values - np.median(values)), 0.1))
        for j, values in enumerate(space.seen)
        if space.numeric[j] and len(values)
    }
    for j in sorted(limits, key=lambda j: -limits[j]):
        gap = np.abs(rows[:, j] - box.start[j])
        for i in np.flatnonzero((gap > 0) & (gap <= limits[j])):
            steps = int(min(np.ceil(gap[i] / space.step[j]), 32))
            path = np.tile(rows[i], (steps + 1, 1))
            path[:, j] = np.linspace(rows[i, j], box.start[j], steps + 1)
            path = box.project(path)
            still_valid = np.cumprod((yield from task.score(path)) > 0).sum()
            rows[i] = path[max(still_valid - 1, 0)]
    return rows


@dataclass(frozen=True)
class Dice:
    """Needs a torch module. `proximity` and `diversity` are the paper's λ1 and λ2."""

    proximity: float = 0.5
    diversity: float = 1.0
    steps: int = 200
    straight_through: bool = True
    sparsity: str = "shrink"
    random_start: bool = False
    restarts: int = 3
    aims_past_boundary: bool = True  # the hinge does so in any case, in its own way
    loss: Callable[[Tensor, Tensor, float, float], Tensor] = dice_loss

    def __post_init__(self) -> None:
        if self.sparsity not in SPARSITY:
            raise unknown("sparsity", self.sparsity, SPARSITY)
        if self.steps < 1 or self.restarts < 0:
            raise InputError("steps must be at least 1, and restarts at least 0")

    @classmethod
    def published(cls) -> "Dice":
        return cls(
            steps=500,
            straight_through=False,
            sparsity="posthoc",
            restarts=0,
            aims_past_boundary=False,
        )

    def solve(self, batch: Batch) -> None:
        with network_of(batch).differentiable():
            layout, tasks = Layout(batch), batch.tasks
            for attempt in range(1 + self.restarts):
                found = self._descend(Relaxation(batch, layout, tasks), restart=attempt > 0)
                batch.run(partial(self._finish, found), tasks)
                tasks = [task for task in tasks if len(task.hits()) < task.k and task.remaining > 0]
                if not tasks:
                    return

    def _descend(self, relaxation: Relaxation, restart: bool) -> Found:
        if self.random_start or restart:
            start = relaxation.anywhere()
        elif self.straight_through:
            start = relaxation.start + 0.1 * relaxation.noise()
        else:
            start = relaxation.start + 0.01 * torch.arange(relaxation.tasks[0].k)[:, None]
        problem = Problem(relaxation, self.steps)
        points = problem.project(start).requires_grad_()  # (q, k, D)
        optimiser = torch.optim.Adam([points], lr=0.05)
        for _ in range(self.steps):
            problem.is_valid(points)
            # Straight-through: the value is the real row's, the gradient goes to the relaxed point.
            seen = problem.hard + (points - points.detach()) if self.straight_through else points
            logit, offsets = problem.logit(seen), relaxation.offsets(points)
            loss = self.loss(logit, offsets, self.proximity, self.diversity)
            penalty = 0.1 * relaxation.one_hot_penalty(points)
            # The queries' losses share no variable, so one backward pass serves them all.
            points.grad = torch.autograd.grad(loss.sum() + penalty.sum(), points)[0].nan_to_num()
            optimiser.step()
            points.data = problem.project(points.data)
        return problem.found()

    def _finish(self, found: Found, task: Task) -> Steps[Array]:
        rows, trail = found[task]
        rows = rows[(yield from task.score(rows)) > 0]
        if self.restarts:
            yield from task.score(trail)
            rows = np.vstack([rows, unlike_hits(task, 2 * task.k), task.hits()[: 4 * task.k]])
        if self.sparsity != "none":
            sparsify = shrink if self.sparsity == "shrink" else posthoc_sparsity
            rows = yield from sparsify(task, rows)
        if not self.restarts:
            return distinct(rows)
        # A far-fetched row may be worth less than a cheap one that has a change to spare.
        return choose(task, np.vstack([rows, task.hits()[: task.k]]), self.diversity)
