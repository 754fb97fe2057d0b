"""Evaluates sets of counterfactuals. Validity and constraints are checked here from scratch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from privlab import stats
from privlab.counterfactuals.costs import Costs
from privlab.counterfactuals.feature_space import Array, Space, changed
from privlab.counterfactuals.plausibility import plausibility
from privlab.studies.counterfactuals.classifiers import probability_of

SHARES = {"usable", "coverage", "violations", "classifier_fooled", "independent_agreement"}


def breaks_constraints(
    before: pd.DataFrame,
    after: pd.DataFrame,
    constraints: dict[str, Any],
    ordered: dict[str, list],
    derived: Sequence[Any] = (),
) -> Array:
    """Which rows of `after` break a constraint. Shares no code with the search that it audits."""
    before, after = before.reset_index(drop=True), after.reset_index(drop=True)
    differs = (before != after) & ~(before.isna() & after.isna())
    broken = differs[frozen := constraints.get("frozen", [])].any(axis=1)
    # Nobody acts on a derived column. If it is frozen, one of its terms follows in its place.
    actions = differs.drop(columns=list(derived)).sum(axis=1) - len({*derived} & {*frozen})
    broken |= actions > constraints.get("max_changes", before.shape[1])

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


def pairs(distances: Array) -> Array:
    """The entries for distinct pairs of rows. One row alone has no diversity."""
    return distances[np.triu_indices(len(distances), 1)] if len(distances) != 1 else np.zeros(1)


class Evaluator:
    """Evaluates explanations of one model's decisions on one set of queries."""

    def __init__(
        self,
        model: Any,
        train: pd.DataFrame,
        queries: pd.DataFrame,
        ordered: dict[str, list],
        derived: Sequence[Any] = (),
    ) -> None:
        self.model, self.queries, self.ordered, self.derived = model, queries, ordered, derived
        # The lesson's models, probes and sliders take numbers as written, and the rest as levels.
        self.space = Space(train, ordered=ordered, scaled=False).including(queries)
        # For each query, the position in `classes_` of the class that it does not get.
        self.wanted = pd.Series(model.predict(queries) == model.classes_[0], queries.index, int)
        sample, self.people = train.head(5000), self.space.train[-1000:]
        given = model.predict(sample)
        self.real = [self.space.encode(sample[given == label]) for label in model.classes_]

    def before_and_after(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Each counterfactual's query and the counterfactual, on the same index."""
        return self.queries.loc[rows["query"]].set_axis(rows.index), rows[self.space.names]

    def probability(self, label: Any, rows: Array) -> Array:
        """The probability that these encoded rows get what the query `label` wants."""
        return probability_of(self.model, self.space.decode(rows), self.wanted[label])

    def accepted(self, rows: pd.DataFrame, *models: Any) -> pd.Series:
        """For each query, the share of its rows to which these models give the wanted class."""
        features, wanted = rows[self.space.names], self.wanted[rows["query"]]
        return self.per_query(
            rows, np.mean([probability_of(it, features, wanted) > 0.5 for it in models], axis=0)
        )

    def per_query(self, rows: pd.DataFrame, values: Any) -> pd.Series:
        """Average the rows' values by query, the unit that intervals treat as independent."""
        by_query = pd.Series(np.asarray(values, dtype=float), rows["query"]).groupby(level=0)
        return by_query.mean().reindex(self.queries.index)

    def share_of(self, rows: pd.DataFrame, test: Callable[..., bool]) -> stats.Estimate:
        """The share of counterfactuals for which `test(query, row)` is true."""
        before, after = self.before_and_after(rows)
        outcomes = [test(before.loc[label], after.loc[label]) for label in rows.index]
        return stats.share(self.per_query(rows, outcomes))

    def evaluate(self, rows: pd.DataFrame, k: int, constraints: dict | None = None) -> pd.DataFrame:
        """One row of measures per query. Distances are over usable rows; NaN if there are none."""
        before, after = self.before_and_after(rows)
        probability = probability_of(self.model, after, self.wanted[rows["query"]])
        sound = (probability > 0.5) & (probability >= (constraints or {}).get("threshold", 0))
        sound &= ~breaks_constraints(before, after, constraints or {}, self.ordered, self.derived)
        usable = rows[sound & ~rows.duplicated(["query", *self.space.names])]
        found, owners = self.space.encode(usable), usable["query"].to_numpy()
        queries = zip(self.queries.index, self.space.encode(self.queries), strict=True)
        measured = [self._measure(label, query, found[owners == label]) for label, query in queries]
        scores = pd.DataFrame(measured, self.queries.index)
        count = usable["query"].value_counts().reindex(self.queries.index, fill_value=0)
        scores.insert(0, "usable", count / k)
        scores.insert(1, "coverage", (count > 0).astype(float))
        scores.insert(2, "violations", self.per_query(rows, ~sound))
        typical = plausibility(self.space, found, self.people)
        scores["plausibility"] = self.per_query(usable, typical)
        return scores

    def _measure(self, label: Any, query: Array, rows: Array) -> dict[str, float]:
        space = self.space
        to_real = space.distance(rows[:, None], self.real[self.wanted[label]])  # (rows, real rows)
        actions = np.where([name in self.derived for name in space.names], query, rows)
        measures = {
            "features_changed": changed(rows, query).sum(axis=1),
            "numeric_distance": space.numeric_distance(rows, query),
            "category_distance": space.category_distance(rows, query),
            "distance": space.distance(rows, query),
            "cost": Costs(space)(query, actions),
            "diversity": pairs(changed(rows[:, None], rows).mean(axis=-1)),
            "numeric_diversity": pairs(space.numeric_distance(rows[:, None], rows)),
            "distance_to_data": np.sort(to_real, axis=1)[:, :5],
        }
        return {name: each.mean() if each.size else np.nan for name, each in measures.items()}


def summarise(scores: pd.DataFrame) -> dict[str, stats.Estimate]:
    """Each measure's mean over queries, with its interval."""
    return {name: (stats.share if name in SHARES else stats.mean)(scores[name]) for name in scores}


def zero_slope(evaluator: Evaluator) -> Array:
    """For each query, the share of numeric features along which the model is exactly flat."""
    space, queries, flat = evaluator.space, evaluator.queries, []
    model, wanted = evaluator.model, evaluator.wanted
    for j in np.flatnonzero(space.numeric):
        # Both probes lie just past the query, which may itself sit on one of a tree's splits.
        name, step = space.names[j], 1e-3 * space.mad[j]
        near, far = queries.copy(), queries.copy()
        near[name], far[name] = queries[name] + step, queries[name] + 2 * step
        flat.append(probability_of(model, near, wanted) == probability_of(model, far, wanted))
    return np.mean(flat, axis=0) if flat else np.full(len(queries), np.nan)


def survival(
    evaluator: Evaluator, rows: pd.DataFrame, others: Mapping[str, Sequence[Any]], seed: int
) -> pd.DataFrame:
    """For each query, the share of its rows that each group of other models accepts.

    `survives_noise` is the share that its own model accepts when the advice is followed loosely.
    """
    space, rng = evaluator.space, np.random.default_rng(seed)
    # Ten attempts to follow each piece of advice, missing each number by about half a MAD.
    attempts = rows.loc[rows.index.repeat(10)]
    exact = space.encode(attempts)
    missed = space.snap(exact + rng.normal(0, 0.5, exact.shape) * space.mad * space.numeric)
    noisy = space.decode(missed).assign(query=attempts["query"].to_numpy())
    survived = {name: evaluator.accepted(rows, *models) for name, models in others.items()}
    return pd.DataFrame(survived | {"survives_noise": evaluator.accepted(noisy, evaluator.model)})
