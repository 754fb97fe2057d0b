"""The exercises' worked cases, each with its answer, and how to draw unseen inputs for marking."""

import numpy as np
import torch

from privlab.suite.attempts import Case, Draw


def _rewrites(privacy: list[float], utility: list[float], length: list[float]) -> tuple:
    return np.array(privacy), np.array(utility), np.array(length)


REWARD: list[Case] = [
    (_rewrites([1.0, 0.0], [0.5, 1.0], [1.0, 1.0]), [0.85, 0.3]),
    (_rewrites([1.0, 1.0], [0.2, 0.3], [1.0, 1.0]), [0.0, 0.79]),
    (_rewrites([1.0, 1.0, 1.0], [1.0, 1.0, 1.0], [0.4, 2.0, 2.1]), [0.0, 1.0, 0.0]),
]
ADVANTAGES: list[Case] = [
    ((np.array([[0.0, 0.5, 1.0]]),), [[-1.0, 0.0, 1.0]]),
    ((np.array([[0.0, 0.5, 1.0], [0.9, 0.9, 0.9]]),), [[-1.0, 0.0, 1.0], [0.0, 0.0, 0.0]]),
    ((np.array([[0.0, 0.0, 0.0, 1.0]]),), [[-0.5, -0.5, -0.5, 1.5]]),
]
CLIPPED: list[Case] = [
    ((torch.tensor([1.0]), torch.tensor([2.0])), [2.0]),
    ((torch.tensor([1.5, 1.5]), torch.tensor([1.0, -1.0])), [1.2, -1.5]),
    ((torch.tensor([0.5, 0.5]), torch.tensor([1.0, -1.0])), [0.5, -0.8]),
]
PRIVACY: list[Case] = [
    ((np.array([[0.5, 0.4, 0.1]]),), 0.1),
    ((np.array([[0.1, 0.1, 0.8], [0.2, 0.3, 0.5]]),), 0.4),
    ((np.array([[0.0, 1.0], [0.0, 1.0], [0.9, 0.1]]),), 0.1),
]

UNSEEN: dict[str, Draw] = {
    "guarded_reward": lambda rng: (*rng.random((2, 12)), rng.uniform(0.2, 2.4, 12)),
    "group_advantages": lambda rng: (np.vstack([rng.uniform(0, 5, (2, 6)), np.ones(6)]),),  # a tie
    "clipped": lambda rng: (
        torch.tensor(rng.uniform(0.4, 1.6, 8)),
        torch.tensor(rng.normal(size=8)),
    ),
    "privacy": lambda rng: (rng.dirichlet(np.ones(4), 5),),
}
