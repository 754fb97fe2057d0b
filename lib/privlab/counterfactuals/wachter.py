"""Wachter's method: gradient descent on the input, trading validity against distance by λ.

Wachter, Mittelstadt and Russell (2017), "Counterfactual Explanations without Opening the Black
Box". The paper raises λ between descents; we adapt it at every step, for each row. Categories are
relaxed to one-hot columns, and we return the cheapest valid rows met on the way.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from privlab.counterfactuals.batching import Batch, Steps, Task
from privlab.counterfactuals.descent import Problem
from privlab.counterfactuals.feature_space import Array
from privlab.counterfactuals.layout import Layout, network_of
from privlab.counterfactuals.relaxation import Relaxation


def wachter_descent(problem: Problem, start: Tensor, steps: int) -> Tensor:
    """Descend on λ·(f(c) − 1)² + d(x, c), where f(c) is the wanted outcome's probability."""
    c = start.clone().requires_grad_()  # (queries, k, relaxed columns)
    optimiser = torch.optim.Adam([c], lr=0.05)
    weight = torch.ones(c.shape[:-1])  # λ, one for each counterfactual
    for _ in range(steps):
        # λ grows while the real row is not valid, and eases once it is.
        weight = weight * torch.where(problem.is_valid(c), 0.98, 1.05)
        loss = weight * (problem.logit(c).sigmoid() - 1) ** 2 + problem.distance(c)
        optimiser.zero_grad()
        # The rows share no variable, so one backward pass of the sum serves them all.
        loss.sum().backward(inputs=[c])
        optimiser.step()
        c.data = problem.project(c.data)
    return c.detach()


@dataclass(frozen=True)
class Wachter:
    """k descents with nothing to part them: one from the query, the others from random points."""

    steps: int = 400
    descent: Callable[[Problem, Tensor, int], Tensor] = wachter_descent

    def solve(self, batch: Batch) -> None:
        with network_of(batch).differentiable():
            relaxation = Relaxation(batch, Layout(batch), batch.tasks)
            start, problem = relaxation.anywhere(), Problem(relaxation, self.steps)
            start[:, 0] = relaxation.start[:, 0]
            problem.is_valid(self.descent(problem, problem.project(start), self.steps))
        found = problem.found()

        def cheapest(task: Task) -> Steps[Array]:
            yield from task.score(np.vstack(found[task]))
            return task.hits()[: task.k]

        batch.run(cheapest)
