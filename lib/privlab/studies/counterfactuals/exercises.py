"""The exercises' worked cases, each with its answer, and how to draw unseen inputs for marking."""

import numpy as np
import torch
from torch import Tensor

from privlab.studies.counterfactuals.toy import Problem
from privlab.suite.attempts import Case, Draw


def _tensor(values: object) -> Tensor:
    return torch.tensor(values, dtype=torch.float64)


def _points(values: object) -> Tensor:
    """A loss must have a gradient with respect to these."""
    return _tensor(values).requires_grad_()


MAD: list[Case] = [
    ((np.array([1, 2, 3, 4, 5]),), 1),
    ((np.array([1, 2, 3, 4, 1000]),), 1),
    ((np.array([0, 10, 40, 100]),), 20),
]
_REFUSED = Problem((55, 12), (15, 8))
# Adam's first step is its learning rate, against the gradient's sign.
DESCENT: list[Case] = [
    ((_REFUSED, _tensor([[[0, 0]]]), 1), [[[0.05, 0.05]]]),
    ((_REFUSED, _tensor([[[3, 1], [1, 9]]]), 1), [[[2.95, 0.95], [0.95, 6]]]),
    ((_REFUSED, _tensor([[[0.5, 0.5], [2, 2]]]), 60), [[[1.5597, 0.4555], [0.1777, 0.09083]]]),
]
DIVERSITY: list[Case] = [
    ((_points([[[0, 0], [1, 0]], [[0, 0], [1, 2]]]),), [0.7502, 0.9377]),
    ((_tensor([[[0], [1], [2]]]),), [0.5558]),
    ((_tensor([[[0, 0], [0, 0]]]),), [0.0002]),
]
_PAIR = _points([[[0, 1], [0, 2]]])
DICE_LOSS: list[Case] = [
    ((_tensor([[-1, 3]]), _PAIR, 0.0, 0.0), [1]),
    ((_tensor([[1, 1]]), _points([[[0, -1], [0, -2]]]), 2.0, 0.0), [1.5]),
    ((_tensor([[0, 2]]), _PAIR, 1.0, 1.0), [0.5]),
    ((_tensor([[0], [2]]), _tensor([[[1, 1]], [[0, 4]]]), 0.5, 1.0), [1.5, 1]),
]
CHEAPEST_CHANGE: list[Case] = [
    ((np.ones(2), np.array([2, 1]), -4, np.array([1, 1])), [1.5, 1]),
    ((np.ones(2), np.array([2, 1]), -4, np.array([1, 5])), [1, 2]),
    ((np.zeros(2), np.array([1, -4]), -2, np.array([1, 1])), [0, -0.5]),
]

UNSEEN: dict[str, Draw] = {
    "median_absolute_deviation": lambda rng: (rng.integers(0, 10, rng.integers(5, 9)) ** 2,),
    "wachter_descent": lambda rng: (
        Problem((rng.uniform(40, 70), rng.uniform(5, 15)), (15, 8)),
        _tensor(rng.uniform(-0.5, 2, (1, 3, 2))),
        25,
    ),
    "dpp_diversity": lambda rng: (_points(rng.random((2, 4, 3))),),
    "dice_loss": lambda rng: (
        _tensor(rng.normal(0.5, 1, (2, k := rng.integers(1, 5)))),
        _points(rng.normal(size=(2, k, 3))),
        *rng.uniform(0.3, 2, 2).tolist(),
    ),
    # The applicant is refused: the bias is more than the features can make up.
    "cheapest_change": lambda rng: (
        rng.random(4),
        rng.uniform(-1, 1, 4),
        -rng.uniform(4, 6),
        rng.uniform(0.2, 3, 4),
    ),
}
