"""Special codes in a column of numbers, such as −9 or 999, and the gaps that they leave.

A code is a value that rows may have. What lies between it and the next value means nothing.
"""

import re
from dataclasses import dataclass

import numpy as np

from privlab.counterfactuals.dates_and_decimals import Array

MAX_CODES = 10  # at each end of a column
CODE = re.compile(r"[7-9]|9+[0-9]|9[0-9]9*|([1-9])\1+")  # 9, 97, 9998, 77, 888


def _digits(value: float) -> str:
    """Without a sign or a point, and at the precision of a float32."""
    written = f"{abs(value):.0f}" if value == np.rint(value) else f"{abs(value):.7g}"
    return written.replace(".", "")


def _count_at_top(values: Array, counts: Array, written: bool) -> int:
    """How many of the highest of the distinct, sorted `values` stand apart as codes."""
    found = 0
    for count in range(1, min(MAX_CODES, len(values) - 2) + 1):
        value, rest = values[-count], values[:-count]
        digits, repeated = _digits(value), counts[-count] >= max(3, counts.sum() / 500)
        typical = written and bool(CODE.fullmatch(digits) or value == 1)
        if not typical and not repeated:
            break
        gap, spacing, width = value - rest[-1], np.diff(rest[-6:]).max(), np.ptp(rest)
        if typical:
            sure = repeated and len(digits) >= 3 and digits.startswith("99")
            apart = sure or (gap >= 2 * spacing and (repeated or gap > width / 2))
        else:
            apart = gap >= 3 * spacing and gap >= width / 10
        found = count if apart else found
    return found


def find_codes(column: Array, written: bool) -> Array:
    """Values at either end of the finite `column` that are not quantities like the others.

    Signs and digits are evidence only if the numbers are `written` ones, not places on a scale.
    """
    values, counts = np.unique(column, return_counts=True)
    # A few negative whole numbers, among many numbers that are not negative.
    negative = values[values < 0]
    few = len(negative) <= min(MAX_CODES, len(values) - len(negative) - 1)
    low = len(negative) if written and few and (negative == np.rint(negative)).all() else 0
    high = len(values) - _count_at_top(values[low:], counts[low:], written)
    low += _count_at_top(-values[low:high][::-1], counts[low:high][::-1], written)
    return np.concatenate([values[:low], values[high:]])


@dataclass(frozen=True)
class Gaps:
    """Open intervals that one feature's changed values must keep out of."""

    starts: Array  # (gaps,), in order
    ends: Array
    width: float  # what a gap counts for when values are spread evenly or a change is shortened

    @classmethod
    def around(cls, codes: Array, seen: Array, step: float, width: float) -> "Gaps | None":
        """Between each code and its neighbours, unless ordinary values lie on both sides."""
        ordinary, values = np.setdiff1d(seen, codes), np.union1d(seen, codes)
        starts, ends = values[:-1], values[1:]
        outside = (starts < ordinary.min(initial=np.inf)) | (ends > ordinary.max(initial=-np.inf))
        kept = outside & (ends - starts > 1.5 * step)
        return cls(starts[kept], ends[kept], width) if kept.any() else None

    def _holding(self, values: Array) -> tuple[Array, Array]:
        """Whether each value is in a gap, and the last gap that starts below it."""
        which = np.maximum(np.searchsorted(self.starts, values) - 1, 0)
        return (values > self.starts[which]) & (values < self.ends[which]), which

    def hold(self, values: Array) -> Array:
        return self._holding(values)[0]

    def leave(self, values: Array, way: int = 0) -> Array:
        """Move the values that are in a gap up (1), down (−1) or to its nearer end."""
        inside, which = self._holding(values)
        start, end = self.starts[which], self.ends[which]
        up = way > 0 if way else end - values < values - start
        return np.where(inside, np.where(up, end, start), values)

    def without(self, values: Array) -> "Gaps | None":
        """The gaps that none of `values` lies in."""
        inside, which = self._holding(values)
        kept = np.setdiff1d(np.arange(len(self.starts)), which[inside])
        return Gaps(self.starts[kept], self.ends[kept], self.width) if len(kept) else None

    def _knots(self) -> tuple[Array, Array]:
        """The gaps' ends, and how far down each moves when the gaps are closed."""
        lost = np.maximum(self.ends - self.starts - self.width, 0)
        knots = np.column_stack([self.starts, self.ends]).ravel()
        return knots, np.column_stack([lost.cumsum() - lost, lost.cumsum()]).ravel()

    def close(self, values: Array) -> Array:
        """The values on a line where no gap is wider than `width`."""
        return values - np.interp(values, *self._knots())

    def reopen(self, values: Array) -> Array:
        knots, lost = self._knots()
        return values + np.interp(values, knots - lost, lost)
