"""Columns that follow others. A search chooses *actions*, and these give each action's *outcome*.

A derived column is a function of other columns, and nobody can act on it. An effect is a structural
equation with additive noise (Karimi, Schölkopf and Valera, 2021): the column keeps the person's own
residual, moves by as much as its function does, and may also be acted on.
"""

from collections.abc import Callable, Collection, Mapping
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from privlab.counterfactuals.adapters import as_array
from privlab.counterfactuals.feature_space import Array, Space, by_feature, changed
from privlab.counterfactuals.formula_search import MIN_AGREEMENT, ancestry, find_formulas
from privlab.counterfactuals.formulas import Formula, agreeing, places_of
from privlab.counterfactuals.frames import Native
from privlab.counterfactuals.model import describe
from privlab.errors import InputError


class Dependencies:
    """Each dict is by the position of the feature that follows."""

    def __init__(
        self,
        space: Space,
        sample: Array,
        native: Native,
        derived: Mapping[Any, Any] | None = None,
        effects: Mapping[Any, Any] | None = None,
    ) -> None:
        self.space, self._sample, self._native = space, sample, native
        given = _by_position(space, "derived", derived)
        self._unrelated = [j for j, function in given.items() if function is None]
        self.functions = {j: function for j, function in given.items() if function is not None}
        self.effects = _by_position(space, "effects", effects)
        for j, function in self.effects.items():
            if j in self.functions or not space.numeric[j] or function is None:
                name = space.names[j]
                raise InputError(f"effects[{name!r}] needs a function, and an underived number")
        self._places = {j: places_of(sample[:, j]) for j in self.functions}
        self.formulas: dict[int, Formula] = {}  # found in the data
        self._check_functions()
        self._known = self._what_functions_read()
        self.formulas = find_formulas(space, sample, self._known, self._unrelated)

    def __bool__(self) -> bool:
        return bool(self.formulas or self.functions or self.effects)

    @property
    def derived(self) -> list[int]:
        return [*self.formulas, *self.functions]

    @property
    def followers(self) -> list[int]:
        return [*self.derived, *self.effects]

    def places(self, j: int) -> int | None:
        """To which a derived feature is rounded."""
        return self.formulas[j].places if j in self.formulas else self._places[j]

    def related(self) -> Array:
        """(features, features): the pairs of which one follows the other."""
        follows = ancestry(self.formulas, self._known)
        return follows | follows.T

    def for_request(self, space: Space, frozen: Collection[int]) -> "Dependencies":
        """If a sum's result is frozen, one of its terms is made to follow instead."""
        other = copy(self)
        other.space = space
        if any(j in frozen and not formula.power for j, formula in self.formulas.items()):
            other.formulas = find_formulas(
                space, self._sample, self._known, self._unrelated, frozen
            )
        return other

    def _check_functions(self) -> None:
        for j, computed in self._evaluate(self._sample).items():
            column = self._sample[:, j]
            wrong = ~agreeing(computed, column, self._places.get(j))[~np.isnan(column)]
            if j in self.functions and wrong.sum() > (1 - MIN_AGREEMENT) * len(wrong):
                raise InputError(
                    f"derived[{self.space.names[j]!r}] disagrees with {wrong.mean():.0%} of the "
                    "training rows; if the column only tends to follow it, put it in effects"
                )

    def _what_functions_read(self) -> Array:
        """(features, features), by shuffling one column at a time."""
        width, before = len(self.space.names), self._evaluate(self._sample)
        reads = np.zeros((width, width), dtype=bool)
        for i in range(width if before else 0):
            rows = self._sample.copy()
            rows[:, i] = np.roll(rows[:, i], 1)
            for j, values in self._evaluate(rows).items():
                reads[j, i] = changed(values, before[j]).any()
        for j in np.flatnonzero(ancestry({}, reads).diagonal()).tolist():
            name = self.space.names[j]
            raise InputError(f"derived and effects go round in a circle: {name!r} follows itself")
        return reads

    def _call(self, j: int, function: Callable[[Any], Any], frame: pd.DataFrame) -> Array:
        """The user's function of a frame, as feature `j`'s numbers."""
        space = self.space
        try:
            given = function(self._native(frame.copy()))
            column = pd.Series(given if isinstance(given, pd.Series) else as_array(given))
            if len(column) != len(frame):
                raise ValueError("it must give one value for each row")
            if j in self.effects:
                return column.to_numpy(dtype=float, na_value=np.nan)
            values = space.numbers(j, column)
        except Exception as error:  # the user's function may raise anything
            what = f"{'effects' if j in self.effects else 'derived'}[{space.names[j]!r}]"
            raise InputError(f"{what} failed on a frame of rows ({describe(error)})") from error
        return values if (places := self._places[j]) is None else values.round(places)

    def _evaluate(self, rows: Array) -> dict[int, Array]:
        plain = self.space.without_codes(rows)
        values = {j: formula(plain) for j, formula in self.formulas.items()}
        if own := self.functions | self.effects:
            frame = self.space.decode(rows)
            values |= {j: self._call(j, function, frame) for j, function in own.items()}
        return values

    def outcomes(self, actions: Array, queries: Array) -> tuple[Array, Array]:
        """The row that each action leads to, from the query beside it, and whether there is one.

        There is none if a result is not a value that its column can hold.
        """
        rows, possible = actions.copy(), np.ones(len(actions), dtype=bool)
        if not self or not len(rows):
            return rows, possible
        space, before = self.space, self._evaluate(queries)
        own = space.without_codes(queries)
        # Each pass settles one more link of the longest chain.
        for _ in range(len(before) + 1):
            settled, possible = rows.copy(), np.ones(len(actions), dtype=bool)
            for j, value in self._evaluate(rows).items():
                moved = changed(value, before[j])
                if j in self.effects:
                    value = space.snap(actions[:, j] + value - before[j], j)
                elif space.single_precision[j]:
                    value = value.astype(np.float32).astype(float)
                held = (
                    np.isfinite(value)
                    & (value >= space.limits[0, j])
                    & (value <= space.limits[1, j])
                )
                if formula := self.formulas.get(j):
                    # The table may leave a division by 0 empty.
                    held |= np.isnan(value) & np.logical_or(*formula.divides_by_zero(rows))
                    # If the query's own value came from elsewhere, no formula says how it moves.
                    acted = changed(rows[:, formula.parents], queries[:, formula.parents])
                    moved |= acted.any(axis=1) & ~np.isfinite(value) & ~np.isnan(own[:, j])
                possible &= held | ~moved | np.isnan(actions[:, j])
                settled[:, j] = np.where(moved & held, value + 0.0, actions[:, j])
            if not changed(settled, rows).any():
                break
            rows = settled
        return rows, possible

    def actions(self, outcomes: Array, query: Array) -> Array:
        """What would have to be done to the query to reach each of these rows."""
        actions = outcomes.copy()
        if self.effects:
            before, after = self._evaluate(query[None]), self._evaluate(outcomes)
            for j in self.effects:
                undone = self.space.snap(outcomes[:, j] - (after[j] - before[j]), j)
                actions[:, j] = np.where(changed(after[j], before[j]), undone, outcomes[:, j])
        actions[:, self.derived] = query[self.derived]
        return actions


def _by_position(space: Space, option: str, given: Mapping[Any, Any] | None) -> dict[int, Any]:
    found = {}
    for name, function in by_feature(option, given).items():
        if function is not None and not callable(function):
            raise InputError(f"{option}[{name!r}] must be a function of a frame, or None")
        if (j := space.position(name)) in space.groups:
            raise InputError(
                f"{option} names {name!r}, of a one-hot group; pass one_hot= without it"
            )
        found[j] = function
    return found
