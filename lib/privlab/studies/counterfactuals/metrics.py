"""Marks a set of counterfactuals. Validity and constraints are checked here from scratch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from privlab import stats
from privlab.counterfactuals.space import Array, Space, changed
from privlab.studies.counterfactuals.models import chance_of, wanted_class

MEASURES = (
    "features_changed",
    "numeric_distance",
    "category_distance",
    "distance",
    "cost",
    "diversity",
    "numeric_diversity",
    "distance_to_data",
)
SHARES = {"usable", "coverage", "violations", "classifier_fooled", "independent_agreement"}


def breaks_constraints(
    before: pd.DataFrame, after: pd.DataFrame, constraints: dict[str, Any], ordered: dict[str, list]
) -> Array:
    """Which rows of `after` break a constraint. Shares no code with the search that it audits."""
    before, after = before.reset_index(drop=True), after.reset_index(drop=True)
    differs = (before != after) & ~(before.isna() & after.isna())
    broken = differs[constraints.get("frozen", [])].any(axis=1)
    broken |= differs.sum(axis=1) > constraints.get("max_changes", before.shape[1])

    def rise(name: str) -> pd.Series:
        if name in ordered:
            return after[name].map(ordered[name].index) - before[name].map(ordered[name].index)
        return after[name] - before[name]

    for name, (low, high) in constraints.get("ranges", {}).items():
        broken |= ~after[name].between(low, high)
    for name, way in constraints.get("direction", {}).items():
        broken |= rise(name) < 0 if way == "increase" else rise(name) > 0
    for name, most in constraints.get("max_delta", {}).items():
        broken |= rise(name).abs() > most
    return broken.to_numpy()


def pair_mean(distances: Array) -> float:
    """The mean over distinct pairs. One row alone has no diversity."""
    return float(distances[np.triu_indices(len(distances), 1)].mean()) if len(distances) > 1 else 0


class Marker:
    """Marks explanations of one model's decisions on one set of queries."""

    def __init__(
        self, model: Any, train: pd.DataFrame, queries: pd.DataFrame, ordered: dict[str, list]
    ) -> None:
        self.model, self.queries, self.ordered = model, queries, ordered
        # The lesson's models, probes and sliders take numbers as written, and the rest as levels.
        self.space = Space(train, ordered=ordered, scaled=False).including(queries)
        self.wanted = wanted_class(model, queries)
        sample = train.head(5000)
        given = model.predict(sample)
        self.real = [self.space.encode(sample[given == label]) for label in model.classes_]

    def before_and_after(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Each counterfactual's query and the counterfactual, on the same index."""
        return self.queries.loc[rows["query"]].set_axis(rows.index), rows[self.space.names]

    def accepted(self, rows: pd.DataFrame, model: Any = None) -> Array:
        """Whether `model` (by default the one explained) gives each row its wanted class."""
        features, wanted = rows[self.space.names], self.wanted[rows["query"]]
        return chance_of(model or self.model, features, wanted) > 0.5

    def per_query(self, rows: pd.DataFrame, values: Any) -> pd.Series:
        """Average the rows' values by query, the unit that intervals treat as independent."""
        by_query = pd.Series(np.asarray(values, dtype=float), rows["query"]).groupby(level=0)
        return by_query.mean().reindex(self.queries.index)

    def share_of(self, rows: pd.DataFrame, test: Callable[..., bool]) -> stats.Estimate:
        """The share of counterfactuals for which `test(query, row)` is true."""
        before, after = self.before_and_after(rows)
        outcomes = [test(before.loc[label], after.loc[label]) for label in rows.index]
        return stats.share(self.per_query(rows, outcomes))

    def mark(
        self, rows: pd.DataFrame, k: int, constraints: dict[str, Any] | None = None
    ) -> pd.DataFrame:
        """One row of measures per query. Distances are over usable rows; NaN if there are none."""
        before, after = self.before_and_after(rows)
        chance = chance_of(self.model, after, self.wanted[rows["query"]])
        sound = (chance > 0.5) & (chance >= (constraints or {}).get("threshold", 0))
        sound &= ~breaks_constraints(before, after, constraints or {}, self.ordered)
        usable = rows[sound & ~rows.duplicated(["query", *self.space.names])]
        queries, found = map(self.space.encode, self.before_and_after(usable))
        measured = {
            label: self._measure(queries[where[0]], found[where], self.wanted[label])
            for label, where in usable.groupby("query").indices.items()
        }
        marks = pd.DataFrame(measured.values(), list(measured), list(MEASURES), dtype=float)
        marks = marks.reindex(self.queries.index)
        count = usable["query"].value_counts().reindex(self.queries.index, fill_value=0)
        marks.insert(0, "usable", count / k)
        marks.insert(1, "coverage", (count > 0).astype(float))
        marks.insert(2, "violations", self.per_query(rows, ~sound))
        return marks

    def _measure(self, query: Array, rows: Array, wanted: int) -> list[float]:
        space, real = self.space, self.real[wanted]
        to_real = space.distance(rows[:, None], real)  # (rows, real rows)
        return [
            changed(rows, query).sum(axis=1).mean(),
            space.numeric_distance(rows, query).mean(),
            space.category_distance(rows, query).mean(),
            space.distance(rows, query).mean(),
            space.cost(rows, query).mean(),
            pair_mean(changed(rows[:, None], rows).mean(axis=-1)),
            pair_mean(space.numeric_distance(rows[:, None], rows)),
            np.sort(to_real, axis=1)[:, :5].mean() if len(real) else np.nan,
        ]


def summarise(marks: pd.DataFrame) -> dict[str, stats.Estimate]:
    """Each measure's mean over queries, with its interval."""
    return {name: (stats.share if name in SHARES else stats.mean)(marks[name]) for name in marks}
