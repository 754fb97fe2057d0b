"""Just enough algebra to write a mixed-integer linear program for SciPy's HiGHS."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, sparse

from privlab.counterfactuals.feature_space import Array


@dataclass(frozen=True)
class Sum:
    """Σ weights × variables + constant. A variable is its position in the program."""

    variables: Array
    weights: Array
    constant: float = 0.0

    @classmethod
    def of(cls, variables: Any = (), weights: Any = 1.0, constant: float = 0.0) -> "Sum":
        variables = np.array(variables, dtype=int, ndmin=1)
        return cls(variables, np.broadcast_to(weights, variables.shape).astype(float), constant)

    def __add__(self, other: "Sum") -> "Sum":
        variables = np.append(self.variables, other.variables)
        return Sum(
            variables, np.append(self.weights, other.weights), self.constant + other.constant
        )

    def __mul__(self, factor: float) -> "Sum":
        return Sum(self.variables, self.weights * factor, self.constant * factor)

    def __sub__(self, other: "Sum") -> "Sum":
        return self + other * -1

    def at(self, solution: Array) -> float:
        return float(solution[self.variables] @ self.weights + self.constant)


class Program:
    def __init__(self) -> None:
        self._variables: list[Array] = []  # each (3, n): low, high, and whether it is whole
        self._entries: list[tuple[Array, Array, Array]] = []  # rows, variables, weights
        self._limits: list[Array] = []  # each (2, n)
        self._width = self._height = 0

    def variables(self, count: int, low: Any = 0, high: Any = 1, whole: bool = False) -> Array:
        self._variables.append(
            np.array(np.broadcast_arrays(low, high, np.full(count, whole)), float)
        )
        self._width += count
        return np.arange(self._width - count, self._width)

    def require_each(self, terms: list[tuple[Any, Any]], low: float, high: float) -> None:
        """For each i, low ≤ Σ weights[i] × variables[i] ≤ high, over the (variables, weights)."""
        count = len(terms[0][0])
        rows = self._height + np.arange(count)
        self._entries += [np.broadcast_arrays(rows, *term) for term in terms]  # type: ignore[misc]
        self._limits.append(np.tile([[low], [high]], count))
        self._height += count

    def require(self, total: Sum, low: float = -np.inf, high: float = np.inf) -> None:
        rows = np.full(len(total.variables), self._height)
        self._entries.append((rows, total.variables, total.weights))
        self._limits.append(np.array([[low], [high]]) - total.constant)
        self._height += 1

    def minimise(self, cost: Sum, seconds: float) -> tuple[Array | None, float]:
        """The best solution found, if any, and a bound below which there is none."""
        rows, variables, weights = map(np.concatenate, zip(*self._entries, strict=True))
        matrix = sparse.csr_array((weights, (rows, variables)), (self._height, self._width))
        low, high, whole = np.hstack(self._variables)
        result = optimize.milp(
            np.bincount(cost.variables, cost.weights, self._width),
            integrality=whole,
            bounds=optimize.Bounds(low, high),
            constraints=optimize.LinearConstraint(matrix, *np.hstack(self._limits)),
            options={"time_limit": seconds, "mip_rel_gap": 0},
        )
        if result.status == 2:  # infeasible
            return None, np.inf
        bound = result.fun if result.status == 0 else result.mip_dual_bound
        return result.x, max(0, bound + cost.constant) if bound is not None else 0.0
