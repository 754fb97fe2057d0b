"""The feature space: DataFrames to and from plain numbers, and distances between rows.

Inside the package a row is a float vector with one entry per feature: the value of a number, the
place of a date on its scale, or the position of a category among its levels. NaN is a missing
value. A feature is a column, except that a one-hot group is one category.
"""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from privlab.counterfactuals.dates_and_decimals import DAY, Array, Scale, calendar_days, scale_of
from privlab.counterfactuals.special_codes import Gaps, find_codes
from privlab.counterfactuals.steps import common_step, places_that_matter
from privlab.errors import InputError, unknown


def as_list(values: Any) -> list[Any]:
    """One name or value may stand for a list of one, and None for an empty list."""
    return list(values) if types.is_list_like(values) else [] if values is None else [values]


def in_order(what: str, values: Any) -> list[Any]:
    """A set has no order, and a dict or a string would give its keys or letters."""
    unordered = isinstance(values, Mapping | set | frozenset)
    if unordered or not types.is_list_like(values):
        raise InputError(f"{what} must be a list, not {values!r}")
    return list(values)


def by_feature(option: str, given: Any) -> dict[Any, Any]:
    if given is not None and not hasattr(given, "items"):
        raise InputError(f"{option} must be a dict from feature names, not {given!r}")
    return {} if given is None else dict(given.items())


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


def _typed(values: Any, dtype: Any) -> pd.Series:
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":  # the commonest, and much the quickest
        return pd.Series(values, dtype=dtype)
    return pd.Series(values, dtype=object if dtype == np.dtype(object) else None).astype(dtype)


def _is_numeric(column: pd.Series) -> bool:
    if types.is_integer_dtype(column):
        return bool((column.dropna().abs() < 2**53).all())  # beyond this, floats lose digits
    return types.is_float_dtype(column)


def _levels(column: pd.Series, order: Sequence[Any] | None) -> pd.Index:
    seen = pd.Index(column.dropna().drop_duplicates().astype(object), dtype=object)
    if order is not None:
        levels = pd.Index(in_order(f"the order of {column.name!r}", order), dtype=object)
        if not levels.is_unique or len(seen.difference(levels, sort=False)):
            raise InputError(f"the order of {column.name!r} must list each of {list(seen)} once")
        return levels
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.dtype.categories.astype(object)
    return pd.Index(sorted(seen, key=str), dtype=object)


