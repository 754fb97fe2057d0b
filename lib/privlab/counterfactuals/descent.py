"""What a gradient method is given to descend on. It remembers the valid rows that are passed.

Shapes: q queries, k counterfactuals, D relaxed columns.
"""

import numpy as np
import torch
from torch import Tensor

from privlab.counterfactuals.batching import Task
from privlab.counterfactuals.feature_space import Array, distinct
from privlab.counterfactuals.relaxation import Relaxation

Found = dict[Task, tuple[Array, Array]]  # the last set with the most valid rows; others on the way

SNAPSHOTS = 40


class Problem:
    """Each method takes points, (q, k, D)."""

    def __init__(self, relaxation: Relaxation, steps: int) -> None:
        self.relaxation, self.every, self.visits = relaxation, max(1, steps // SNAPSHOTS), 0
        self.hard = self.best = relaxation.start
        self.most = torch.zeros(len(relaxation.tasks))
        self.snapshots: list[tuple[Array, Array]] = []

    def logit(self, points: Tensor) -> Tensor:
        """(q, k): the log-odds of the wanted outcome, less those that are aimed for."""
        points = points.clone()
        if points.requires_grad:  # or one NaN from the user's module would spoil Adam for good
            points.register_hook(torch.nan_to_num)
        return self.relaxation.logit(points)

    def distance(self, points: Tensor) -> Tensor:
        """(q, k), in MADs. The penalty stops a category from gaining a level and losing none."""
        relaxation = self.relaxation
        return relaxation.offsets(points).abs().sum(dim=-1) + 10 * relaxation.one_hot_penalty(
            points
        )

    def project(self, points: Tensor) -> Tensor:
        return self.relaxation.project(points)

    @torch.no_grad()
    def is_valid(self, points: Tensor) -> Tensor:
        """(q, k): whether the real row nearest to each point, now in `hard`, is valid."""
        self.hard = self.relaxation.harden(points)
        valid = self.relaxation.is_valid(self.hard)
        self.best = self.hard.where((valid.sum(dim=1) >= self.most)[:, None, None], self.best)
        self.most = self.most.maximum(valid.sum(dim=1))
        if self.visits % self.every == 0:
            self.snapshots.append((self.relaxation.rows(self.hard), valid.numpy()))
        self.visits += 1
        return valid

    def found(self) -> Found:
        trails, valid = (np.concatenate(part, axis=1) for part in zip(*self.snapshots, strict=True))
        best = self.relaxation.rows(self.best)
        return {
            task: (task.box.project(best[i]), distinct(task.box.project(trails[i][valid[i]])))
            for i, task in enumerate(self.relaxation.tasks)
        }
