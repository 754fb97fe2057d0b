"""Worked cases for the exercises: the arguments, then the right answer."""

import numpy as np

from privlab.suite.teaching import Case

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