class Space:
    """What the training data says about each feature. Arrays have one entry per feature.

    A one-hot group goes by its first column's name. Its levels are the patterns of its columns.
    Unless `scaled`, the numeric features are just the columns of numbers, as they are written.
    """

    def __init__(
        self,
        train: pd.DataFrame,
        categorical: Sequence[Hashable] = (),
        ordered: Mapping[Any, Sequence[Any]] | None = None,
        groups: Sequence[Sequence[Hashable]] = (),
        codes: Mapping[Any, Any] | None = None,
        steps: Mapping[Any, float] | None = None,
        scaled: bool = True,
    ) -> None:
        ordered = by_feature("ordered", ordered)
        self.columns = dict(train.dtypes.items())
        self._leader = {name: group[0] for group in groups for name in group}
        self.names = [name for name in self.columns if self._leader.get(name, name) == name]
        self.groups = {self.position(group[0]): list(group) for group in groups}
        declared = {self.position(name) for name in [*as_list(categorical), *ordered]}
        columns = [self._feature(train, j) for j in range(len(self.names))]
        self.dtypes = [column.dtype for column in columns]
        scales = {j: scale_of(c) for j, c in enumerate(columns) if scaled and j not in declared}
        self.scales: dict[int, Scale] = {j: scale for j, scale in scales.items() if scale}
        self.levels = {
            j: _levels(column, ordered.get(column.name))
            for j, column in enumerate(columns)
            if j in declared or not (_is_numeric(column) or j in self.scales)
        }
        self.numeric = np.array([j not in self.levels for j in range(len(columns))])
        self.ordered = self.numeric | [
            c.name in ordered or types.is_bool_dtype(c) or getattr(c.dtype, "ordered", False)
            for c in columns
        ]
        plain = self.numeric & [j not in self.scales for j in range(len(columns))]
        self.single_precision = plain & [str(t).lower() == "float32" for t in self.dtypes]
        limits = np.array(list(map(_limits, self.dtypes))).T
        self.limits = np.where(plain, limits, [[-np.inf], [np.inf]])  # (2, features)
        self.known = {j: self._by_number(j, columns[j]) for j in self.scales}
        self.train = self.encode(train)
        declared_codes = {
            self.position(name): [self.number(self.position(name), v) for v in as_list(values)]
            for name, values in by_feature("codes", codes).items()
        }
        self._measure(declared_codes)
        for name, step in by_feature("steps", steps).items():
            self._set_step(self.position(name), step)

    def _feature(self, frame: pd.DataFrame, j: int) -> pd.Series:
        if j not in self.groups:
            return frame[self.names[j]]
        patterns = frame[self.groups[j]].to_numpy(dtype=float, na_value=np.nan)
        return pd.Series(row_keys(patterns), dtype=object)

    def _by_number(self, j: int, column: pd.Series) -> pd.Series:
        """The column's values by their numbers, which may be too coarse to give them back."""
        values = column.dropna().drop_duplicates()
        known = values.set_axis(self.scales[j].numbers(values) if len(values) else np.empty(0))
        return known[~known.index.duplicated()]

    def _measure(self, codes: dict[int, list[float]]) -> None:
        finite = [column[np.isfinite(column)] for column in self.train.T]
        self.seen = [np.unique(values) for values in finite]
        finite = [values if len(values) else np.zeros(1) for values in finite]
        self.low = np.array([values.min() for values in finite])
        self.high = np.array([values.max() for values in finite])
        self.mad = np.array([median_absolute_deviation(values) for values in finite])
        # A new value is `origin` plus whole steps, and has so many decimal places.
        self.places = np.array(list(map(places_that_matter, finite, self.mad)))
        self.step, self.origin = 10.0**-self.places, np.zeros(len(finite))
        self.gaps: dict[int, Gaps] = {}
        self._codes: dict[int, Array] = {}
        self.listed: dict[int, Array] = {}  # numeric features that keep to certain values
        for j in np.flatnonzero(self.numeric).tolist():
            self._set_codes_apart(j, finite[j], codes.get(j))
        self.numeric_weight = self.numeric / (self.mad * max(self.numeric.sum(), 1))
        self.category_weight = ~self.numeric / max((~self.numeric).sum(), 1)

    def _set_step(self, j: int, step: Any) -> None:
        name = self.names[j]
        if not self.is_amount(j):
            raise InputError(f"steps names {name!r}, which does not hold plain numbers")
        size = float(step) if isinstance(step, Real | Decimal) else 0
        if not 0 < size < np.inf or (self.dtypes[j].kind in "iu" and size % 1):
            raise InputError(f"steps[{name!r}] must be above 0, and fit the column, not {step!r}")
        self.step[j], self.origin[j] = size, 0
        self.places[j] = max(0, -int(Decimal(repr(size)).normalize().as_tuple().exponent))

    def _set_codes_apart(self, j: int, values: Array, declared: list[float] | None) -> None:
        """Find the values that feature `j` can have, and measure it without its codes' size."""
        scale, seen = self.scales.get(j), self.seen[j]
        if declared is not None:
            codes = np.array(declared, np.float32 if self.single_precision[j] else float)
        elif scale is None:
            codes = find_codes(values, written=True)
        else:
            codes = scale.codes(seen)
            codes = np.union1d(codes, find_codes(values[~np.isin(values, codes)], scale.as_written))
        ordinary = values[~np.isin(values, codes)]
        if len(codes) and len(ordinary):
            spread = median_absolute_deviation(ordinary)
            places = places_that_matter(ordinary, spread)
            if gaps := Gaps.around(codes, seen, 10.0**-places, max(spread, 10.0**-places)):
                self.gaps[j], self.places[j], self.step[j] = gaps, places, 10.0**-places
                self.mad[j], self._codes[j] = median_absolute_deviation(gaps.close(values)), codes
        if self.is_amount(j):
            amounts = ordinary if j in self.gaps else values
            self.step[j], self.origin[j] = common_step(amounts, int(self.places[j]))
        if scale is not None and scale.only_seen:
            self.listed[j] = seen
        elif scale is not None and scale.unit == DAY and scale.is_calendar:
            days = calendar_days(np.unique(ordinary))
            if days is not None:
                self.listed[j] = np.union1d(days, codes)

    def position(self, name: Hashable) -> int:
        if name not in list(self.columns):
            raise unknown("feature", name, self.columns)
        return self.names.index(self._leader.get(name, name))

    def require_order(self, name: Hashable, what: str) -> int:
        j = self.position(name)
        if not self.ordered[j]:
            raise InputError(
                f"{what} needs an order, and {name!r} has none: "
                f"pass ordered={{{name!r}: [...]}} to Explainer, or use allowed="
            )
        return j

    def is_amount(self, j: int) -> bool:
        """Whether the feature is a number as written, and no date or time."""
        return bool(self.numeric[j]) and (j not in self.scales or self.scales[j].as_written)

    def are_comparable(self, i: int, j: int) -> bool:
        """Two amounts, or two features that count the same unit of time."""
        units = [self.scales[n].unit if n in self.scales else None for n in (i, j)]
        return (self.is_amount(i) and self.is_amount(j)) or (units[0] or 0) == units[1]

    def without_codes(self, rows: Array) -> Array:
        """(..., features), with NaN for each special code."""
        rows = rows.copy() if self._codes else rows
        for j, codes in self._codes.items():
            rows[..., j] = np.where(np.isin(rows[..., j], codes), np.nan, rows[..., j])
        return rows

    def number(self, j: int, value: Any) -> float:
        """How a row holds this value of feature `j`."""
        name = self.names[j]
        if j in self.levels:
            levels = list(self.levels[j])
            if value not in levels:
                raise unknown(f"level of {name!r}:", value, levels)
            return levels.index(value)
        number = np.nan
        with suppress(TypeError, ValueError, OverflowError):
            if j in self.scales and not pd.isna(value):
                number = self.scales[j].numbers(pd.Series([value], dtype=object))[0]
            elif isinstance(value, Real | Decimal):
                number = float(value)
        if np.isnan(number):
            kind = f"has values like {self.known[j].iloc[0]}" if j in self.scales else "is numeric"
            raise InputError(f"{name!r} {kind}, but is given {value!r}")
        return number

    def including(self, frame: pd.DataFrame) -> "Space":
        """A copy that can also represent the categories and dates that only `frame` has."""
        wider = copy(self)
        wider.levels, wider.known = {}, {}
        for j, levels in self.levels.items():
            values = pd.Index(self._feature(frame, j).dropna().astype(object), dtype=object)
            wider.levels[j] = levels.append(values.difference(levels, sort=False)).astype(object)
        for j, known in self.known.items():
            both = pd.concat([self._by_number(j, self._feature(frame, j)), known])
            wider.known[j] = both[~both.index.duplicated()]
        return wider

    def numbers(self, j: int, column: pd.Series) -> Array:
        """How rows hold these values of feature `j`. NaN for a level that is unknown."""
        if j in self.levels:
            codes = self.levels[j].get_indexer(pd.Index(column, dtype=object))
            return np.where(codes < 0, np.nan, codes)
        if j not in self.scales:
            return column.to_numpy(dtype=float, na_value=np.nan)
        numbers, present = np.full(len(column), np.nan), column.notna().to_numpy()
        if present.any():
            numbers[present] = self.scales[j].numbers(column[present])
        return numbers

    def encode(self, frame: pd.DataFrame) -> Array:
        features = range(len(self.names))
        return np.column_stack([self.numbers(j, self._feature(frame, j)) for j in features])

    def decode(self, rows: Array) -> pd.DataFrame:
        """Rows as the model knows them: the training columns, in order, with their dtypes."""
        columns: dict[Hashable, Any] = {}
        for j, (name, dtype) in enumerate(zip(self.names, self.dtypes, strict=True)):
            values = rows[:, j]
            if j in self.levels:
                codes = np.nan_to_num(values, nan=-1).astype(np.intp)
                if j in self.groups:
                    columns |= dict(zip(self.groups[j], self.patterns(j)[codes].T, strict=True))
                    continue
                values = pd.array(self.levels[j], dtype=dtype).take(codes, allow_fill=True)
            elif j in self.scales:
                values = self._from_scale(j, values)
            columns[name] = values
        typed = {name: _typed(columns[name], dtype) for name, dtype in self.columns.items()}
        return pd.DataFrame(typed)

    def patterns(self, j: int) -> Array:
        """(levels, columns): what each level of a one-hot group puts in the group's columns."""
        return np.frombuffer(b"".join(self.levels[j])).reshape(len(self.levels[j]), -1)

    def _from_scale(self, j: int, numbers: Array) -> Any:
        known = self.known[j]
        new = np.setdiff1d(numbers[~np.isnan(numbers)], known.index)
        if len(new):
            made = _typed(self.scales[j].values(new), self.dtypes[j])
            known = pd.concat([known, made.set_axis(new)])
        return known.array.take(known.index.get_indexer(pd.Index(numbers)), allow_fill=True)

    def placed(self, row: Array) -> Array:
        """Which of the row's values are neither missing nor a level that training lacks."""
        return np.where(self.numeric, np.isfinite(row), row <= self.high)

    def snap(self, rows: Array, features: Any = slice(None)) -> Array:
        """Round to values that the columns can have. The last axis runs over `features`."""
        origin, step, scale = (
            self.origin[features],
            self.step[features],
            10.0 ** self.places[features],
        )
        stepped = origin + np.rint((rows - origin) / step) * step
        rounded = np.rint(stepped * scale) / scale + 0.0  # no negative zero
        if self.single_precision.any():
            return np.where(self.single_precision[features], rounded.astype(np.float32), rounded)
        return rounded

    def numeric_distance(self, a: Array, b: Array) -> Array:
        """d_cont: the mean change of the numeric features, in MADs. Filling a gap counts 1."""
        gap = np.abs(a - b)
        missing = np.isnan(gap)
        if missing.any():
            gap = np.where(missing, changed(a, b) * self.mad, gap)
        return gap @ self.numeric_weight

    def category_distance(self, a: Array, b: Array) -> Array:
        """d_cat: the share of the categorical features that differ."""
        return changed(a, b) @ self.category_weight

    def distance(self, a: Array, b: Array) -> Array:
        return self.numeric_distance(a, b) + self.category_distance(a, b)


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
