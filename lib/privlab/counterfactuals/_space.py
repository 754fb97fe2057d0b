"""The feature space: DataFrames to and from plain numbers, and distances between rows.

Inside the package a row is a float vector with one entry per column: the value of a numeric
feature, or the position of a category among its levels. NaN is a missing value.
"""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from privlab.errors import InputError, unknown

Array = NDArray[Any]

COST_PER_CHANGE = 0.25


def as_list(values: Any) -> list[Any]:
    """One name or value may stand for a list of one, and None for an empty list."""
    return list(values) if types.is_list_like(values) else [] if values is None else [values]


def _limits(dtype: Any) -> tuple[float, float]:
    if not types.is_integer_dtype(dtype):
        return -np.inf, np.inf
    held = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
    return float(held.min), float(held.max)


def median_absolute_deviation(values: Array) -> float:
    """The unit in which a feature's changes are counted. Never zero."""
    median = np.median(values)
    deviations = np.abs(values - median)
    # When most values are equal the MAD is 0. The mean deviation still follows the feature's
    # scale, which a fixed stand-in such as 1 would not.
    return float(np.median(deviations) or deviations.mean() or abs(median) or 1.0)


def _decimals(values: Array, mad: float) -> int:
    """The decimal places that the data uses, up to a ten-thousandth of its spread."""
    most = max(0, 4 - int(np.floor(np.log10(mad))))
    fits = (
        places
        for places in range(most)
        if np.array_equal(values.round(places).astype(np.float32), values.astype(np.float32))
    )
    return next(fits, most)


def _is_numeric(column: pd.Series) -> bool:
    if types.is_integer_dtype(column):
        return bool((column.dropna().abs() < 2**53).all())  # beyond this, floats lose digits
    return types.is_float_dtype(column)


def _levels(column: pd.Series, order: Sequence[Any] | None) -> pd.Index:
    seen = pd.Index(column.dropna().drop_duplicates().astype(object), dtype=object)
    if order is not None:
        levels = pd.Index(list(order), dtype=object)
        if not levels.is_unique or len(seen.difference(levels, sort=False)):
            raise InputError(f"the order of {column.name!r} must list each of {list(seen)} once")
        return levels
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.dtype.categories.astype(object)
    return pd.Index(sorted(seen, key=str), dtype=object)


