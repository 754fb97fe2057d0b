"""Finds the columns that are computed from others.

A guess comes from least squares, on the values for a sum and on their logarithms for a product. Its
constants are then rounded to ones that a person would write, and it must give the column back.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from privlab.counterfactuals.feature_space import Array, Space, changed
from privlab.counterfactuals.formulas import MAX_PLACES, Formula, agreeing, places_of

MIN_ROWS = 20  # that do not have the column's commonest value
MIN_AGREEMENT = 0.98  # real tables have a few rows that were corrected by hand
MAX_TERMS, GUESSING_ROWS, DENOMINATORS = 12, 300, 2
TOTAL = re.compile(r"(?i:total|(?<![a-z])sum(?![a-z]))")


def _as_written(numbers: tuple[float, ...]) -> list[tuple[float, ...]]:
    """The numbers with ever more digits. A small one may be one over such a number, as 1/12 is."""
    found = []
    for n in range(1, 7):
        pairs = [(float(f"{it:.{n}g}"), 1 / float(f"{1 / it:.{n}g}"), it) for it in numbers]
        found.append(tuple(a if abs(a - it) <= abs(b - it) else b for a, b, it in pairs))
        found.append(tuple(b if abs(it) < 1 else a for a, b, it in pairs))
    return list(dict.fromkeys(found))


def _leeway(formula: Formula, rows: Array, column: Array) -> Array:
    """How far off the formula can be, if the column was computed before its parents were rounded.

    It is never more than a few of the column's last digits, or a bin would pass for its source.
    """
    unit = 0 if formula.places is None else 10.0**-formula.places
    leeway, spread = np.full(len(rows), unit / 2), np.median(np.abs(column - np.median(column)))
    for j in formula.parents:
        if (places := places_of(rows[:, j])) is not None:
            nudged = rows.copy()
            nudged[:, j] += 10.0**-places / 2
            leeway += np.abs(formula.unrounded(nudged) - formula.unrounded(rows))
    most = max((len(formula.parents) + 1) * unit, 1e-3 * spread)
    return 1.001 * np.minimum(leeway, min(most, spread / 5)) * (len(formula.parents) > 1)


def _agrees(formula: Formula, rows: Array, column: Array, leeway: Array | float) -> Array:
    exact = formula.unrounded(rows)
    # A spreadsheet rounds a tie away from zero, and NumPy to the even digit.
    either = (formula.rounded(exact * (1 + way * 1e-12)) for way in (-1, 1))
    agrees = np.logical_or(*(agreeing(it, column, formula.places) for it in either))
    return agrees | (np.abs(exact - column) < leeway)


def _completed(formula: Formula, rows: Array, column: Array, is_loose: bool) -> Formula:
    """With what the table does where a term is missing, and where a denominator is 0."""
    skipping = replace(formula, skips_missing=True)
    gaps = np.isnan(formula.unrounded(rows)) & np.isfinite(skipping.unrounded(rows))
    if (gaps := gaps & np.isfinite(column)).any():
        leeway = _leeway(skipping, rows[gaps], column[gaps]) if is_loose else 0
        if _agrees(skipping, rows[gaps], column[gaps], leeway).mean() >= MIN_AGREEMENT:
            formula = skipping

    def usual(values: Array) -> float:
        held: Any = np.sort(values)[len(values) // 2] if len(values) else np.inf
        return held if changed(values, held).sum() <= (1 - MIN_AGREEMENT) * len(values) else np.inf

    of_zero, of_other = (usual(column[case]) for case in formula.divides_by_zero(rows))
    return replace(formula, by_zero=(float(of_zero), float(of_other)))


def _confirmed(guess: Formula, all_rows: Array, whole_column: Array) -> Formula | None:
    if not all(guess.weights):
        return None
    known = np.isfinite(guess.unrounded(all_rows)) & np.isfinite(whole_column)
    rows, column = all_rows[known], whole_column[known]
    values, counts = np.unique(column, return_counts=True)
    if len(values) < 5 or len(column) - counts.max() < MIN_ROWS:
        return None
    unusual, guess = column != values[counts.argmax()], replace(guess, places=places_of(column))
    leeway = _leeway(guess, rows, column)
    for is_loose, weights, down in product(
        (False, True), _as_written(guess.weights), (False, True)
    ):
        formula = replace(guess, weights=weights, rounds_down=down)
        lacking = round(float(np.median(column - formula(rows))), guess.places or 4)
        for constant in dict.fromkeys([0, 0 if guess.power else lacking]):
            formula = replace(formula, constant=constant)
            agrees = _agrees(formula, rows, column, leeway * is_loose)
            if min(agrees.mean(), agrees[unusual].mean()) >= MIN_AGREEMENT:
                return _completed(formula, all_rows, whole_column, is_loose)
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
    """log c − log a − power × log b is constant, so the pairs of least variance are worth a try."""
    sizes = np.where(np.isfinite(column), np.abs(column), 0)
    # Rounding spoils the logarithms of small values.
    some = np.flatnonzero(sizes >= np.median(sizes[sizes > 0]))[:GUESSING_ROWS]
    with np.errstate(divide="ignore"):
        logs = _centred(np.log(np.abs(rows[some][:, others])))
    rest = _centred(np.log(sizes[some]))[:, None] - logs  # (rows, a)
    for power in (-1, 1, -2):
        spread = (rest**2).sum(axis=0)[:, None] - 2 * power * rest.T @ logs
        spread += power**2 * (logs**2).sum(axis=0)
        spread[np.tril_indices(len(others)) if power > 0 else np.diag_indices(len(others))] = np.inf
        for best in np.argsort(spread, axis=None)[:2]:
            a, b = np.unravel_index(best, spread.shape)
            guess = Formula((others[a], others[b]), (1.0,), power)
            with np.errstate(all="ignore"):
                scales = column[some] / guess(rows[some])
            if spread[a, b] < np.inf and len(scales := scales[np.isfinite(scales)]):
                low, scale, high = np.quantile(scales, [0.25, 0.5, 0.75])
                if high - low < 0.3 * abs(scale):
                    yield replace(guess, weights=(float(scale),))


def _sums_over(rows: Array, column: Array, others: list[int]) -> Iterator[Formula]:
    """Such as (rent + debt) / income. The column tends to fall as its denominator rises."""
    if places_of(column) == 0 and np.nanmax(np.abs(column)) > 200:  # neither ratio nor percentage
        return
    with np.errstate(divide="ignore"):
        logs, own = (_centred(np.log(np.abs(it))) for it in (rows[:, others], column))
    slopes = own @ logs / np.fmax(np.linalg.norm(logs, axis=0), 1e-300)
    for last in (others[it] for it in np.argsort(slopes)[:DENOMINATORS] if slopes[it] < 0):
        with np.errstate(all="ignore"):
            shares = rows / rows[:, [last]]
        terms = [j for j in others if j != last]
        for guess in _sums(shares, column, terms) if len(terms) > 1 else ():
            yield replace(guess, parents=(*guess.parents, last), power=-1)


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
    finest steps, which can hold whatever the others give; then one that is not `frozen`; then one
    that is called a total; then the last in the table.
    """
    rows = space.without_codes(rows)
    counts = [len(np.unique(column[np.isfinite(column)])) for column in rows.T]
    usable = [j for j, n in enumerate(counts) if n > 1 and space.numeric[j] and j not in skipped]
    places = {j: MAX_PLACES if (n := places_of(rows[:, j])) is None else n for j in usable}
    finest = {j: space.step[j] if places[j] < MAX_PLACES else 0 for j in usable}
    preferences = {
        _sums: lambda j: (finest[j], j in frozen, not TOTAL.search(str(space.names[j])), -j),
        _products: lambda j: (finest[j] / space.mad[j], -j),
        _sums_over: lambda j: (finest[j] / space.mad[j], -j),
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
