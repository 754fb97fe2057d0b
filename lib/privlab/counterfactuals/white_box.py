"""A model seen from inside: its inputs, its trees or weights, and what a goal asks of its score.

A proof is only as good as this reading, so it is checked against the model's own predictions.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn import ensemble
from sklearn.tree import BaseDecisionTree

from privlab.counterfactuals import trees
from privlab.counterfactuals.adapters import EstimatorAdapter, unwrapped
from privlab.counterfactuals.batching import Batch, Task
from privlab.counterfactuals.feature_space import Array, changed
from privlab.counterfactuals.model import IntervalGoal, describe
from privlab.errors import InputError

FORESTS = (
    *(BaseDecisionTree, ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    *(ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
)
BOOSTING = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
HISTOGRAMS = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
CHECKED_ROWS, MAX_KNOTS = 300, 2000
TIE = 1e-5  # a lead of less than this is taken for none


def _refused(why: str) -> InputError:
    return InputError(f"method 'exact' cannot read this model: {why}; use 'search' or 'exhaustive'")


def _numbers(table: Any, levels: list[Any] | None = None) -> Array:
    """(rows, inputs). A categorical column gives its codes, among the model's `levels` if any."""
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if not isinstance(table, pd.DataFrame):
        return np.array(table.toarray() if sparse.issparse(table) else table, dtype=float)
    known, columns = iter(levels or []), []
    for _, column in table.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes = column.cat.set_categories(next(known, column.cat.categories)).cat.codes
            column = codes.where(codes >= 0)
        columns.append(column.to_numpy(dtype=float, na_value=np.nan))
    return np.column_stack(columns)


def _single(table: Any, levels: list[Any] | None = None) -> Array:
    return _numbers(table, levels).astype(np.float32).astype(float)


def _levels_of(booster: Any) -> list[Any]:
    """Those that XGBoost was trained on, for each categorical column."""
    if "c" not in (booster.feature_types or ()):
        return []
    columns = booster.get_categories(export_to_arrow=True).to_arrow() or []
    return [levels.to_pylist() for _, levels in columns if levels is not None]


def _for_xgboost(levels: list[Any], table: Any) -> Array:
    numbers = _single(table, levels)
    if sparse.issparse(table):  # it takes what is left out as missing
        stored = table.tocsr().copy()
        stored.data[:] = 1
        numbers[stored.toarray() == 0] = np.nan
    return numbers


def _read(final: Any) -> tuple[list[trees.Nodes] | None, Callable[[Any], Array]]:
    """The estimator's trees, or None if it is linear; and how it turns a table into numbers."""
    library = {kind.__module__.partition(".")[0] for kind in type(final).__mro__}
    if "lightgbm" in library:
        booster = getattr(final, "booster_", final)
        return list(trees.of_lightgbm(booster)), lambda it: _numbers(it, booster.pandas_categorical)
    if "xgboost" in library:
        booster = final.get_booster() if hasattr(final, "get_booster") else final
        if booster is not final and hasattr(final, "best_iteration"):
            booster = booster[: final.best_iteration + 1]
        return list(trees.of_xgboost(booster)), partial(_for_xgboost, _levels_of(booster))
    if "catboost" in library:
        if final.get_cat_feature_indices():
            raise _refused("CatBoost turns categories into statistics; one-hot encode them first")
        return list(trees.of_catboost(final)), _single
    if isinstance(final, FORESTS):
        return list(trees.of_forest(final)), _single
    if isinstance(final, BOOSTING):
        return list(trees.of_gradient_boosting(final)), _single
    if isinstance(final, HISTOGRAMS):
        prepare = final._preprocess_X  # noqa: SLF001 (it encodes and moves the categories)
        return list(trees.of_histogram_boosting(final)), lambda it: prepare(it, reset=False)
    if hasattr(final, "coef_"):
        return None, _numbers
    raise _refused(f"a {type(final).__name__} is neither linear nor an ensemble of trees")


