"""The exercises' worked cases, each with its answer, and how to draw unseen inputs for marking."""

import numpy as np

from privlab.suite.attempts import Case, Draw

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
    ((np.zeros((1, 1)), np.ones((1, 1)), np.array([[[0.0]], [[1.0]], [[8.0]]])), 3.0),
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
    ((np.array([0.0, 0.0, 0.5]), 2), 0.25),
]

UNSEEN: dict[str, Draw] = {
    "edge_score": lambda rng: (*rng.normal(size=(2, 3, 2)), rng.normal(size=(5, 3, 2))),
    "reader_input": lambda rng: (*rng.normal(size=(2, 4, 3)), rng.random(4)),
    "expected_recall": lambda rng: (rng.random(5) ** 3, rng.integers(2, 20)),
}
