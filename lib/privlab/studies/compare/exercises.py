"""The exercises' worked cases, each with its answer, and how to draw unseen inputs for marking."""

import numpy as np

from privlab.suite.attempts import Case, Draw

AUC: list[Case] = [
    ((np.array([3.0, 4.0]), np.array([1.0, 2.0])), 1.0),
    ((np.array([1.0, 4.0]), np.array([2.0, 3.0, 5.0])), 1 / 3),
    ((np.array([2.0, 2.0]), np.array([2.0, 1.0])), 0.75),
]
EXPOSED: list[Case] = [
    ((np.array([[True, True], [False, False]]),), 0.5),
    ((np.array([[True, False], [False, True], [False, False], [True, True]]),), 0.75),
]
ON_FRONTIER: list[Case] = [
    ((np.array([0.1, 0.5, 0.6]), np.array([0.2, 0.9, 0.8])), [True, True, False]),
    ((np.array([0.0, 0.0, 0.9]), np.array([0.1, 0.7, 0.7])), [False, True, False]),
    ((np.array([0.3, 0.3]), np.array([0.5, 0.5])), [True, True]),
]

UNSEEN: dict[str, Draw] = {
    "auc": lambda rng: (rng.integers(1, 6, 5) / 2, rng.integers(0, 5, 7) / 2),
    "exposed_to_any": lambda rng: (rng.random((9, 3)) < 0.3,),
    "on_frontier": lambda rng: tuple(rng.integers(0, 4, (2, 6)) / 4),
}
