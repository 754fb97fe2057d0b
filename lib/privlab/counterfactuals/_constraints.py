"""The user's constraints, and the box of permitted rows that they leave to one query."""

import inspect
import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from privlab.counterfactuals._space import Array, Space, as_list, changed
from privlab.errors import InputError, unknown

DIRECTIONS = {"increase": 1, "decrease": -1}


class NoRoom(Exception):
    """The constraints leave this query no row at all."""


@dataclass(frozen=True)
class Box:
    """The rows that one query may move to. Arrays have one entry per feature."""

    space: Space
    query: Array
    start: Array  # the query, after the changes that the constraints force on it
    low: Array
    high: Array
    choices: dict[int, Array]  # features that may take only some values between low and high
    movable: Array
    forced: Array  # the query's own value is not permitted
    max_changes: int

    def project(self, rows: Array) -> Array:
        """Round and clip every changed value into the box."""
        inside = np.clip(self.space.snap(rows), self.low, self.high)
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
        permitted = np.where(moved, inside, ~self.forced).all(axis=1)
        return permitted & (moved.sum(axis=1) <= self.max_changes)

    def uniform(self, count: int, rng: np.random.Generator) -> Array:
        """Rows drawn evenly from the box, before rounding."""
        half_step = 0.5 / self.space.resolution  # so that the end values get their full share
        width = self.high - self.low + 2 * half_step
        rows = self.low - half_step + width * rng.random((count, len(width)))
        for j, values in self.choices.items():
            rows[:, j] = rng.choice(values, count)
        return rows

    def size(self) -> int:
        """About how many rows the box holds, ignoring `max_changes`."""
        counts = np.rint((self.high - self.low) * self.space.resolution) + 1
        return math.prod(
            len(self.choices[j]) if j in self.choices else int(counts[j])
            for j in np.flatnonzero(self.movable).tolist()
        )

    def every_row(self) -> Array:
        axes = [np.array([value]) for value in self.start]
        for j in np.flatnonzero(self.movable).tolist():
            step = 1 / self.space.resolution[j]
            grid = self.choices.get(j, np.arange(self.low[j], self.high[j] + step / 2, step))
            axes[j] = np.union1d(axes[j], grid)
        rows = np.empty((1, 0))
        for axis in axes:
            rows = np.column_stack([rows.repeat(len(axis), axis=0), np.tile(axis, len(rows))])
        return self.project(rows)


def _by_feature(option: str, given: Any) -> Iterable[tuple[Any, Any]]:
    if given is not None and not hasattr(given, "items"):
        raise InputError(f"{option} must be a dict from feature names, not {given!r}")
    return () if given is None else given.items()


