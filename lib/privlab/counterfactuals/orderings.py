"""Orderings between two columns, such as years worked ≤ age − 14, that every training row keeps."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from privlab.counterfactuals.feature_space import Array, Space, as_list
from privlab.errors import InputError

FALSE_ALARMS = 0.01  # the chance that a table of independent columns is given any ordering
SLACK = 1e-6  # of a MAD, for the rounding of a difference


@dataclass(frozen=True)
class Orderings:
    """`row[lesser] <= row[greater] + offset`. Arrays have an entry per ordering."""

    space: Space
    lesser: Array
    greater: Array
    offset: Array

    @classmethod
    def of(cls, space: Space, triples: Iterable[tuple[int, int, float]]) -> "Orderings":
        lesser, greater, offset = np.array(list(triples), dtype=float).reshape(-1, 3).T
        return cls(space, lesser.astype(int), greater.astype(int), offset)

    def __len__(self) -> int:
        return len(self.offset)

    def _differences(self, rows: Array) -> Array:
        rows = self.space.without_codes(rows)
        return rows[..., self.lesser] - rows[..., self.greater]

    def hold(self, rows: Array) -> Array:
        """A missing value or a special code breaks none."""
        limits = self.offset + SLACK * self.space.mad[self.lesser]
        return ~(self._differences(rows) > limits).any(axis=-1)

    def admitting(self, query: Array) -> "Orderings":
        """A query that breaks an ordering may stay as it is, but may not break it further."""
        return replace(self, offset=np.fmax(self.offset, self._differences(query)))

    def without(self, features: list[int]) -> "Orderings":
        kept = ~np.isin([self.lesser, self.greater], features).any(axis=0)
        return Orderings(self.space, self.lesser[kept], self.greater[kept], self.offset[kept])

    def named(self) -> list[tuple[Any, Any, float]]:
        names, triples = self.space.names, zip(self.lesser, self.greater, self.offset, strict=True)
        return [(names[i], names[j], float(f"{offset:.7g}")) for i, j, offset in triples]


def find_orderings(space: Space, related: Array) -> Orderings:
    """Every pair has a largest difference. It is a rule if shuffled rows often exceed it.

    `related` (features, features) marks the pairs that a formula already ties together.
    """
    features = np.flatnonzero(space.numeric)
    columns = space.without_codes(space.train)[:, features].T.copy()  # (features, rows)
    shuffled = np.random.default_rng(0).permuted(columns, axis=1)
    # For independent columns the count is geometric: each further row halves its chance.
    telling = np.log2(max(len(features), 1) ** 2 / FALSE_ALARMS)
    found = []
    for place, i in enumerate(features.tolist()):
        with np.errstate(invalid="ignore"):
            offsets = np.fmax.reduce(columns[place] - columns, axis=1)
            beyond = (shuffled[place] - columns > offsets[:, None]).sum(axis=1)
        for other in np.flatnonzero(beyond >= telling).tolist():
            j = int(features[other])
            if i != j and not related[i, j] and space.are_comparable(i, j):
                found.append((i, j, offsets[other]))
    return Orderings.of(space, found)


def checked_orderings(space: Space, given: Any) -> Orderings:
    triples = []
    for ordering in as_list(given):
        parts = as_list(ordering)
        if len(parts) not in (2, 3) or not all(isinstance(it, int | float) for it in parts[2:]):
            raise InputError(f"an ordering is (lesser, greater, offset), not {ordering!r}")
        i, j = map(space.position, parts[:2])
        if not space.are_comparable(i, j):
            raise InputError(f"an ordering needs two numbers, or two dates alike: {ordering!r}")
        triples.append((i, j, sum(parts[2:])))
    return Orderings.of(space, triples)
