"""Finds the columns that are computed from others: sums, differences, products and ratios.

A guess comes from least squares, on the values for a sum and on their logarithms for a product. Its
constants are then rounded to ones that a person would write, and it must give the column back.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from privlab.counterfactuals.feature_space import Array, Space
from privlab.counterfactuals.steps import decimal_places

MIN_ROWS = 20  # that do not have the column's commonest value
MIN_AGREEMENT = 0.98  # real tables have a few rows that were corrected by hand
MAX_TERMS, MAX_PLACES = 12, 7
GUESSING_ROWS = 300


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
    """Σ weights × parents + constant or, with `powers`, weights[0] × Π parents ** powers."""

    parents: tuple[int, ...]
    weights: tuple[float, ...]
    powers: tuple[int, ...] = ()
    constant: float = 0.0
    places: int | None = None  # to which the result is rounded
    rounds_down: bool = False

    def unrounded(self, rows: Array) -> Array:
        values = rows[:, self.parents]
        if not self.powers:
            return sum(
                map(_times, self.weights, values.T), np.full(len(rows), self.constant, float)
            )
        with np.errstate(all="ignore"):
            first, second = values.T
            return _times(self.weights[0], first * second if self.powers[1] > 0 else first / second)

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
        if self.powers:
            sign = "×" if self.powers[1] > 0 else "/"
            return term(self.weights[0], f"{parents[0]} {sign} {parents[1]}")
        terms = [(w, term(abs(w), name)) for w, name in zip(self.weights, parents, strict=True)]
        terms += [(self.constant, f"{abs(self.constant):.10g}")] * bool(self.constant)
        signed = (
            f"{'−' if w < 0 else '+'} {it}" for w, it in sorted(terms, key=lambda t: t[0] < 0)
        )
        return re.sub("^(?:[+]|(−)) ", r"\1", " ".join(signed))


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


def _as_written(numbers: Array, digits: int) -> tuple[float, ...]:
    """Each number with so many digits, or one over such a number, as in 1/12."""

    def nearest(number: float) -> float:
        options = float(f"{number:.{digits}g}"), 1 / float(f"{1 / number:.{digits}g}")
        return min(options, key=lambda option: abs(option - number))

    return tuple(map(nearest, numbers.tolist()))


def _confirmed(guess: Formula, rows: Array, column: Array) -> Formula | None:
    if not all(guess.weights):
        return None
    known = np.isfinite(guess.unrounded(rows)) & np.isfinite(column)
    rows, column, places = rows[known], column[known], places_of(column)
    values, counts = np.unique(column, return_counts=True)
    if len(values) < 5 or len(column) - counts.max() < MIN_ROWS:
        return None
    unusual = column != values[counts.argmax()]
    for digits in range(1, 7):
        for down in (False, True):
            weights = _as_written(np.array(guess.weights), digits)
            formula = replace(guess, weights=weights, places=places, rounds_down=down)
            lacking = float(np.median(column - formula(rows)))
            for constant in (0, round(lacking, places or 4)) if not guess.powers else (0,):
                exact = replace(formula, constant=constant).unrounded(rows)
                # A spreadsheet rounds a tie away from zero, and NumPy to the even digit.
                either = (formula.rounded(exact * (1 + way * 1e-12)) for way in (-1, 1))
                agrees = np.logical_or(*(agreeing(it, column, places) for it in either))
                if min(agrees.mean(), agrees[unusual].mean()) >= MIN_AGREEMENT:
                    return replace(formula, constant=constant)
    return None


def _centred(values: Array) -> Array:
    """Each column less its mean, with 0 for what is not finite."""
    known = np.isfinite(values)
    values = np.where(known, values, 0)
    return np.where(known, values - values.sum(axis=0) / np.maximum(known.sum(axis=0), 1), 0)


def _sums(rows: Array, column: Array, others: list[int]) -> Iterator[Formula]:
    """Forward selection, and then a fit that is not led astray by a few odd rows."""
    some = np.flatnonzero(np.isfinite(column))[:GUESSING_ROWS]
    left, residual = _centred(rows[some][:, others]), _centred(column[some])
    lengths, total, chosen = (left**2).sum(axis=0), residual @ residual, list[int]()
    while len(chosen) < min(MAX_TERMS, len(some) // 5) and residual @ residual > 1e-12 * total:
        fresh = (left**2).sum(axis=0)
        gains = np.where(fresh > 1e-9 * lengths, (residual @ left) ** 2 / np.fmax(fresh, 1e-300), 0)
        if gains.max() <= 0.03 * (residual @ residual):
            break
        chosen.append(others[gains.argmax()])
        axis = left[:, gains.argmax()] / np.sqrt(fresh[gains.argmax()])
        left, residual = left - np.outer(axis, axis @ left), residual - axis * (axis @ residual)
    while chosen and residual @ residual < 0.2 * total:
        known = np.isfinite(rows[:, chosen]).all(axis=1) & np.isfinite(column)
        if known.sum() < MIN_ROWS:
            return
        inputs, outputs = _centred(rows[known][:, chosen]), column[known]
        inputs, kept = np.column_stack([inputs, np.ones(len(inputs))]), slice(None)
        for _ in range(3):
            weights = np.linalg.lstsq(inputs[kept], outputs[kept])[0]
            errors = np.abs(inputs @ weights - outputs)
            kept = errors <= np.quantile(errors, 0.95)
        effects = np.abs(weights[:-1]) * inputs[:, :-1].std(axis=0)
        if effects.min() > max(
            5 * errors[kept].mean() / np.sqrt(len(errors)), 1e-6 * effects.max()
        ):
            order = np.argsort(chosen)
            yield Formula(tuple(sorted(chosen)), tuple(weights[order].tolist()))
        del chosen[effects.argmin()]


def _products(rows: Array, column: Array, others: list[int]) -> Iterator[Formula]:
    """log c − log a ∓ log b is constant, so the pairs of least variance are worth a try."""
    sizes = np.where(np.isfinite(column), np.abs(column), 0)
    # Rounding spoils the logarithms of small values.
    some = np.flatnonzero(sizes >= np.median(sizes[sizes > 0]))[:GUESSING_ROWS]
    with np.errstate(divide="ignore"):
        logs = _centred(np.log(np.abs(rows[some][:, others])))
    rest = _centred(np.log(sizes[some]))[:, None] - logs  # (rows, a)
    for power in (-1, 1):
        spread = (rest**2).sum(axis=0)[:, None] - 2 * power * rest.T @ logs + (logs**2).sum(axis=0)
        spread[np.tril_indices(len(others)) if power > 0 else np.diag_indices(len(others))] = np.inf
        for best in np.argsort(spread, axis=None)[:2]:
            a, b = np.unravel_index(best, spread.shape)
            guess = Formula((others[a], others[b]), (1.0,), (1, power))
            with np.errstate(all="ignore"):
                scales = column[some] / guess(rows[some])
            if spread[a, b] < np.inf and len(scales := scales[np.isfinite(scales)]):
                low, scale, high = np.quantile(scales, [0.25, 0.5, 0.75])
                if high - low < 0.3 * abs(scale):
                    yield replace(guess, weights=(float(scale),))


def ancestry(formulas: dict[int, Formula], known: Array) -> Array:
    """(features, features): whether the first follows the second, however indirectly.

    `known` has the links that are not among the formulas.
    """
    follows = known.copy()
    for j, formula in formulas.items():
        follows[j, formula.parents] = True
    for j in np.flatnonzero(follows.any(axis=1)).tolist():
        follows |= follows[:, [j]] & follows[j]
    return follows


def find_formulas(
    space: Space, rows: Array, known: Array, skipped: Collection[int], frozen: Collection[int] = ()
) -> dict[int, Formula]:
    """By the feature that each gives. Neither side of a formula is among the `skipped`, and
    a feature that is `known` to follow others gets no formula.

    A relation can be solved for any of its columns. The result is taken to be the one with the
    finest steps, which can hold whatever the others give; then one that is not `frozen`; then the
    last in the table.
    """
    rows = space.without_codes(rows)
    counts = [len(np.unique(column[np.isfinite(column)])) for column in rows.T]
    usable = [j for j, n in enumerate(counts) if n > 1 and space.numeric[j] and j not in skipped]
    places = {j: MAX_PLACES if (n := places_of(rows[:, j])) is None else n for j in usable}
    finest = {j: space.step[j] if places[j] < MAX_PLACES else 0 for j in usable}
    preferences = {
        _sums: lambda j: (finest[j], j in frozen, -j),
        _products: lambda j: (finest[j] / space.mad[j], -j),
    }
    found: dict[int, Formula] = {}
    follows = ancestry(found, known)
    for guesses, preference in preferences.items():
        for j in sorted(usable, key=preference):
            others = [i for i in usable if i != j and not follows[i, j]]
            if not follows[j].any() and others and counts[j] >= 5:
                tried = (
                    _confirmed(it, rows, rows[:, j]) for it in guesses(rows, rows[:, j], others)
                )
                if formula := next(filter(None, tried), None):
                    found[j] = formula
                    follows = ancestry(found, known)
    return dict(sorted(found.items()))
