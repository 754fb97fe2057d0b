"""Worked cases for the exercises: the arguments, then the right answer."""

import numpy as np

from privlab.suite.teaching import Case

ADVANTAGES: list[Case] = [
    ((np.array([[0.0, 0.5, 1.0]]),), [[-1.0, 0.0, 1.0]]),
    ((np.array([[0.0, 0.5, 1.0], [0.9, 0.9, 0.9]]),), [[-1.0, 0.0, 1.0], [0.0, 0.0, 0.0]]),
]
PRIVACY: list[Case] = [
    ((np.array([[0.9, 0.1, 0.0]]),), 0.1),
    ((np.array([[0.1, 0.1, 0.8], [0.2, 0.7, 0.1]]),), 0.6),
]
CLIPPED: list[Case] = [
    ((1.0, 2.0), 2.0),
    ((1.5, 1.0), 1.2),
    ((1.5, -1.0), -1.5),
    ((0.5, -1.0), -0.8),
    ((0.5, 1.0), 0.5),
]