class WhiteBox:
    """Scores are (rows, outputs): log-odds, a forest's probabilities, or a regression's value."""

    def __init__(self, batch: Batch) -> None:
        self.space, self.adapter = batch.space, batch.model.adapter
        if not isinstance(self.adapter, EstimatorAdapter):
            raise _refused("it needs a fitted estimator or booster, and no function or module")
        if batch.model.has_own_rule:
            raise _refused("it decides by a rule of its own")
        self.steps, final = unwrapped(self.adapter.model)
        self.gives_shares = isinstance(final, FORESTS)
        try:
            found, self._to_numbers = _read(final)
            self.trees = None if found is None else trees.Trees.joined(found)
            self.weights = (
                np.empty((0, 0)) if self.trees else np.atleast_2d(_numbers(final.coef_)).T
            )
            self.offset = np.atleast_1d(0 if self.trees else final.intercept_)
            rows = self.space.train[:: max(1, len(self.space.train) // CHECKED_ROWS)]
            self._calibrate(batch, rows)
            self.owner = self._owners(rows)
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            raise error if isinstance(error, InputError) else _refused(describe(error)) from error

    def inputs(self, rows: Array) -> Array:
        table = self.adapter.given(self.space.decode(rows))
        for step in self.steps:
            table = step.transform(table)
        return self._to_numbers(table)

    def varied(self, base: Array, j: int, values: Array) -> Array:
        """The inputs of `base`, with each of these values for feature `j`."""
        rows = np.tile(base, (len(values), 1))
        rows[:, j] = values
        return self.inputs(rows)

    def knots(self, j: int) -> Array:
        """Of feature `j`'s values in training: all of its levels, or a spread of its numbers."""
        seen = self.space.seen[j]
        return (
            seen[np.linspace(0, len(seen) - 1, min(len(seen), MAX_KNOTS)).astype(int)]
            if self.space.numeric[j]
            else seen
        )

    def _calibrate(self, batch: Batch, rows: Array) -> None:
        """Find the constant that boosters start from, and check the whole reading."""
        inputs, goal = self.inputs(rows), batch.goals[0]
        ours = (self.trees.score(inputs) if self.trees else inputs @ self.weights) + self.offset
        theirs = batch.model.predict(self.space.decode(rows), goal).values.astype(float)
        if not isinstance(goal, IntervalGoal) and not self.gives_shares:
            ours = np.pad(ours, [(0, 0), (1, 0)]) if ours.shape[1] == 1 else ours
            if batch.model.output == "labels":
                if self.trees or (ours.argmax(axis=1) != theirs.argmax(axis=1)).any():
                    raise _refused("it gives only labels")
                return
            clear = theirs.min(axis=1) >= min(1e-3, np.quantile(theirs.min(axis=1), 0.9))
            if self.trees:
                lacking = np.log(np.maximum(theirs[clear], 1e-300)) - ours[clear]
                offset = np.median(lacking - lacking[:, :1], axis=0)
                ours, self.offset = ours + offset, offset[-self.trees.nodes.values.shape[1] :]
            ours = special.softmax(ours, axis=1)
        elif self.trees:
            self.offset = np.median(theirs - ours, axis=0)
            ours = ours + self.offset
        if not np.allclose(ours, theirs, rtol=0, atol=2e-5 * max(1, np.abs(theirs).max())):
            raise _refused("its predictions are not a plain function of its trees or weights")

    def _owners(self, rows: Array) -> Array:
        """(inputs,): the one feature that each depends on, or -1."""
        space, usual = self.space, self.inputs(rows)
        reads = np.zeros((len(space.names), usual.shape[1]), dtype=bool)
        for j in range(len(space.names)):
            shuffled = rows.copy()
            shuffled[:, j] = np.roll(rows[:, j], 1)
            reads[j] = changed(self.inputs(shuffled), usual).any(axis=0)
            values = np.append(self.knots(j), space.train[np.isnan(space.train[:, j]), j][:1])
            reads[j] |= changed(self.varied(rows[0], j, values), usual[0]).any(axis=0)
        if (reads.sum(axis=0) > 1).any():
            raise _refused("a step of its preprocessing mixes several columns")
        return np.where(reads.any(axis=0), reads.argmax(axis=0), -1)

    def demands(self, task: Task) -> list[tuple[Array, float]]:
        """(w, least) for each w · score ≥ least that a hit must meet, net of the offset."""
        outputs = (self.trees.nodes.values if self.trees else self.weights).shape[1]
        offset = np.resize(self.offset, outputs)
        return [(w, least - w @ offset) for w, least in self._demands(task, outputs)]

    def _demands(self, task: Task, outputs: int) -> list[tuple[Array, float]]:
        goal = task.goal
        if isinstance(goal, IntervalGoal):
            ends = (np.ones(1), goal.low), (-np.ones(1), -goal.high)
            return [(w, least) for w, least in ends if np.isfinite(least)]
        classes = np.eye(outputs) if outputs > 1 else np.array([[0.0], [1.0]])
        own, rivals = classes[goal.index], np.delete(classes, goal.index, axis=0)
        share = task.aim or goal.threshold or 0.5
        found = []
        if len(rivals) > 1 or share >= 0.5:
            found = [(own - rival, TIE) for rival in rivals]
        if not self.gives_shares:
            # With several classes a threshold asks for more than this, which is checked afterwards.
            odds = float(special.logit(min(share, 1 - 1e-7))) - TIE / 10
            return found + [(own - rival, odds) for rival in rivals]
        if goal.threshold is not None:
            return [*found, (own, goal.threshold - TIE / 10)]
        return found + [((1 - share) * own - share * rival, -TIE / 10) for rival in rivals]
