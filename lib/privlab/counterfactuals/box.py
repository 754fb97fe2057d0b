"""The rows that one query may move to, and ways to draw, round and list them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from privlab.counterfactuals.feature_space import Array, Space, changed
from privlab.counterfactuals.orderings import Orderings
from privlab.counterfactuals.special_codes import Gaps


@dataclass(frozen=True)
class Box:
    """The feasible set: the rows that one query may move to. Arrays have an entry per feature."""

    space: Space
    query: Array
    start: Array  # the query, after the changes that the constraints force on it
    low: Array
    high: Array
    choices: dict[int, Array]  # features that may take only some values between low and high
    gaps: dict[int, Gaps]  # and those that have special codes
    movable: Array
    forced: Array  # the query's own value is not permitted
    max_changes: int
    orderings: Orderings | None = None
    may_be_missing: Array | bool = False  # as a ratio may, where its denominator is 0

    def of_actions(self, derived: list[int], caused: list[int]) -> "Box":
        """What can be done directly. Its `derived` features keep the query's values."""
        own = ~np.isin(np.arange(len(self.query)), derived)
        start, movable = np.where(own, self.start, self.query), self.movable & own
        orderings = self.orderings and self.orderings.without([*derived, *caused])
        return replace(
            self, start=start, movable=movable, forced=self.forced & own, orderings=orderings
        )

    def project(self, rows: Array) -> Array:
        """Round and clip every changed value into the box."""
        inside = np.clip(self.space.snap(rows), self.low, self.high)
        for j, gaps in self.gaps.items():  # before rounding, since a code may have more decimals
            exact = gaps.leave(np.clip(rows[:, j], self.low[j], self.high[j]))
            at_end = np.isin(exact, [gaps.starts, gaps.ends])
            inside[:, j] = np.where(at_end, exact, gaps.leave(inside[:, j]))
        for j, values in self.choices.items():
            inside[:, j] = values[np.searchsorted((values[1:] + values[:-1]) / 2, inside[:, j])]
        return np.where(self.movable & (rows != self.start) & ~np.isnan(rows), inside, self.start)

    def limit_changes(self, rows: Array, priority: Array) -> Array:
        """Undo the changes of lowest priority until at most `max_changes` are left."""
        if self.max_changes >= len(self.query):
            return rows
        priority = np.where(self.forced, np.inf, np.where(changed(rows, self.query), priority, -1))
        rank = np.argsort(np.argsort(-priority, axis=1, kind="stable"), axis=1)
        return np.where(rank < self.max_changes, rows, self.start)

    def contains(self, rows: Array) -> Array:
        moved = changed(rows, self.query)
        inside = self.movable & (rows >= self.low) & (rows <= self.high)
        for j, values in self.choices.items():
            inside[:, j] &= np.isin(rows[:, j], values)
        for j, gaps in self.gaps.items():
            inside[:, j] &= ~gaps.hold(rows[:, j])
        if self.may_be_missing is not False:
            inside |= self.may_be_missing & np.isnan(rows)
        permitted = np.where(moved, inside, ~self.forced).all(axis=1)
        if self.orderings:
            permitted &= self.orderings.hold(rows)
        return permitted & (self.columns_changed(rows) <= self.max_changes)

    def columns_changed(self, rows: Array) -> Array:
        """Another level of a one-hot group usually changes two of the user's columns."""
        counts = changed(rows, self.query).astype(int)
        for j in self.space.groups:
            patterns = self.space.patterns(j)
            by_level = changed(patterns, patterns[int(self.query[j])]).sum(axis=1)
            counts[:, j] = by_level[rows[:, j].astype(int)]
        return counts.sum(axis=1)

    def close(self, rows: Array) -> Array:
        """(..., features) with the special codes drawn in beside the ordinary values."""
        rows = rows.copy()
        for j, gaps in self.gaps.items():
            rows[..., j] = gaps.close(rows[..., j])
        return rows

    def reopen(self, rows: Array) -> Array:
        rows = rows.copy()
        for j, gaps in self.gaps.items():
            rows[..., j] = gaps.reopen(rows[..., j])
        return rows

    def uniform(self, count: int, rng: np.random.Generator) -> Array:
        """Rows drawn evenly from the box, before rounding."""
        half_step = self.space.step / 2  # so that the end values get their full share
        low, high = self.close(self.low), self.close(self.high)
        width = high - low + 2 * half_step
        rows = self.reopen(low - half_step + width * rng.random((count, len(width))))
        for j, values in self.choices.items():
            rows[:, j] = rng.choice(values, count)
        return rows

    def size(self) -> int:
        """About how many rows the box holds, ignoring `max_changes`."""
        return math.prod(map(self.count, np.flatnonzero(self.movable).tolist()))

    def count(self, j: int, low: float = -np.inf, high: float = np.inf) -> int:
        """About how many values feature `j` may take, from `low` to `high`."""
        first, last = self.runs(j).T
        lengths = np.minimum(last, high) - np.maximum(first, low)
        return int((np.rint(lengths[lengths >= 0] / self.space.step[j]) + 1).sum())

    def every_row(self) -> Array:
        axes = [np.array([value]) for value in self.start]
        for j in np.flatnonzero(self.movable).tolist():
            axes[j] = np.union1d(axes[j], self.values(j))
        rows = np.empty((1, 0))
        for axis in axes:
            rows = np.column_stack([rows.repeat(len(axis), axis=0), np.tile(axis, len(rows))])
        return self.project(rows)

    def runs(self, j: int) -> Array:
        """(runs, 2): the first and last of each unbroken run of steps that feature `j` may take."""
        if j in self.choices:
            return self.choices[j].repeat(2).reshape(-1, 2)
        low, high = self.low[j], self.high[j]
        if not (gaps := self.gaps.get(j)):
            return np.array([[low, high]])
        within = (gaps.starts >= low) & (gaps.ends <= high)
        return np.column_stack([[low, *gaps.ends[within]], [*gaps.starts[within], high]])

    def values(self, j: int, low: float = -np.inf, high: float = np.inf) -> Array:
        """Those that feature `j` may take, from `low` to `high`."""
        if j in self.choices:
            values = self.choices[j]
        else:
            step, parts = self.space.step[j], []
            for first, last in self.runs(j).tolist():
                inner = np.arange(max(first, low), min(last, high) + step, step)
                inner = self.space.snap(inner, j)
                parts += [[first, last], inner[(inner > first) & (inner < last)]]
            values = np.unique(np.concatenate(parts))
        return values[(values >= low) & (values <= high)]