class Space:
    """What the training data says about each feature. Arrays have one entry per feature."""

    def __init__(
        self,
        train: pd.DataFrame,
        categorical: Sequence[Hashable] = (),
        ordered: Mapping[Any, Sequence[Any]] | None = None,
    ) -> None:
        if not isinstance(train, pd.DataFrame) or train.empty or not train.columns.is_unique:
            raise InputError("train_features must be a DataFrame with rows and distinct columns")
        ordered = ordered or {}
        self.names = list(train.columns)
        self.dtypes = list(train.dtypes)
        declared = {self.position(name) for name in [*as_list(categorical), *ordered]}
        columns = [train[name] for name in self.names]
        self.levels = {
            j: _levels(column, ordered.get(column.name))
            for j, column in enumerate(columns)
            if j in declared or not _is_numeric(column)
        }
        self.numeric = np.array([j not in self.levels for j in range(len(columns))])
        self.ordered = self.numeric | [
            c.name in ordered or types.is_bool_dtype(c) or getattr(c.dtype, "ordered", False)
            for c in columns
        ]
        self.single_precision = self.numeric & [str(t).lower() == "float32" for t in self.dtypes]
        self.limits = np.array(list(map(_limits, self.dtypes))).T  # (2, features)
        self.train = self.encode(train)
        self._measure()

    def _measure(self) -> None:
        finite = [column[np.isfinite(column)] for column in self.train.T]
        self.seen = [np.unique(values) for values in finite]
        finite = [values if len(values) else np.zeros(1) for values in finite]
        self.low = np.array([values.min() for values in finite])
        self.high = np.array([values.max() for values in finite])
        self.mad = np.array([median_absolute_deviation(values) for values in finite])
        # Steps per unit: 1 for integers and categories, 100 for two decimal places.
        self.resolution = 10.0 ** np.array(list(map(_decimals, finite, self.mad)))
        self._numeric_weight = self.numeric / (self.mad * max(self.numeric.sum(), 1))
        self._category_weight = ~self.numeric / max((~self.numeric).sum(), 1)

    def position(self, name: Hashable) -> int:
        if name not in self.names:
            raise unknown("feature", name, self.names)
        return self.names.index(name)

    def including(self, frame: pd.DataFrame) -> "Space":
        """A copy that can also represent the categories that only `frame` has."""
        wider = copy(self)
        wider.levels = {}
        for j, levels in self.levels.items():
            values = pd.Index(frame[self.names[j]].dropna().astype(object), dtype=object)
            wider.levels[j] = levels.append(values.difference(levels, sort=False)).astype(object)
        return wider

    def encode(self, frame: pd.DataFrame) -> Array:
        rows = np.empty((len(frame), len(self.names)))
        for j, name in enumerate(self.names):
            if j in self.levels:
                codes = self.levels[j].get_indexer(pd.Index(frame[name], dtype=object))
                rows[:, j] = np.where(codes < 0, np.nan, codes)
            else:
                rows[:, j] = frame[name].to_numpy(dtype=float, na_value=np.nan)
        return rows

    def decode(self, rows: Array) -> pd.DataFrame:
        """Rows as the model knows them: the training columns, in order, with their dtypes."""
        columns = {}
        for j, (name, dtype) in enumerate(zip(self.names, self.dtypes, strict=True)):
            values = rows[:, j]
            if j in self.levels:
                codes = np.nan_to_num(values, nan=-1).astype(np.intp)
                values = pd.array(self.levels[j], dtype=dtype).take(codes, allow_fill=True)
            columns[name] = pd.Series(values, dtype=dtype)
        return pd.DataFrame(columns)

    def snap(self, rows: Array) -> Array:
        """Round to values that the columns can hold."""
        rounded = np.rint(rows * self.resolution) / self.resolution + 0.0  # no negative zero
        if self.single_precision.any():
            return np.where(self.single_precision, rounded.astype(np.float32), rounded)
        return rounded

    def numeric_distance(self, a: Array, b: Array) -> Array:
        """d_cont: the mean change of the numeric features, in MADs. Filling a gap counts 1."""
        gap = np.abs(a - b)
        missing = np.isnan(gap)
        if missing.any():
            gap = np.where(missing, changed(a, b) * self.mad, gap)
        return gap @ self._numeric_weight

    def category_distance(self, a: Array, b: Array) -> Array:
        """d_cat: the share of the categorical features that differ."""
        return changed(a, b) @ self._category_weight

    def distance(self, a: Array, b: Array) -> Array:
        return self.numeric_distance(a, b) + self.category_distance(a, b)

    def cost(self, a: Array, b: Array) -> Array:
        """d_cont + d_cat + 0.25 for each changed feature. Broadcasts over leading axes."""
        per_change = self._category_weight + COST_PER_CHANGE
        # Rounding keeps equal costs equal, so that ties break the same way on every machine.
        return (self.numeric_distance(a, b) + changed(a, b) @ per_change).round(10)


def changed(a: Array, b: Array) -> Array:
    """Which entries differ. Two missing values are the same."""
    return (a != b) & ((a == a) | (b == b))


def row_keys(rows: Array) -> list[bytes]:
    """One hashable key per row."""
    whole_row = np.dtype((np.void, 8 * rows.shape[1]))
    joined: Array = np.ascontiguousarray(rows, dtype=float).view(whole_row)
    return joined.ravel().tolist()


def distinct(rows: Array) -> Array:
    """The rows without repeats, in order of first appearance."""
    return rows[list(dict(zip(row_keys(rows), range(len(rows)), strict=True)).values())]
