"""Worked cases for the exercises: the arguments, then the right answer."""

import numpy as np

from privlab.suite.teaching import Case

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
