"""The entry point: checks the request, runs a method, and re-checks what it returns."""

import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from privlab.counterfactuals import aiming
from privlab.counterfactuals.batching import Batch, Method, Task, Verdicts
from privlab.counterfactuals.constraints import Constraints, Infeasible
from privlab.counterfactuals.costs import Costs
from privlab.counterfactuals.dependencies import Dependencies
from privlab.counterfactuals.explanation import Explanation, Option, Outcome, assemble
from privlab.counterfactuals.feature_space import Array, Space, as_list, by_feature, distinct
from privlab.counterfactuals.frames import conform, native_form, to_pandas
from privlab.counterfactuals.model import Goal, Model, Prediction, describe
from privlab.counterfactuals.one_hot import checked_groups, find_groups
from privlab.counterfactuals.orderings import checked_orderings, find_orderings
from privlab.errors import InputError, require_numbers, unknown

LIMITS = dict.fromkeys(["k", "budget", "max_changes"], (1, np.inf)) | {"seed": (0, np.inf)}
METHODS = ("search", "exact", "dice", "wachter", "spheres", "nearest", "exhaustive")
QUERIES_PER_BATCH = 256
SAMPLE_ROWS = 1000


def method_named(name: Any) -> Method:
    if not isinstance(name, str) or name not in METHODS:
        raise unknown("method", getattr(name, "__name__", name), METHODS)
    return getattr(import_module(__package__), name.capitalize())()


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
        steps: By feature, the step in which it moves, in place of the one that is found.
        derived: By feature, the function of a frame that gives it. Sums, differences, products and
            ratios are found, unless the feature is given None.
        effects: By feature, a function of a frame. The feature moves by as much as that does.
        orderings: (a, b, offset) for each rule a ≤ b + offset, in place of those that are found.
    """

    def __init__(
        self,
        model: Any,
        train_features: Any,
        *,
        encode: Callable[[pd.DataFrame], Any] | None = None,
        classes: Iterable[Any] | None = None,
        output: str | None = None,
        categorical: Sequence[Hashable] = (),
        ordered: Mapping[Any, Sequence[Any]] | None = None,
        one_hot: Sequence[Sequence[Hashable]] | None = None,
        codes: Mapping[Any, Iterable[Any]] | None = None,
        steps: Mapping[Any, float] | None = None,
        derived: Mapping[Any, Callable[[Any], Any] | None] | None = None,
        effects: Mapping[Any, Callable[[Any], Any]] | None = None,
        orderings: Iterable[Sequence[Any]] | None = None,
    ) -> None:
        native = native_form(train_features)
        train_features = to_pandas("train_features", train_features)
        if train_features.empty or not train_features.columns.is_unique:
            raise InputError("train_features must have rows, and columns with distinct names")
        chosen = np.random.default_rng(0).permutation(len(train_features))[:SAMPLE_ROWS]
        sample = train_features.iloc[chosen].reset_index(drop=True)
        self._model = Model(model, sample, encode, classes, output, native)
        categorical = [*as_list(categorical), *self._model.adapter.categorical(sample)]
        if one_hot is None:
            unordered = ~train_features.columns.isin(list(by_feature("ordered", ordered)))
            groups = find_groups(train_features.loc[:, unordered])
        else:
            groups = checked_groups(one_hot, train_features)
        self._space = space = Space(train_features, categorical, ordered, groups, codes, steps)
        self._sample = space.train[chosen]
        self._keep_to_known_dates()
        self._dependencies = Dependencies(space, self._sample, native, derived, effects)
        if orderings is None:
            self._orderings = find_orderings(space, self._dependencies.related())
        else:
            self._orderings = checked_orderings(space, orderings)
        self._probes = aiming.probe(self._model, self._dependencies, self._sample)

    @property
    def steps(self) -> dict[Any, float]:
        """The step in which each column of numbers moves."""
        space, derived = self._space, self._dependencies.derived
        own = (j for j in range(len(space.names)) if space.is_amount(j) and j not in derived)
        return {space.names[j]: float(f"{space.step[j]:.12g}") for j in own}

    @property
    def formulas(self) -> dict[Any, str]:
        """The derived columns that were found, and how each is computed."""
        names = self._space.names
        return {names[j]: it.written(names) for j, it in self._dependencies.formulas.items()}

    @property
    def orderings(self) -> list[tuple[Any, Any, float]]:
        """(a, b, offset) for each rule a ≤ b + offset that advice keeps to."""
        return self._orderings.named()

    def _keep_to_known_dates(self) -> None:
        """A model that one-hot encodes its dates or decimals fails on any that it has not seen."""
        space = self._space
        for j in space.scales:
            seen = space.seen[j]
            possible = space.listed.get(j, seen[:-1] + space.step[j])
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
        queries: Any,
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
        weights: Mapping[Any, float | Mapping[str, float]] | None = None,
        threshold: float | None = None,
        robust: bool = True,
        budget: int = 5000,
        seed: int = 0,
    ) -> Explanation:
        """Up to `k` counterfactuals for each query, cheapest first.

        Args:
            queries: The rows to explain. Columns that the model was not trained on are ignored.
            target: One of the model's labels, "opposite", or (low, high) for a regression.
            method: "search", "exact", "dice", "wachter", "spheres", "nearest" or "exhaustive", or
                an instance such as `Search(diversity=4)`.
            frozen: Features that may not change.
            ranges: Inclusive (low, high) by feature; None leaves an end open.
            allowed: The values that a feature may have.
            direction: "increase" or "decrease", by feature.
            max_delta: How far a feature may move from the query's value.
            max_changes: How many features may change.
            predicate: `f(row)` or `f(row, query)`, on Series; must be true of every result.
            weights: What a feature's cost is multiplied by, or that by "increase" and "decrease".
            threshold: The least probability that the target class must get.
            robust: With no threshold, aim far enough past the boundary to survive retraining.
            budget: The most candidate rows to send to the model, per query.
        """
        changes = 1 if max_changes is None else max_changes
        require_numbers(LIMITS, k=k, budget=budget, max_changes=changes, seed=seed)
        solver: Any = method if hasattr(type(method), "solve") else method_named(method)
        model, goals = self._model, self._model.goals(target, threshold)
        queries, unfit = conform(self._space, queries)
        fit = queries.loc[unfit == "", list(self._space.columns)].astype(self._space.columns)
        space = self._space.including(fit)
        rules = Constraints(
            space, frozen, ranges, allowed, direction, max_delta, max_changes, predicate
        )
        dependencies = self._dependencies.for_request(space, np.flatnonzero(rules.frozen).tolist())
        costs = Costs(space, weights, dependencies.derived)
        accepted = {goal: self._sample[goal.margin(model.on_sample(goal)) > 0] for goal in goals}
        aims = robust and threshold is None and getattr(solver, "aims_past_boundary", True)
        aim_for = {g: aiming.aim(model, g, self._probes, space) if aims else None for g in goals}

        def task_for(query: Array, now: Verdicts | Exception) -> Task | Outcome:
            if isinstance(now, Exception):
                return Outcome(f"the model failed on this query ({describe(now)})")
            goal = self._goal_for(now.prediction, goals)
            if now.margins[goal][0] > 0:
                return Outcome("the query already has the target outcome", needed=False)
            try:
                box = replace(
                    rules.box(query, dependencies.derived),
                    orderings=self._orderings.admitting(query),
                )
            except Infeasible as conflict:
                return Outcome(str(conflict), bound=np.inf)
            outcomes = None
            if dependencies:
                outcomes = replace(box, max_changes=len(space.columns))
                box = box.of_actions(dependencies.derived, list(dependencies.effects))
            if not box.movable.any():
                return Outcome("the constraints let no feature change", bound=np.inf)
            # A stream of its own makes a query's result independent of the rest of the batch.
            rng = np.random.default_rng([seed, zlib.crc32(query.tobytes())])
            doubt, aim = model.doubt(goal), aim_for[goal]
            return Task(box, outcomes, costs, goal, k, budget, rng, accepted[goal], doubt, aim)

        found = {i: Outcome(reason) for i, reason in enumerate(unfit) if reason}
        rows, positions = space.encode(fit), np.flatnonzero(unfit == "")
        for first in range(0, len(rows), QUERIES_PER_BATCH):
            part = slice(first, first + QUERIES_PER_BATCH)
            batch = Batch(model, space, goals, rules.predicate, dependencies)
            plans = list(map(task_for, rows[part], batch.predict(list(rows[part, None]), True)))
            batch.tasks = [plan for plan in plans if isinstance(plan, Task)]
            aiming.solve(solver, batch)
            checked = _recheck(batch)
            for i, plan in zip(positions[part], plans, strict=True):
                found[i] = checked[plan] if isinstance(plan, Task) else plan
        return assemble(space, self._sample, queries, [found[i] for i in range(len(queries))])

    def _goal_for(self, prediction: Prediction, goals: list[Goal]) -> Goal:
        if len(goals) == 1:
            return goals[0]
        if prediction.labels is not None:
            return goals[1 - self._model.classes.index(prediction.labels[0])]
        return goals[1 - int(prediction.values[0, :2].argmax())]


def _recheck(batch: Batch) -> dict[Task, Outcome]:
    """Keep only rows that the model, asked afresh and by its own rule, accepts."""
    found, answers = {}, {}
    for task in batch.tasks:
        tried = f"no more found in {len(task.known):,} tries (the budget is {task.budget:,})"
        tried = "no permitted row gets the target outcome" if np.isinf(task.bound) else tried
        found[task] = Outcome(task.shortfall or tried, task.goal, task.aim, task.bound)
        if task.answer is not None and len(task.answer):
            actions = distinct(task.answer)
            answers[task] = actions[np.argsort(task.cost(actions), kind="stable")]
    led_to = {task: rows for task, (rows, _) in batch.outcomes(answers).items()}
    replies = batch.predict(list(led_to.values()), own_rule=True)
    for (task, rows), verdicts in zip(led_to.items(), replies, strict=True):
        outcome = found[task]
        if isinstance(verdicts, Exception):
            outcome.reason = f"the model failed ({describe(verdicts)})"
            continue
        valid = verdicts.margins[task.goal] > 0
        if not valid.all():
            outcome.reason = "the model rejected some rows when asked again"
        elif len(rows) == task.k:
            outcome.reason = ""
        scores = batch.model.reported(verdicts.prediction, task.goal)
        each = zip(rows, answers[task], scores, task.cost(answers[task]), strict=True)
        outcome.options = [
            Option(task.box.query, *it) for it, kept in zip(each, valid, strict=True) if kept
        ]
    return found
