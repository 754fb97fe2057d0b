"""The steps in which a column of numbers moves: cents, whole years, or loans in 500s."""

import numpy as np

from privlab.counterfactuals.dates_and_decimals import Array

MIN_ROWS = 20  # in fewer, values may share a step by chance
MIN_SHARE = 0.95  # of the rows, for a round step that a few odd values break


def decimal_places(values: Array, most: int) -> int:
    """The places that the values use, or `most` if they use more."""
    single = values.astype(np.float32)
    fits = (n for n in range(most) if np.array_equal(values.round(n).astype(np.float32), single))
    return next(fits, most)


def places_that_matter(values: Array, mad: float) -> int:
    """The places that the values use, up to a ten-thousandth of their spread."""
    return decimal_places(values, max(0, 4 - int(np.floor(np.log10(mad)))))


def common_step(values: Array, places: int) -> tuple[float, float]:
    """The step between the column's values, and a value from which to count it."""
    finest = 10.0**-places
    if len(values) < MIN_ROWS or np.abs(values).max() / finest > 2**53:
        return finest, 0.0
    units, counts = np.unique(np.rint(values / finest).astype(np.int64), return_counts=True)
    shared = max(int(np.gcd.reduce(np.diff(units))), 1)
    # The commonest value is often 0, which would vouch for any step.
    others = np.where(np.arange(len(counts)) == counts.argmax(), 0, counts)
    rounds = (m * 10**n for n in range(len(str(np.ptp(units))), -1, -1) for m in (5, 2, 1))
    for step in rounds if others.sum() >= MIN_ROWS else ():
        kept = units % step == 0
        if (
            step > max(shared, 2)
            and kept.sum() >= 3
            and others[kept].sum() >= MIN_SHARE * others.sum()
        ):
            return step * finest, 0.0
    return shared * finest, float(units[0] % shared) * finest
