"""The exercises' worked cases, each with its answer, and how to draw unseen inputs for marking."""

import numpy as np
import torch

from privlab.suite.attempts import Case, Draw

PATCHED_INPUT: list[Case] = [
    ((torch.tensor([5.0, 5.0]), torch.tensor([1.0, 2.0]), torch.tensor([1.0, 2.0])), [5.0, 5.0]),
    ((torch.tensor([5.0, 5.0]), torch.tensor([1.0, 2.0]), torch.tensor([3.0, 0.0])), [7.0, 3.0]),
]
_ONE_WRITER = torch.tensor([[[1.0, 2.0]]]), torch.tensor([[[3.0, 2.0]]])
FIRST_ORDER: list[Case] = [
    ((*_ONE_WRITER, torch.tensor([[[0.5, 9.0]]])), [[1.0]]),
    ((*_ONE_WRITER, torch.tensor([[[0.5, 9.0]], [[-2.0, 1.0]]])), [[1.0, -4.0]]),
    (
        (torch.zeros(2, 2, 1), torch.tensor([[[1.0], [2.0]], [[0.0], [3.0]]]), torch.ones(1, 2, 1)),
        [[3.0], [3.0]],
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
    ((np.array([0.0, 0.0, 0.5]), 2), 0.25),
]

UNSEEN: dict[str, Draw] = {
    "patched_input": lambda rng: tuple(torch.tensor(rng.normal(size=(3, 2, 4)))),
    "first_order": lambda rng: tuple(
        torch.tensor(rng.normal(size=(n, 2, 3, 2))) for n in (3, 3, 4)
    ),
    "reader_input": lambda rng: (*rng.normal(size=(2, 4, 3)), rng.random(4)),
    "expected_recall": lambda rng: (rng.random(5) ** 3, rng.integers(2, 20)),
}
