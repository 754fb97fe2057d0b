"""The entry point: checks the request, runs a method, and re-checks what it returns."""

import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from privlab.counterfactuals.batching import Batch, Method, Task
from privlab.counterfactuals.constraints import Constraints, Infeasible
from privlab.counterfactuals.dice import Dice
from privlab.counterfactuals.exhaustive_search import Exhaustive
from privlab.counterfactuals.feature_space import (
    Array,
    Space,
    as_list,
    by_feature,
    check_table,
    distinct,
    require_pandas,
)
from privlab.counterfactuals.growing_spheres import Spheres
from privlab.counterfactuals.model import Goal, Model, Prediction, describe
from privlab.counterfactuals.nearest_neighbours import Nearest
from privlab.counterfactuals.one_hot import checked_groups, find_groups
from privlab.counterfactuals.random_search import Search
from privlab.counterfactuals.wachter import Wachter
from privlab.errors import InputError, require_numbers, unknown

LIMITS = dict.fromkeys(["k", "budget", "max_changes"], (1, np.inf)) | {"seed": (0, np.inf)}
METHODS: dict[str, Method] = {
    "search": Search(),
    "dice": Dice(),
    "wachter": Wachter(),
    "spheres": Spheres(),
    "nearest": Nearest(),
    "exhaustive": Exhaustive(),
}
QUERIES_PER_BATCH = 256
SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Explanation:
    """`rows`: `query`, the features, `score`. `status`: `query`, `found`, `reason`."""

    rows: pd.DataFrame
    status: pd.DataFrame


@dataclass
class _Outcome:
    rows: Array
    scores: Array
    reason: str


