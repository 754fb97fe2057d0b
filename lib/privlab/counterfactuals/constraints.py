"""The user's constraints, and the box of permitted rows that they leave to one query."""

import inspect
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from privlab.counterfactuals.box import Box
from privlab.counterfactuals.feature_space import Array, Space, as_list, by_feature, in_order
from privlab.errors import InputError, unknown

DIRECTIONS = {"increase": 1, "decrease": -1}


class Infeasible(Exception):
    """The constraints leave this query no row at all."""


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
        rules = {
            "frozen": dict.fromkeys(as_list(frozen)),
            "ranges": by_feature("ranges", ranges),
            "allowed": by_feature("allowed", allowed),
            "direction": by_feature("direction", direction),
            "max_delta": by_feature("max_delta", max_delta),
        }
        self.within_groups = {j: self._take_for_group(j, rules) for j in space.groups}
        self.frozen = np.isin(np.arange(width), [space.position(n) for n in rules["frozen"]])
        self.low, self.high = np.full(width, -np.inf), np.full(width, np.inf)
        for name, bounds in rules["ranges"].items():
            self._set_range(space.require_order(name, "a range"), bounds)
        self.allowed = {}
        for name, values in rules["allowed"].items():
            j = space.position(name)
            self.allowed[j] = np.unique([space.number(j, value) for value in as_list(values)])
            if not len(self.allowed[j]):
                raise InputError(f"allowed[{name!r}] is empty")
        self.direction = np.zeros(width)
        for name, way in rules["direction"].items():
            if way not in DIRECTIONS:
                raise unknown("direction", way, DIRECTIONS)
            self.direction[space.require_order(name, "a direction")] = DIRECTIONS[way]
        self.max_delta = np.full(width, np.inf)
        for name, delta in rules["max_delta"].items():
            self._set_max_delta(space.require_order(name, "max_delta"), delta)
        self.max_changes = len(space.columns) if max_changes is None else max_changes
        self.predicate = None if predicate is None else _taking_query(predicate)
        # A range that ends in a gap, like a list of values, says that the user wants those values.
        self.gaps = {
            j: kept
            for j, gaps in space.gaps.items()
            if j not in self.allowed
            and (kept := gaps.without(np.array([self.low[j], self.high[j]])))
        }

    def _take_for_group(self, j: int, rules: dict[str, dict[Any, Any]]) -> "Constraints | None":
        """Move the rules on a one-hot group's columns to a table of its own, of a row per level."""
        names = self.space.groups[j]
        own = {
            option: {name: given.pop(name) for name in names if name in given}
            for option, given in rules.items()
        }
        if not any(own.values()):
            return None
        levels = pd.DataFrame(self.space.patterns(j), columns=pd.Index(names, tupleize_cols=False))
        return Constraints(Space(levels), **own)  # type: ignore[arg-type]

    def _set_max_delta(self, j: int, delta: Any) -> None:
        length = np.nan
        with suppress(TypeError, ValueError):
            if j in self.space.scales:
                length = self.space.scales[j].length(delta)
            elif isinstance(delta, Real | Decimal):
                length = float(delta)
        if not length >= 0:
            name = self.space.names[j]
            raise InputError(f"max_delta[{name!r}] must be a number, 0 or more, not {delta!r}")
        self.max_delta[j] = length

    def _set_range(self, j: int, bounds: Any) -> None:
        name = self.space.names[j]
        if len(as_list(bounds)) != 2:
            raise InputError(f"ranges[{name!r}] must be (low, high), not {bounds!r}")
        low, high = in_order(f"ranges[{name!r}]", bounds)
        self.low[j] = -np.inf if low is None else self.space.number(j, low)
        self.high[j] = np.inf if high is None else self.space.number(j, high)
        if self.low[j] > self.high[j]:
            raise InputError(f"ranges[{name!r}] runs backwards: {bounds!r}")

    def box(self, query: Array, derived: Collection[int] = ()) -> Box:
        """The `derived` features keep to no step."""
        space = self.space
        limited = np.isfinite(self.low) | np.isfinite(self.high)
        # A float32 column holds 0.3 as slightly more, which must still count as "at most 0.3".
        ends = np.array([self.low, self.high])
        ends = np.where(space.single_precision, ends.astype(np.float32), ends)
        forced = limited & ~((query >= ends[0]) & (query <= ends[1]))
        for j, values in self.allowed.items():
            forced[j] |= query[j] not in _storable(space, j, values)

        listed = self._listed_values()
        for j, rules in self.within_groups.items():
            if rules is not None:
                levels = rules.space.train
                permitted = rules.box(levels[int(query[j])]).contains(levels)
                forced[j] = not permitted[int(query[j])]
                seen = np.intersect1d(np.flatnonzero(permitted), space.seen[j])
                listed[j] = seen if forced[j] or (seen != query[j]).any() else seen[:0]

        low, high = self._bounds(query, derived)
        relative = (self.direction != 0) | np.isfinite(self.max_delta)
        # A missing value or an unseen level has no place in the order, so nothing is "above" it.
        movable = ~self.frozen & (low <= high) & (space.placed(query) | ~relative)
        choices = {}
        for j, values in listed.items():
            values = values[(values >= low[j]) & (values <= high[j])]
            movable[j] &= len(values) > 0
            if movable[j]:
                choices[j], low[j], high[j] = values, values[0], values[-1]

        if (forced & ~movable).any():
            name = space.names[np.argmax(forced & ~movable)]
            step = space.step[space.position(name)]
            coarse = f", in its steps of {step:g}" * bool(step > 1)
            raise Infeasible(f"no value of {name!r} meets all of its constraints{coarse}")
        if forced.sum() > self.max_changes:
            raise Infeasible(f"the constraints force {forced.sum()} changes, more than max_changes")
        start = np.where(forced, np.clip(np.where(np.isnan(query), low, query), low, high), query)
        for j, values in choices.items():
            if forced[j]:
                start[j] = values[np.abs(values - start[j]).argmin()]
        gaps = {j: gaps for j, gaps in self.gaps.items() if j not in choices}
        for j in gaps:
            start[j] = gaps[j].leave(start[j]) if forced[j] else start[j]
        box = Box(space, query, start, low, high, choices, gaps, movable, forced, self.max_changes)
        if not derived:
            return box
        free = [j for j in derived if j not in self.allowed and not (limited | relative)[j]]
        return replace(box, may_be_missing=np.isin(np.arange(len(query)), free) & ~self.frozen)

    def _listed_values(self) -> dict[int, Array]:
        """`allowed`, dates of a pattern, and categories with a level that the model never saw."""
        space = self.space
        seen = {
            j: space.seen[j]
            for j in space.levels
            if len(space.seen[j]) != space.high[j] - space.low[j] + 1
        }
        allowed = {j: _storable(space, j, values) for j, values in self.allowed.items()}
        # A calendar's days run on across the gap to a code such as 9999-12-31.
        patterned = {
            j: values[~self.gaps[j].hold(values)] if j in self.gaps else values
            for j, values in space.listed.items()
        }
        return seen | patterned | allowed

    def _bounds(self, query: Array, derived: Collection[int]) -> tuple[Array, Array]:
        """The user's range where there is one, else the training range; then the relative rules."""
        space = self.space
        own = np.where(space.numeric & np.isfinite(query), query, np.nan)
        usual_low, usual_high = np.fmin(space.low, own), np.fmax(space.high, own)
        for j, values in self.allowed.items():
            usual_low[j], usual_high[j] = values[0], values[-1]
        step = space.step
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
        for j, gaps in self.gaps.items():
            inner_low[j] = gaps.leave(low[j] if low[j] in gaps.starts else inner_low[j], 1)
            inner_high[j] = gaps.leave(high[j] if high[j] in gaps.ends else inner_high[j], -1)
        listed = np.isin(np.arange(len(query)), [*self.allowed, *space.listed, *derived])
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
