"""Wachter's method and DiCE: gradient descent on the input, for all queries at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from privlab.counterfactuals.batch import Batch, Steps, Task
from privlab.counterfactuals.losses import dice_loss, wachter_loss
from privlab.counterfactuals.refine import choose, posthoc_sparsity, shrink, unlike_hits
from privlab.counterfactuals.relaxation import Layout, Relaxation, network_of
from privlab.counterfactuals.space import Array, distinct
from privlab.errors import InputError, unknown

SNAPSHOTS = 40
SPARSITY = ("shrink", "posthoc", "none")


def descend(
    problem: Relaxation, start: Tensor, loss: Callable[[Tensor, Tensor], Tensor], steps: int
) -> Iterator[Tensor]:
    """Projected Adam. Yields, at each step, the real rows nearest to the current points."""
    points = problem.clamp(start).requires_grad_()  # (queries, k, D)
    optimiser = torch.optim.Adam([points], lr=0.05)
    for _ in range(steps):
        hard = problem.harden(points)
        yield hard
        # The queries' losses share no variable, so one backward pass of the sum serves them all.
        points.grad = torch.autograd.grad(loss(points, hard).sum(), points)[0].nan_to_num()
        optimiser.step()
        points.data = problem.clamp(points.data)


def _follow(
    problem: Relaxation, path: Iterator[Tensor], steps: int
) -> dict[Task, tuple[Array, Array]]:
    """For each task: the last set with the most valid rows, and valid rows seen on the way."""
    best, most = problem.start, torch.zeros(len(problem.tasks))
    snapshots, validity = [], []
    for step, hard in enumerate(path):
        with torch.no_grad():
            valid = problem.logit(hard) > 0
        best = hard.where((valid.sum(dim=1) >= most)[:, None, None], best)
        most = most.maximum(valid.sum(dim=1))
        if step % max(1, steps // SNAPSHOTS) == 0:
            snapshots.append(problem.rows(hard))
            validity.append(valid.numpy())
    trails = zip(np.concatenate(snapshots, axis=1), np.concatenate(validity, axis=1), strict=True)
    return {
        task: (task.box.project(rows), distinct(task.box.project(trail[valid])))
        for task, rows, (trail, valid) in zip(
            problem.tasks, problem.rows(best), trails, strict=True
        )
    }


@dataclass(frozen=True)
class Dice:
    """DiCE (Mothilal, Sharma and Tan, 2020). `Dice.published()` is the method as described.

    The defaults differ from it in three ways. The model sees real rows, not blends of levels
    (`straight_through`). Every needless change is undone (`sparsity`). And a set left short is
    filled from rows met on the way and from up to `restarts` random starts.
    """

    proximity: float = 0.5
    diversity: float = 1.0
    steps: int = 200
    straight_through: bool = True
    sparsity: str = "shrink"
    random_start: bool = False
    restarts: int = 3

    def __post_init__(self) -> None:
        if self.sparsity not in SPARSITY:
            raise unknown("sparsity", self.sparsity, SPARSITY)
        if self.steps < 1 or self.restarts < 0:
            raise InputError("steps must be at least 1, and restarts at least 0")

    @classmethod
    def published(cls) -> "Dice":
        return cls(steps=500, straight_through=False, sparsity="posthoc", restarts=0)

    def _loss(self, problem: Relaxation, points: Tensor, hard: Tensor) -> Tensor:
        # Straight-through: the value is the real row's, the gradient goes to the relaxed point.
        seen = hard + (points - points.detach()) if self.straight_through else points
        loss = dice_loss(
            problem.logit(seen), problem.offsets(points), self.proximity, self.diversity
        )
        return loss + 0.1 * problem.one_hot_penalty(points)

    def _start(self, problem: Relaxation, attempt: int) -> Tensor:
        if self.random_start or attempt > 0:
            return problem.anywhere()
        if self.straight_through:
            return problem.start + 0.1 * problem.noise()
        return problem.start + 0.01 * torch.arange(problem.tasks[0].k)[:, None]

    def _solve(self, batch: Batch) -> None:
        with network_of(batch).differentiable():
            layout, tasks = Layout(batch), batch.tasks
            for attempt in range(1 + self.restarts):
                problem = Relaxation(batch, layout, tasks)
                loss = partial(self._loss, problem)
                path = descend(problem, self._start(problem, attempt), loss, self.steps)
                batch.run(partial(self._finish, _follow(problem, path, self.steps)), tasks)
                tasks = [task for task in tasks if len(task.hits()) < task.k and task.remaining > 0]
                if not tasks:
                    return

    def _finish(self, found: dict[Task, tuple[Array, Array]], task: Task) -> Steps[Array]:
        rows, trail = found[task]
        rows = rows[(yield from task.score(rows)) > 0]
        if self.restarts == 0:
            return (yield from self._sparsify(task, rows))
        yield from task.score(trail)
        pool = yield from self._sparsify(task, np.vstack([rows, unlike_hits(task)[: 4 * task.k]]))
        return choose(task, pool, self.diversity)

    def _sparsify(self, task: Task, rows: Array) -> Steps[Array]:
        if self.sparsity != "none":
            rows = yield from (shrink if self.sparsity == "shrink" else posthoc_sparsity)(
                task, rows
            )
        return distinct(rows)


@dataclass(frozen=True)
class Wachter:
    """Wachter, Mittelstadt and Russell (2017): k separate descents, with nothing to part them.

    One starts at the query and the others at random. It returns the cheapest valid rows met.
    """

    steps: int = 400

    def _solve(self, batch: Batch) -> None:
        with network_of(batch).differentiable():
            problem = Relaxation(batch, Layout(batch), batch.tasks)
            start = problem.anywhere()
            start[:, 0] = problem.start[:, 0]
            weight = torch.ones(start.shape[:2], dtype=start.dtype)  # λ, one per counterfactual

            def loss(points: Tensor, hard: Tensor) -> Tensor:
                with (
                    torch.no_grad()
                ):  # λ grows while the real row is not valid, and eases once it is
                    weight.mul_(torch.where(problem.logit(hard) > 0, 0.98, 1.05))
                distance = problem.offsets(points).abs().sum(dim=-1)
                fit = wachter_loss(problem.logit(points).sigmoid(), distance, weight)
                # Without this, a category could raise a new level and never lower the old one.
                return fit.sum(dim=1) + 10 * problem.one_hot_penalty(points)

            found = _follow(problem, descend(problem, start, loss, self.steps), self.steps)
        batch.run(partial(self._finish, found))

    def _finish(self, found: dict[Task, tuple[Array, Array]], task: Task) -> Steps[Array]:
        yield from task.score(np.vstack(found[task]))
        return task.hits()[: task.k]
