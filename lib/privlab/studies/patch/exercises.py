"""Worked cases for the exercises: the arguments, then the right answer."""

import numpy as np

from privlab.suite.teaching import Case

EDGE_SCORE: list[Case] = [
    ((np.array([[1.0, 2.0]]), np.array([[3.0, 2.0]]), np.array([[[0.5, 9.0]]])), 1.0),
    (
        (
            np.array([[1.0, 0.0], [0.0, 1.0]]),
            np.array([[0.0, 0.0], [0.0, 3.0]]),
            np.array([[[2.0, 5.0], [5.0, 1.0]], [[4.0, 5.0], [5.0, -2.0]]]),
        ),
        -4.0,
    ),
]
_OUTPUTS, _MEANS = np.array([[1.0, 2.0], [10.0, 20.0]]), np.array([[3.0, 0.0], [4.0, 4.0]])
READER_INPUT: list[Case] = [
    ((_OUTPUTS, _MEANS, np.array([0.0, 0.0])), [11.0, 22.0]),
    ((_OUTPUTS, 0 * _MEANS, np.array([0.0, 1.0])), [1.0, 2.0]),
    ((_OUTPUTS, _MEANS, np.array([1.0, 0.5])), [10.0, 12.0]),
]
EXPECTED_RECALL: list[Case] = [
    ((np.array([0.5]), 2), 0.75),
    ((np.array([1.0, 0.0]), 10), 0.5),
    ((np.array([0.1, 0.5]), 3), (0.271 + 0.875) / 2),
]
