"""Estimates with 95% intervals, and the verdicts that follow from them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

REPRODUCED = "reproduced"
NOT_REPRODUCED = "not reproduced"
INCONCLUSIVE = "inconclusive"
NOT_TESTED = "not tested"


@dataclass(frozen=True)
class Estimate:
    """A value, its 95% interval and the number of items behind it. NaN where there is none."""

    value: float
    low: float
    high: float
    n: int

    def __format__(self, spec: str) -> str:
        spec = spec or (".0f" if abs(self.value) >= 100 else ".2f")
        if np.isnan(self.value):
            return "–"
        if np.isnan(self.low):
            return f"{self.value:{spec}}"
        return f"{self.value:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"

    def __str__(self) -> str:
        return format(self)


def exact(value: float, n: int = 1) -> Estimate:
    """A value that is computed rather than sampled, and so has no interval."""
    return Estimate(value, np.nan, np.nan, n)


def _present(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values, dtype=float)
    return array[~np.isnan(array)]


def mean(values: ArrayLike) -> Estimate:
    """The mean of independent items, with a percentile bootstrap interval. NaN is left out."""
    items = _present(values)
    if len(items) < 2:
        return Estimate(float(items[0]) if len(items) else np.nan, np.nan, np.nan, len(items))
    interval = stats.bootstrap(
        (items,), np.mean, n_resamples=2000, batch=250, method="percentile", rng=0
    ).confidence_interval
    return Estimate(float(items.mean()), float(interval.low), float(interval.high), len(items))


def share(values: ArrayLike) -> Estimate:
    """The mean of items that lie in 0..1. Yes-or-no items get Wilson's interval.

    The bootstrap would give 200 successes in 200 an interval of no width.
    """
    items = _present(values)
    if not len(items):
        return mean(items)
    if not np.isin(items, (0, 1)).all():
        return mean(items)
    interval = stats.binomtest(int(items.sum()), len(items)).proportion_ci(method="wilson")
    return Estimate(float(items.mean()), float(interval.low), float(interval.high), len(items))


def ratio(top: ArrayLike, bottom: ArrayLike) -> Estimate:
    """Σ top / Σ bottom, where `bottom` holds counts, with an interval from resampling the items."""

    def of(top: np.ndarray, bottom: np.ndarray, axis: int = 0) -> np.ndarray:
        return top.sum(axis) / np.maximum(bottom.sum(axis), 1)

    items = np.asarray(top, dtype=float), np.asarray(bottom, dtype=float)
    count = len(items[0])
    if count < 2 or not items[1].any():
        return exact(float(of(*items)) if items[1].any() else np.nan, count)
    interval = stats.bootstrap(
        items, of, n_resamples=2000, batch=250, paired=True, method="percentile", rng=0
    ).confidence_interval
    return Estimate(float(of(*items)), float(interval.low), float(interval.high), count)


def ratio_of_means(top: ArrayLike, bottom: ArrayLike) -> Estimate:
    """`ratio`, where `bottom` may have either sign. If its own might be zero, there is no bound."""
    items = np.asarray(top, dtype=float), np.asarray(bottom, dtype=float)
    value, count = float(items[0].sum() / items[1].sum()), len(items[0])
    if count < 2:
        return exact(value, count)
    if (divisor := mean(items[1])).low <= 0 <= divisor.high:
        return Estimate(value, -np.inf, np.inf, count)
    drawn = np.random.default_rng(0).integers(count, size=(2000, count))
    low, high = np.quantile(items[0][drawn].sum(1) / items[1][drawn].sum(1), [0.025, 0.975])
    return Estimate(value, float(low), float(high), count)


def perplexity(losses: ArrayLike, tokens: ArrayLike) -> Estimate:
    """exp(all the loss / all the tokens), from each text's summed loss and its length."""
    each = ratio(losses, tokens)
    value, low, high = np.exp([each.value, each.low, each.high]).tolist()
    return Estimate(value, low, high, each.n)


def paired(first: ArrayLike, second: ArrayLike) -> Estimate:
    """The mean of `first − second` over the items that both have."""
    return mean(np.asarray(first, dtype=float) - np.asarray(second, dtype=float))


def paired_share(first: ArrayLike, second: ArrayLike) -> Estimate:
    """`paired` for a few yes-or-no items, with Agresti and Min's interval.

    The bootstrap would be certain of no difference whenever no pair happens to disagree.
    """
    gaps = np.asarray(first, dtype=float) - np.asarray(second, dtype=float)
    if not len(gaps):
        return mean(gaps)
    up, down, n = (gaps > 0).sum() + 0.5, (gaps < 0).sum() + 0.5, len(gaps) + 2
    centre, half = (up - down) / n, 1.96 * np.sqrt(up + down - (up - down) ** 2 / n) / n
    return Estimate(float(gaps.mean()), max(centre - half, -1), min(centre + half, 1), len(gaps))


def difference(first: Estimate, second: Estimate) -> Estimate:
    """`first − second` for separate samples, by Newcombe's rule for combining intervals."""
    value = first.value - second.value
    down = np.hypot(first.value - first.low, second.high - second.value)
    up = np.hypot(first.high - first.value, second.value - second.low)
    return Estimate(value, float(value - down), float(value + up), min(first.n, second.n))


def above(estimate: Estimate, bar: float = 0.0) -> str:
    """The verdict on "the true value is above `bar`"."""
    if estimate.low > bar:
        return REPRODUCED
    return NOT_REPRODUCED if estimate.high <= bar else INCONCLUSIVE


def below(estimate: Estimate, bar: float = 0.0) -> str:
    return above(Estimate(-estimate.value, -estimate.high, -estimate.low, estimate.n), -bar)


def all_of(*verdicts: str) -> str:
    """A claim of several parts is as weak as its weakest."""
    return min(verdicts, key=[NOT_REPRODUCED, INCONCLUSIVE, REPRODUCED].index)


def any_of(*verdicts: str) -> str:
    """A claim with several chances is as strong as its strongest."""
    return max(verdicts, key=[NOT_REPRODUCED, INCONCLUSIVE, REPRODUCED].index)
