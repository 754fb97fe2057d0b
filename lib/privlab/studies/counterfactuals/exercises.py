"""The exercises' worked cases, each with its answer, and how to draw unseen inputs for marking."""

import numpy as np

from privlab.suite.attempts import Case, Draw

MAD: list[Case] = [
    ((np.array([1, 2, 3, 4, 5]),), 1),
    ((np.array([1, 2, 3, 4, 1000]),), 1),
    ((np.array([0, 10, 40, 100]),), 20),
]
DIVERSITY: list[Case] = [
    ((np.array([[0, 0], [0, 0]]),), 0),
    ((np.array([[0, 0], [1, 0]]),), 3 / 4),
    ((np.array([[0, 0], [1, 2]]),), 15 / 16),
    ((np.array([[0], [1], [2]]),), 5 / 9),
]
CHEAPEST_CHANGE: list[Case] = [
    ((np.ones(2), np.array([2, 1]), -4, np.array([1, 1])), [1.5, 1]),
    ((np.ones(2), np.array([2, 1]), -4, np.array([1, 5])), [1, 2]),
    ((np.zeros(2), np.array([1, -4]), -2, np.array([1, 1])), [0, -0.5]),
]

UNSEEN: dict[str, Draw] = {
    "median_absolute_deviation": lambda rng: (rng.integers(0, 10, rng.integers(5, 9)) ** 2,),
    "diversity": lambda rng: (rng.random((4, 3)),),
    # The applicant is refused: the bias is more than the features can make up.
    "cheapest_change": lambda rng: (
        rng.random(4),
        rng.uniform(-1, 1, 4),
        -rng.uniform(4, 6),
        rng.uniform(0.2, 3, 4),
    ),
}
