"""The exercises' worked cases, each with its answer, and how to draw unseen inputs for marking."""

import numpy as np
import torch

from privlab.suite.attempts import Case, Draw

_ROWS = torch.tensor([[0.3, 0.4], [3.0, -4.0]])
PRIVATE_GRADIENT: list[Case] = [
    ((_ROWS, torch.zeros(2), 1.0, 0.0, 1.0), [0.9, -0.4]),
    ((_ROWS, torch.zeros(2), 2.5, 0.0, 4.0), [0.45, -0.4]),
    ((torch.zeros(1, 2), torch.tensor([1.0, -2.0]), 2.0, 1.5, 3.0), [1.0, -2.0]),
]
BRADLEY_TERRY: list[Case] = [
    ((torch.tensor([0.0, 5.0]), torch.tensor([0.0, 5.0])), [0.6931, 0.6931]),
    ((torch.tensor([2.0, 0.0]), torch.tensor([0.0, 2.0])), [0.1269, 2.1269]),
    ((torch.tensor([-200.0]), torch.tensor([0.0])), [200.0]),
]
CLIPPED_LOSS: list[Case] = [
    ((torch.tensor([1.0]), torch.tensor([2.0])), [-2.0]),
    ((torch.tensor([1.5, 1.5]), torch.tensor([1.0, -1.0])), [-1.2, 1.5]),
    ((torch.tensor([0.5, 0.5]), torch.tensor([1.0, -1.0])), [-0.5, 0.8]),
]
RECORD_SUM: list[Case] = [
    ((np.array([[3.0, 4.0], [0.3, 0.0]]), np.array([0, 1]), 1.0), [0.9, 0.8]),
    ((np.array([[3.0, 0.0], [0.0, 4.0]]), np.array([0, 0]), 1.0), [0.6, 0.8]),
    ((np.array([[5.0, 0.0], [0.0, 6.0], [-5.0, 0.0]]), np.array([7, 2, 7]), 2.0), [0.0, 2.0]),
]
BASELINES: list[Case] = [
    ((np.array([[1.0, 3.0]]),), [[-2.0, 2.0]]),
    ((np.array([[0.0, 3.0, 6.0], [100.0, 100.0, 100.0]]),), [[-4.5, 0.0, 4.5], [0.0, 0.0, 0.0]]),
    ((np.array([[0.0, 0.0, 3.0, 9.0]]),), [[-4.0, -4.0, 0.0, 8.0]]),
]
MAX_TPR: list[Case] = [
    ((0.0, 0.0, 0.1), 0.1),
    ((np.log(2), 0.01, 0.1), 0.21),
    ((np.log(2), 0.0, 0.5), 0.75),
    ((7.0, 1e-5, 0.01), 0.9991),
]

UNSEEN: dict[str, Draw] = {
    "private_gradient": lambda rng: (
        torch.tensor(rng.normal(size=(5, 3)) * [[0.1], [0.3], [1], [3], [9]]),
        torch.tensor(rng.normal(size=3)),
        *rng.uniform(1.2, 3, 3).tolist(),
    ),
    "bradley_terry": lambda rng: tuple(torch.tensor(rng.normal(size=(2, 6)))),
    "clipped_loss": lambda rng: (
        torch.tensor(rng.uniform(0.4, 1.6, 8)),
        torch.tensor(rng.normal(size=8)),
    ),
    "record_sum": lambda rng: (
        rng.normal(size=(6, 3)),
        rng.choice([2, 5, 9, 11], 6),
        rng.uniform(1, 3),
    ),
    "leave_one_out": lambda rng: (rng.normal(size=(3, 4)),),
    "max_tpr": lambda rng: (rng.uniform(0, 3), rng.uniform(0, 0.05), rng.uniform(0, 0.5)),
}
