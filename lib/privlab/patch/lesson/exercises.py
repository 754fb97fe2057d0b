"""Cases for the exercises, worked by hand: the arguments, then the right answer."""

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
SHARED_EDGES: list[Case] = [
    ((np.array([[9.0, 7.0], [8.0, 1.0], [1.0, 8.0], [2.0, 2.0]]), 50), [True, False, False, False]),
    ((np.array([[-9.0, 70.0], [1.0, 10.0], [2.0, 20.0]]), 75), [True, False, False]),
    ((np.array([[1.0, 30.0], [3.0, 20.0], [2.0, 10.0]]), 50), [False, True, False]),
]
EXPECTED_RECALL: list[Case] = [
    ((np.array([0.5]), 2), 0.75),
    ((np.array([1.0, 0.0]), 10), 0.5),
    ((np.array([0.1, 0.5]), 3), (0.271 + 0.875) / 2),
]
