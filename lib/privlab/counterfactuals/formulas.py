"""A column that is computed from others: a sum, difference, product or ratio."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from privlab.counterfactuals.feature_space import Array
from privlab.counterfactuals.steps import decimal_places

MAX_PLACES = 7
NEVER = (np.inf, np.inf)  # no column holds these, so such a row is impossible


def _divisor(weight: float) -> float | None:
    """12, for a weight of 1/12."""
    inverse = float(f"{1 / weight:.6g}")
    is_rounder = abs(weight) < 1 and len(repr(inverse)) < len(repr(weight))
    return inverse if is_rounder and abs(inverse * weight - 1) < 1e-12 else None


def _times(weight: float, values: Array) -> Array:
    """As the table's maker would have done it, so that ties round the same way."""
    return values / divisor if (divisor := _divisor(weight)) else values * weight


@dataclass(frozen=True)
class Formula:
    """A sum of terms, weights × parents + constant. With a `power`, the last parent is no term:
    the sum is multiplied by that power of it.
    """

    parents: tuple[int, ...]
    weights: tuple[float, ...]
    power: int = 0
    constant: float = 0.0
    places: int | None = None  # to which the result is rounded
    rounds_down: bool = False
    skips_missing: bool = False  # a missing term counts as 0
    by_zero: tuple[float, float] = NEVER  # what the table holds for 0 / 0, and for any other x / 0

    def _terms(self, rows: Array) -> Array:
        terms = rows[:, self.parents[: len(self.weights)]]
        return np.where(np.isnan(terms), 0, terms) if self.skips_missing else terms

    def divides_by_zero(self, rows: Array) -> list[Array]:
        """Which rows are the two cases of `by_zero`."""
        zero = (rows[:, self.parents[-1]] == 0) & (self.power < 0)
        nothing = ~self._terms(rows).any(axis=1)
        return [zero & nothing, zero & ~nothing]

    def unrounded(self, rows: Array) -> Array:
        terms, last = self._terms(rows).T, rows[:, self.parents[-1]]
        with np.errstate(all="ignore"):
            if self.power:
                terms = terms * last if self.power > 0 else terms / last**-self.power
            values = sum(map(_times, self.weights, terms), np.full(len(rows), float(self.constant)))
        if self.power < 0 and not last.all():
            return np.select(self.divides_by_zero(rows), self.by_zero, values)
        return values

    def rounded(self, values: Array) -> Array:
        if self.places is None:
            return values
        if self.rounds_down:
            return np.floor(values * 10**self.places + 1e-9) / 10**self.places
        return values.round(self.places)

    def __call__(self, rows: Array) -> Array:
        return self.rounded(self.unrounded(rows))

    def edges(self, ends: Array, step: float, single_precision: bool) -> Array:
        """(n, 2): between which the unrounded result lies, if it is to round to within `ends`."""
        if self.places is None:
            return ends + (step + 1e-6 * np.abs(ends) * single_precision) * [-1, 1]
        ends = ends.round(self.places)
        edges = ends + step * np.array([0, 1] if self.rounds_down else [-0.5, 0.5])
        # An edge is a tie. Which way it goes is known only if no multiplication has blurred it.
        outside = self.rounded(edges.round(self.places + 1)) != ends
        return edges - outside * (self.weights == (1,)) * 1e-4 * step * np.array([-1, 1])

    def written(self, names: Sequence[Any]) -> str:
        def term(weight: float, text: Any) -> str:
            if divisor := _divisor(weight):
                return f"{text} / {divisor:g}"
            return f"{text}" if weight == 1 else f"{weight:.6g} × {text}"

        parents = [names[j] for j in self.parents]
        factor = {0: "", 1: " × {}", -1: " / {}", -2: " / {}²"}[self.power].format(parents[-1])
        if factor and len({*self.weights}) == 1:
            inner = " + ".join(map(str, parents[:-1]))
            return term(self.weights[0], (f"({inner})" if len(parents) > 2 else inner) + factor)
        terms = [(w, term(abs(w), name)) for w, name in zip(self.weights, parents, strict=False)]
        terms += [(self.constant, f"{abs(self.constant):.10g}")] * bool(self.constant)
        signed = (
            f"{'−' if w < 0 else '+'} {it}" for w, it in sorted(terms, key=lambda t: t[0] < 0)
        )
        text = re.sub("^(?:[+]|(−)) ", r"\1", " ".join(signed))
        return f"({text}){factor}" if factor else text


def places_of(values: Array) -> int | None:
    """The decimal places to which a column was rounded, or None if it was not."""
    values = values[np.isfinite(values)]
    places = decimal_places(values, MAX_PLACES)
    # Seven digits fit any float32, rounded or not.
    digits = np.median(np.abs(values)) * 10**places if len(values) else 0
    exact = np.array_equal(values.round(places), values)
    return places if places < MAX_PLACES and (exact or digits < 1e6) else None


def agreeing(computed: Array, column: Array, places: int | None) -> Array:
    """Which values are the column's own, allowing for single precision."""
    typical = np.median(np.abs(column[np.isfinite(column)])) if np.isfinite(column).any() else 0
    tolerance = 2e-6 * np.fmax(np.abs(column), typical)
    if places is not None:
        tolerance = np.fmin(tolerance, np.fmax(0.4 * 10.0**-places, 1.2e-7 * np.abs(column)))
    with np.errstate(invalid="ignore"):
        return (np.abs(computed - column) <= tolerance) | (computed == column)
