"""What a change costs its subject: the distance of `Space`, under the user's weights."""

from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np

from privlab.counterfactuals.feature_space import Array, Space, by_feature, changed
from privlab.counterfactuals.wording import feature_name
from privlab.errors import InputError, unknown

COST_PER_CHANGE = 0.25
WAYS = ("increase", "decrease")


class Costs:
    """d_cont + d_cat + 0.25 for each changed feature, with each feature's part weighted."""

    def __init__(
        self, space: Space, weights: Mapping[Any, Any] | None = None, free: Collection[int] = ()
    ) -> None:
        self.space = space
        self.per_unit = space.numeric_weight
        self.per_change = space.category_weight + COST_PER_CHANGE
        self.weights = np.ones((2, len(space.names)))  # of an increase, and of a decrease
        groups = {feature_name(space, j): j for j in space.groups}
        for name, given in by_feature("weights", weights).items():
            j = groups[name] if name in groups else space.position(name)
            if j in space.groups and name not in groups:
                whole = feature_name(space, j)
                raise InputError(f"{name!r} is of a one-hot group; weight that, as {whole!r}")
            if j in free:
                raise InputError(f"{name!r} is derived, so weight the columns that it follows")
            if isinstance(given, Mapping):
                space.require_order(space.names[j], "a weight by direction")
            ways = given if isinstance(given, Mapping) else dict.fromkeys(WAYS, given)
            for way, weight in ways.items():
                if way not in WAYS:
                    raise unknown("direction", way, WAYS)
                if not isinstance(weight, Real) or not 0 < float(weight) < np.inf:
                    raise InputError(
                        f"weights[{name!r}] must be a finite number above 0, or a dict of those by "
                        f"direction, not {given!r}; to forbid a change, use frozen or direction"
                    )
                self.weights[WAYS.index(way), j] = weight

    def parts(self, old: Array, new: Array, features: Any = slice(None)) -> Array:
        """The cost of each value's change. The last axis runs over `features`."""
        rise = new - old
        gap = np.where(np.isnan(rise), self.space.mad[features], np.abs(rise))
        plain = changed(old, new) * (gap * self.per_unit[features] + self.per_change[features])
        return plain * np.where(rise < 0, self.weights[1, features], self.weights[0, features])

    def within_reach(self, j: int, old: float, most: float) -> tuple[float, float]:
        """The values of feature `j` lie between these, if they are to cost no more than `most`."""
        if not self.per_unit[j] or np.isnan(old):
            return -np.inf, np.inf
        rise, fall = (
            np.maximum(most / self.weights[:, j] - self.per_change[j], 0) / self.per_unit[j]
        )
        return old - fall, old + rise

    def __call__(self, old: Array, new: Array) -> Array:
        # Rounding keeps equal costs equal, so that ties break the same way on every machine.
        return self.parts(old, new).sum(axis=-1).round(10)

    def apart(self, rows: Array) -> Array:
        """(rows, rows): how different each two are, whatever they cost."""
        a, b = rows[:, None], rows[None]
        return (self.space.numeric_distance(a, b) + changed(a, b) @ self.per_change).round(10)
