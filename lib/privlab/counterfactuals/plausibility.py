"""How much a row is like the people in the training data."""

import numpy as np
from scipy.spatial.distance import cdist

from privlab.counterfactuals.feature_space import Array, Space

NEIGHBOURS = 5


def _isolation(space: Space, rows: Array, real: Array, skip: int) -> Array:
    """The mean distance, d_cont + d_cat, to the nearest real rows."""
    distances = np.zeros((len(rows), len(real)))
    if space.numeric.any():
        middle = (space.low + space.high) / 2
        a, b = (np.where(np.isfinite(it), it, middle) * space.numeric_weight for it in (rows, real))
        distances += cdist(a[:, space.numeric], b[:, space.numeric], "cityblock")
    if not space.numeric.all():
        a, b = (np.nan_to_num(it[:, ~space.numeric], nan=-1) for it in (rows, real))
        distances += cdist(a, b, "hamming")
    count = min(NEIGHBOURS + skip, len(real))
    nearest = np.sort(np.partition(distances, count - 1, axis=1)[:, :count], axis=1)
    return nearest[:, skip:].sum(axis=1).round(10)


def plausibility(space: Space, rows: Array, real: Array) -> Array:
    """The share of the `real` rows that are at least as far from their neighbours as each row is.

    Real people average about 0.5, and 0 is stranger than any of them.
    """
    usual = np.sort(_isolation(space, real, real, skip=1))  # a row is no neighbour of its own
    parts = [_isolation(space, rows[i : i + 5000], real, 0) for i in range(0, len(rows), 5000)]
    return 1 - np.searchsorted(usual, np.concatenate([np.empty(0), *parts])) / len(usual)
