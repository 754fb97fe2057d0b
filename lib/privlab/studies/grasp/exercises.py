"""The exercises' worked cases, each with its answer, and how to draw unseen inputs for marking."""

import numpy as np

from privlab.suite.attempts import Case, Draw

ADVANTAGES: list[Case] = [
    ((np.array([[0.0, 0.5, 1.0]]),), [[-1.0, 0.0, 1.0]]),
    ((np.array([[0.0, 0.5, 1.0], [0.9, 0.9, 0.9]]),), [[-1.0, 0.0, 1.0], [0.0, 0.0, 0.0]]),
    ((np.array([[0.0, 0.0, 0.0, 1.0]]),), [[-0.5, -0.5, -0.5, 1.5]]),
]
PRIVACY: list[Case] = [
    ((np.array([[0.9, 0.1, 0.0]]),), 0.1),
    ((np.array([[0.1, 0.1, 0.8], [0.2, 0.7, 0.1]]),), 0.6),
    ((np.array([[0.1, 0.9], [0.2, 0.8], [0.9, 0.1]]),), 0.6),
]
CLIPPED: list[Case] = [
    ((1.0, 2.0), 2.0),
    ((1.5, 1.0), 1.2),
    ((1.5, -1.0), -1.5),
    ((0.5, -1.0), -0.8),
    ((0.5, 1.0), 0.5),
]

UNSEEN: dict[str, Draw] = {
    "privacy": lambda rng: (rng.dirichlet(np.ones(4), 5),),
    "group_advantages": lambda rng: (np.vstack([rng.uniform(0, 5, (2, 6)), np.ones(6)]),),  # a tie
    "clipped": lambda rng: (rng.uniform(0.4, 1.6), rng.normal()),
}