class Explainer:
    """Finds small changes to a row that change a model's decision.

    Args:
        model: A fitted scikit-learn estimator or Pipeline, a CatBoost, LightGBM or XGBoost model,
            a torch module, or a function of a DataFrame.
        train_features: The model's training rows, without the label. They give each feature's
            dtype, range, precision and scale.
        encode: Turns a DataFrame into the model's input, if the model does not take raw columns.
        classes: The labels of a module's or function's outputs. By default 0, 1, ...
        output: What a module or function returns: "probabilities", "logits" or "labels". By
            default this is judged from its output on training rows.
        categorical: Columns of numbers that are really categories.
        ordered: The order of a category's levels, lowest first, for `direction` and `ranges`.
        one_hot: The columns of each one-hot group. By default they are found from the data.
        codes: By feature, special values such as -9 or 999. By default they are found likewise.
    """

    def __init__(
        self,
        model: Any,
        train_features: pd.DataFrame,
        *,
        encode: Callable[[pd.DataFrame], Any] | None = None,
        classes: Iterable[Any] | None = None,
        output: str | None = None,
        categorical: Sequence[Hashable] = (),
        ordered: Mapping[Any, Sequence[Any]] | None = None,
        one_hot: Sequence[Sequence[Hashable]] | None = None,
        codes: Mapping[Any, Iterable[Any]] | None = None,
    ) -> None:
        check_table(train_features)
        chosen = np.random.default_rng(0).permutation(len(train_features))[:SAMPLE_ROWS]
        sample = train_features.iloc[chosen].reset_index(drop=True)
        self._model = Model(model, sample, encode, classes, output)
        categorical = [*as_list(categorical), *self._model.adapter.categorical(sample)]
        if one_hot is None:
            unordered = ~train_features.columns.isin(list(by_feature("ordered", ordered)))
            groups = find_groups(train_features.loc[:, unordered])
        else:
            groups = checked_groups(one_hot, train_features)
        self._space = Space(train_features, categorical, ordered, groups, codes)
        self._sample = self._space.train[chosen]
        self._keep_to_known_dates()

    def _keep_to_known_dates(self) -> None:
        """A model that one-hot encodes its dates or decimals fails on any that it has not seen."""
        space = self._space
        for j in space.scales:
            seen = space.seen[j]
            possible = space.listed.get(j, seen[:-1] + 1 / space.resolution[j])
            new = np.setdiff1d(possible[(possible > seen[0]) & (possible < seen[-1])], seen)
            rows = self._sample[: len(new)].copy()
            rows[:, j] = new[: len(rows)]
            frame = space.decode(rows)
            try:
                if len(frame):
                    self._model.adapter.scores(frame)
            except Exception:  # the user's model may raise anything
                space.listed[j] = seen

    def explain(
        self,
        queries: pd.DataFrame | pd.Series,
        target: Any = "opposite",
        k: int = 4,
        method: str | Method = "search",
        *,
        frozen: Iterable[Hashable] = (),
        ranges: Mapping[Any, tuple[Any, Any]] | None = None,
        allowed: Mapping[Any, Iterable[Any]] | None = None,
        direction: Mapping[Any, str] | None = None,
        max_delta: Mapping[Any, float] | None = None,
        max_changes: int | None = None,
        predicate: Callable[..., Any] | None = None,
        threshold: float | None = None,
        budget: int = 5000,
        seed: int = 0,
    ) -> Explanation:
        """Up to `k` counterfactuals for each query, cheapest first.

        Args:
            queries: The rows to explain. Columns that the model was not trained on are ignored.
            target: One of the model's labels, "opposite", or (low, high) for a regression.
            method: "search", "dice", "wachter", "spheres", "nearest" or "exhaustive", or an
                instance such as `Search(diversity=4)`.
            frozen: Features that may not change.
            ranges: Inclusive (low, high) by feature; None leaves an end open.
            allowed: The values that a feature may have.
            direction: "increase" or "decrease", by feature.
            max_delta: How far a feature may move from the query's value.
            max_changes: How many features may change.
            predicate: `f(row)` or `f(row, query)`, on Series; must be true of every result.
            threshold: The least probability that the target class must get.
            budget: The most candidate rows to send to the model, per query.
        """
        changes = 1 if max_changes is None else max_changes
        require_numbers(LIMITS, k=k, budget=budget, max_changes=changes, seed=seed)
        if not hasattr(type(method), "solve") and method not in METHODS:
            raise unknown("method", getattr(method, "__name__", method), METHODS)
        solver = METHODS[method] if isinstance(method, str) else method
        goals = self._model.goals(target, threshold)
        queries, unfit = self._conform(queries)
        fit = queries[unfit == ""].astype(self._space.columns)
        space = self._space.including(fit)
        rules = Constraints(
            space, frozen, ranges, allowed, direction, max_delta, max_changes, predicate
        )
        accepted = {
            goal: self._sample[goal.margin(self._model.read(self._model.sample_output, goal)) > 0]
            for goal in goals
        }

        def task_for(query: Array, prediction: Prediction | Exception) -> Task | str:
            if isinstance(prediction, Exception):
                return f"the model failed on this query ({describe(prediction)})"
            goal = self._goal_for(prediction, goals)
            if goal.margin(prediction)[0] > 0:
                return "the query already has the target outcome"
            try:
                box = rules.box(query)
            except Infeasible as conflict:
                return str(conflict)
            if not box.movable.any():
                return "the constraints let no feature change"
            # A stream of its own makes a query's result independent of the rest of the batch.
            rng = np.random.default_rng([seed, zlib.crc32(query.tobytes())])
            return Task(box, goal, k, budget, rng, accepted[goal], self._model.doubt(goal))

        outcomes = {i: self._nothing(reason) for i, reason in enumerate(unfit) if reason}
        rows, positions = space.encode(fit), np.flatnonzero(unfit == "")
        for first in range(0, len(rows), QUERIES_PER_BATCH):
            part = slice(first, first + QUERIES_PER_BATCH)
            batch = Batch(self._model, space, goals[0], rules.predicate)
            plans = list(map(task_for, rows[part], batch.predict(list(rows[part, None]), True)))
            batch.tasks = [plan for plan in plans if isinstance(plan, Task)]
            if batch.tasks:
                solver.solve(batch)
            checked = self._recheck(batch)
            for i, plan in zip(positions[part], plans, strict=True):
                outcomes[i] = checked[plan] if isinstance(plan, Task) else self._nothing(plan)
        return _assemble(space, queries.index, [outcomes[i] for i in range(len(queries))])

    def _conform(self, queries: pd.DataFrame | pd.Series) -> tuple[pd.DataFrame, Array]:
        """The queries' feature columns, and for each row why the training dtypes cannot hold it."""
        if isinstance(queries, pd.Series):
            queries = queries.to_frame().T
        require_pandas("queries", queries)
        if missing := [name for name in self._space.columns if name not in queries]:
            raise InputError(f"queries lack the columns {missing}")
        if not queries.index.is_unique:
            raise InputError("queries repeat an index label; call reset_index(drop=True) first")
        queries = queries[list(self._space.columns)]
        unfit = np.full(len(queries), "", dtype=object)
        for name, dtype in self._space.columns.items():
            if queries[name].dtype != dtype:
                for i, value in enumerate(queries[name].tolist()):
                    if not _holds(dtype, value):
                        unfit[i] = f"{name!r} is {value!r}, which its dtype ({dtype}) cannot hold"
        for j in self._space.scales:
            column = queries[self._space.names[j]]
            if column.dtype.kind in "OU":  # which can hold anything
                for i in np.flatnonzero(column.notna()).tolist():
                    try:
                        self._space.number(j, column.iloc[i])
                    except InputError as fault:
                        unfit[i] = str(fault)
        return queries, unfit

    def _goal_for(self, prediction: Prediction, goals: list[Goal]) -> Goal:
        if len(goals) == 1:
            return goals[0]
        if prediction.labels is not None:
            return goals[1 - self._model.classes.index(prediction.labels[0])]
        return goals[1 - int(prediction.values[0, :2].argmax())]

    def _nothing(self, reason: str) -> _Outcome:
        return _Outcome(self._sample[:0], np.empty(0), reason)

    def _recheck(self, batch: Batch) -> dict[Task, _Outcome]:
        """Keep only rows that the model, asked afresh and by its own rule, accepts."""
        outcomes, answers = {}, {}
        for task in batch.tasks:
            tried = f"no more found in {len(task.margins):,} tries (the budget is {task.budget:,})"
            outcomes[task] = self._nothing(task.shortfall or tried)
            if task.answer is not None and len(task.answer):
                rows = distinct(task.answer)
                answers[task] = rows[np.argsort(task.cost(rows), kind="stable")]
        predictions = batch.predict(list(answers.values()), own_rule=True)
        for (task, rows), prediction in zip(answers.items(), predictions, strict=True):
            if isinstance(prediction, Exception):
                outcomes[task] = self._nothing(f"the model failed ({describe(prediction)})")
                continue
            valid = task.goal.margin(prediction) > 0
            reason = "" if len(rows) == task.k else outcomes[task].reason
            if not valid.all():
                reason = "the model rejected some rows when asked again"
            scores = self._model.reported(prediction, task.goal)
            outcomes[task] = _Outcome(rows[valid], scores[valid], reason)
        return outcomes


def _holds(dtype: Any, value: Any) -> bool:
    if pd.isna(value):
        return not (isinstance(dtype, np.dtype) and dtype.kind in "biu")
    if isinstance(dtype, pd.CategoricalDtype):
        return value in dtype.categories
    try:
        stored = pd.array([value], dtype=dtype)[0]
    except (TypeError, ValueError, OverflowError):
        return False
    return dtype.kind == "f" or bool(stored == value)


def _assemble(space: Space, labels: pd.Index, outcomes: list[_Outcome]) -> Explanation:
    def unused(name: str) -> str:
        return unused(name + "_") if name in space.columns else name

    labels, found = labels.to_flat_index(), np.array([len(o.rows) for o in outcomes], dtype=int)
    rows = space.decode(np.vstack([space.train[:0], *(outcome.rows for outcome in outcomes)]))
    rows.insert(0, unused("query"), labels.repeat(found))
    rows[unused("score")] = np.concatenate([np.empty(0), *(o.scores for o in outcomes)])
    status = {"query": labels, "found": found, "reason": [o.reason for o in outcomes]}
    return Explanation(rows, pd.DataFrame(status))