class Constraints:
    """Checks the constraints once, in the user's terms, and then builds each query's box."""

    def __init__(
        self,
        space: Space,
        frozen: Iterable[Hashable] = (),
        ranges: Mapping[Any, tuple[Any, Any]] | None = None,
        allowed: Mapping[Any, Iterable[Any]] | None = None,
        direction: Mapping[Any, str] | None = None,
        max_delta: Mapping[Any, float] | None = None,
        max_changes: int | None = None,
        predicate: Callable[..., Any] | None = None,
    ) -> None:
        self.space = space
        width = len(space.names)
        self.frozen = np.isin(np.arange(width), [space.position(n) for n in as_list(frozen)])
        self.low, self.high = np.full(width, -np.inf), np.full(width, np.inf)
        for name, bounds in _by_feature("ranges", ranges):
            self._set_range(self._ordered_position(name, "a range"), bounds)
        self.allowed = {}
        for name, values in _by_feature("allowed", allowed):
            j = space.position(name)
            self.allowed[j] = np.unique([self._code(j, value) for value in as_list(values)])
            if not len(self.allowed[j]):
                raise InputError(f"allowed[{name!r}] is empty")
        self.direction = np.zeros(width)
        for name, way in _by_feature("direction", direction):
            if way not in DIRECTIONS:
                raise unknown("direction", way, DIRECTIONS)
            self.direction[self._ordered_position(name, "a direction")] = DIRECTIONS[way]
        self.max_delta = np.full(width, np.inf)
        for name, delta in _by_feature("max_delta", max_delta):
            if not isinstance(delta, Real) or not float(delta) >= 0:
                raise InputError(f"max_delta[{name!r}] must be a number, 0 or more, not {delta!r}")
            self.max_delta[self._ordered_position(name, "max_delta")] = delta
        self.max_changes = width if max_changes is None else max_changes
        self.predicate = None if predicate is None else _taking_query(predicate)

    def _ordered_position(self, name: Hashable, what: str) -> int:
        j = self.space.position(name)
        if not self.space.ordered[j]:
            raise InputError(
                f"{what} needs an order, and {name!r} has none: "
                f"pass ordered={{{name!r}: [...]}} to Explainer, or use allowed="
            )
        return j

    def _code(self, j: int, value: Any) -> float:
        name = self.space.names[j]
        if j in self.space.levels:
            levels = list(self.space.levels[j])
            if value not in levels:
                raise unknown(f"level of {name!r}:", value, levels)
            return levels.index(value)
        if not isinstance(value, Real) or math.isnan(value):
            raise InputError(f"{name!r} is numeric, but a constraint gives it {value!r}")
        return float(value)

    def _set_range(self, j: int, bounds: Any) -> None:
        name = self.space.names[j]
        if len(as_list(bounds)) != 2:
            raise InputError(f"ranges[{name!r}] must be (low, high), not {bounds!r}")
        low, high = bounds
        self.low[j] = -np.inf if low is None else self._code(j, low)
        self.high[j] = np.inf if high is None else self._code(j, high)
        if self.low[j] > self.high[j]:
            raise InputError(f"ranges[{name!r}] runs backwards: {bounds!r}")

    def box(self, query: Array) -> Box:
        space = self.space
        limited = np.isfinite(self.low) | np.isfinite(self.high)
        # A float32 column holds 0.3 as slightly more, which must still count as "at most 0.3".
        ends = np.array([self.low, self.high])
        ends = np.where(space.single_precision, ends.astype(np.float32), ends)
        forced = limited & ~((query >= ends[0]) & (query <= ends[1]))
        for j, values in self.allowed.items():
            forced[j] |= query[j] not in _storable(space, j, values)

        low, high = self._bounds(query)
        relative = (self.direction != 0) | np.isfinite(self.max_delta)
        # A missing value or an unseen level has no place in the order, so nothing is "above" it.
        placed = np.where(space.numeric, np.isfinite(query), query <= space.high)
        movable = ~self.frozen & (low <= high) & (placed | ~relative)
        choices = {}
        for j, values in self._listed_values().items():
            values = values[(values >= low[j]) & (values <= high[j])]
            movable[j] &= len(values) > 0
            if movable[j]:
                choices[j], low[j], high[j] = values, values[0], values[-1]

        if (forced & ~movable).any():
            name = space.names[np.argmax(forced & ~movable)]
            raise NoRoom(f"no value of {name!r} meets all of its constraints")
        if forced.sum() > self.max_changes:
            raise NoRoom(f"the constraints force {forced.sum()} changes, more than max_changes")
        start = np.where(forced, np.clip(np.where(np.isnan(query), low, query), low, high), query)
        for j, values in choices.items():
            if forced[j]:
                start[j] = values[np.abs(values - start[j]).argmin()]
        return Box(space, query, start, low, high, choices, movable, forced, self.max_changes)

    def _listed_values(self) -> dict[int, Array]:
        """`allowed`, and categories with a declared level that the model never saw."""
        space = self.space
        gaps = {
            j: space.seen[j]
            for j in space.levels
            if len(space.seen[j]) != space.high[j] - space.low[j] + 1
        }
        return gaps | {j: _storable(space, j, values) for j, values in self.allowed.items()}

    def _bounds(self, query: Array) -> tuple[Array, Array]:
        """The user's range where there is one, else the training range; then the relative rules."""
        space = self.space
        own = np.where(space.numeric & np.isfinite(query), query, np.nan)
        usual_low, usual_high = np.fmin(space.low, own), np.fmax(space.high, own)
        for j, values in self.allowed.items():
            usual_low[j], usual_high[j] = values[0], values[-1]
        step = 1 / space.resolution
        # An open end stops at the data's edge or, if the range lies beyond that, one span further.
        span = np.maximum(usual_high - usual_low, step)
        usual_low = np.where(self.high < usual_low, self.high - span, usual_low)
        usual_high = np.where(self.low > usual_high, self.low + span, usual_high)
        low = np.maximum(np.where(np.isinf(self.low), usual_low, self.low), space.limits[0])
        high = np.minimum(np.where(np.isinf(self.high), usual_high, self.high), space.limits[1])
        low = np.fmax(low, query - np.where(self.direction > 0, 0, self.max_delta))
        high = np.fmin(high, query + np.where(self.direction < 0, 0, self.max_delta))
        # Rounding must move a bound inwards, or a rounded row could leave the range.
        snapped_low, snapped_high = space.snap(low), space.snap(high)
        inner_low = np.where(snapped_low < low, space.snap(low + step), snapped_low)
        inner_high = np.where(snapped_high > high, space.snap(high - step), snapped_high)
        listed = np.isin(np.arange(len(query)), list(self.allowed))
        return np.where(listed, low, inner_low), np.where(listed, high, inner_high)


def _storable(space: Space, j: int, values: Array) -> Array:
    """Listed values as column `j` would hold them. An integer column cannot hold 2.5."""
    if space.dtypes[j].kind in "iu":
        return values[values == np.rint(values)]
    return values.astype(np.float32).astype(float) if space.single_precision[j] else values


def _taking_query(predicate: Callable[..., Any]) -> Callable[..., Any]:
    """Accept `predicate(row)` as well as `predicate(row, query)`."""
    if not callable(predicate):
        raise InputError("predicate must be a function of a row, or of a row and its query")
    parameters = inspect.signature(predicate).parameters
    required = [p for p in parameters.values() if p.default is p.empty]
    if len(required) == 2 or list(parameters)[1:2] == ["query"]:
        return predicate
    return lambda row, query: predicate(row)
