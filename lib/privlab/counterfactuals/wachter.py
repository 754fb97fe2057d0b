"""Wachter's method: gradient descent on the input, trading validity against distance by λ.

Wachter, Mittelstadt and Russell (2017), "Counterfactual Explanations without Opening the Black
Box". The paper raises λ between descents; we adapt it at every step, for each row. Categories are
relaxed to one-hot columns, and we return the cheapest valid rows met on the way.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from privlab.counterfactuals.batching import Batch, Steps, Task
from privlab.counterfactuals.feature_space import Array
from privlab.counterfactuals.relaxation import Descent, Layout, Relaxation, network_of


def wachter_loss(probability: Tensor, distance: Tensor, weight: Tensor | float) -> Tensor:
    """λ·(f(c) − 1)² + d(x, c), where f(c) is the probability of the wanted outcome."""
    return weight * (probability - 1) ** 2 + distance


@dataclass(frozen=True)
class Wachter:
    """k descents with nothing to part them: one from the query, the others from random points."""

    steps: int = 400

    def solve(self, batch: Batch) -> None:
        with network_of(batch).differentiable():
            problem = Relaxation(batch, Layout(batch), batch.tasks)
            start = problem.anywhere()
            start[:, 0] = problem.start[:, 0]
            descent = Descent(problem, start, self.steps)
            points = descent.points  # (queries, k, relaxed columns)
            weight = torch.ones(start.shape[:2], dtype=start.dtype)  # λ, one per counterfactual
            for step in range(self.steps):
                _, valid = descent.visit(step)
                # λ grows while the real row is not valid, and eases once it is.
                weight *= torch.where(valid, 0.98, 1.05)
                distance = problem.offsets(points).abs().sum(dim=-1)
                fit = wachter_loss(problem.logit(points).sigmoid(), distance, weight)
                # Without the penalty, a category could raise a new level and never lower the old.
                descent.step(fit.sum(dim=1) + 10 * problem.one_hot_penalty(points))
        found = descent.found()

        def cheapest(task: Task) -> Steps[Array]:
            yield from task.score(np.vstack(found[task]))
            return task.hits()[: task.k]

        batch.run(cheapest)
