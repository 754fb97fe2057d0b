"""Many small searches, few model calls.

A call to a model costs far more than a row does. So each query's search is written as a
generator that pauses at `yield from task.score(rows)`, and `Batch.run` answers all the paused
searches with one call.
"""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field
from itertools import accumulate, filterfalse, repeat
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from privlab.counterfactuals.box import Box
from privlab.counterfactuals.costs import Costs
from privlab.counterfactuals.dependencies import Dependencies
from privlab.counterfactuals.feature_space import Array, Space, row_keys
from privlab.counterfactuals.model import Goal, Model, Prediction, describe

T = TypeVar("T")
Steps = Generator[Array, Array, T]  # yields rows, is sent their margins, returns a T

ROWS_PER_CALL = 50_000


@dataclass(eq=False)
class Task:
    """One query's search: its problem, its own random stream, and all that it has tried."""

    box: Box  # of the actions
    outcomes: Box | None  # where they must lead, if some features follow others
    costs: Costs
    goal: Goal
    k: int
    budget: int
    rng: np.random.Generator
    accepted: Array  # training rows that meet the goal
    shortfall: str  # why there may be fewer than k rows
    aim: float | None = None  # the share that a row must get, where that is more than the goal asks
    answer: Array | None = None
    bound: float = np.nan  # no hit costs less, as far as that has been proved
    has_failed: bool = False  # on some row, in the model or the predicate

    def __post_init__(self) -> None:
        self.known: dict[bytes, float] = {}  # the goal's margin for each row that was tried
        self.tried = np.empty((0, len(self.box.query)))
        self.tried_costs, self.tried_margins = np.empty(0), np.empty(0)

    @property
    def remaining(self) -> int:
        return max(0, self.budget - len(self.known))

    @property
    def bar(self) -> float:
        """The goal's margin above which a row is a hit."""
        return 0.0 if self.aim is None else 1 + self.aim - 1e-9

    @property
    def needed(self) -> float:
        """The bar, on the scale of the goal's `progress`."""
        usual = getattr(self.goal, "threshold", None) or 0.5
        return float(self.goal.progress(np.array(1 + (self.aim or usual))))

    def cost(self, rows: Array) -> Array:
        return self.costs(self.box.query, rows)

    def ask(self, rows: Array, most: int) -> Steps[None]:
        """Send the model the first `most` of these rows that are permitted and new to it."""
        fresh = self._rows(filterfalse(self.known.__contains__, dict.fromkeys(row_keys(rows))))
        fresh = (
            fresh[self.box.contains(fresh)][: min(most, self.remaining)] if len(fresh) else fresh
        )
        if len(fresh):
            margins = yield fresh
            self.known.update(zip(row_keys(fresh), margins.tolist(), strict=True))
            self.tried = np.concatenate([self.tried, fresh])
            self.tried_costs = np.concatenate([self.tried_costs, self.cost(fresh)])
            self.tried_margins = np.concatenate([self.tried_margins, margins])

    def score(self, rows: Array, most: int | None = None) -> Steps[Array]:
        """Each row's margin over the bar: positive for a hit, and -inf if it is not permitted.

        No row reaches the model twice, and none once the budget is spent.
        """
        yield from self.ask(rows, len(rows) if most is None else most)
        return np.fromiter(map(self.known.get, row_keys(rows), repeat(-np.inf)), float) - self.bar

    def prove(self, bound: float) -> None:
        """Record that no hit costs less. A row on which the user's code failed might have."""
        self.bound = np.nan if self.has_failed else bound

    def _rows(self, keys: Iterable[bytes]) -> Array:
        return np.frombuffer(b"".join(keys)).reshape(-1, len(self.box.query))

    def has_tried(self, rows: Array) -> bool:
        """Whether the budget has lasted for these rows, which have just been scored."""
        return self.remaining > 0 or self.known.keys() >= set(row_keys(rows))

    def hits(self) -> Array:
        """Every counterfactual found so far, cheapest first."""
        found = np.flatnonzero(self.tried_margins > self.bar)
        return self.tried[found[np.argsort(self.tried_costs[found], kind="stable")]]

    def most_promising(self, count: int) -> Array:
        return self.tried[np.argsort(-self.tried_margins, kind="stable")[:count]]


class Verdicts(NamedTuple):
    prediction: Prediction
    margins: dict[Goal, Array]


@dataclass
class Batch:
    """The tasks that share model calls."""

    model: Model
    space: Space
    goals: list[Goal]  # those that a task may have; all read the model's output in the same way
    predicate: Callable[..., Any] | None
    dependencies: Dependencies
    tasks: list[Task] = field(default_factory=list)

    def predict(self, groups: list[Array], own_rule: bool = False) -> list[Verdicts | Exception]:
        """The model's output for each group of rows. A group that it fails on gets the error."""
        sizes = [len(rows) for rows in groups]
        if not groups:
            return []
        if len(groups) == 1 or sum(sizes) <= ROWS_PER_CALL:
            try:
                frame = self.space.decode(np.vstack(groups))
                whole = self.model.predict(frame, self.goals[0], own_rule)
            except Exception as error:  # the user's model may raise anything
                if len(groups) == 1:
                    return [error]
            else:
                margins = {goal: goal.margin(whole) for goal in self.goals}
                parts = [
                    slice(end - n, end) for n, end in zip(sizes, accumulate(sizes), strict=True)
                ]
                return [
                    Verdicts(whole.take(it), {g: margins[g][it] for g in margins}) for it in parts
                ]
        half = len(groups) // 2
        return self.predict(groups[:half], own_rule) + self.predict(groups[half:], own_rule)

    def outcomes(self, actions: dict[Task, Array]) -> dict[Task, tuple[Array, Array]]:
        """The rows that each task's actions lead to, and which of those are permitted."""
        if not self.dependencies or not actions:
            return {task: (rows, np.ones(len(rows), dtype=bool)) for task, rows in actions.items()}
        sizes = [len(rows) for rows in actions.values()]
        queries = np.repeat([task.box.query for task in actions], sizes, axis=0)
        whole = self.dependencies.outcomes(np.vstack(list(actions.values())), queries)
        parts = zip(actions, *(np.split(it, np.cumsum(sizes)[:-1]) for it in whole), strict=True)
        return {
            task: (rows, possible & (task.outcomes or task.box).contains(rows))
            for task, rows, possible in parts
        }

    def run(self, search: Callable[[Task], Steps[Array]], tasks: list[Task] | None = None) -> None:
        """Drive `search` for each task, in step, and store what it returns as the answer."""
        searches = {task: search(task) for task in (self.tasks if tasks is None else tasks)}
        replies: dict[Task, Any] = dict.fromkeys(searches)
        while replies:
            asked = {}
            for task, reply in replies.items():
                try:
                    asked[task] = searches[task].send(reply)
                except StopIteration as finished:
                    task.answer = finished.value
            replies = {task: np.full(len(rows), -np.inf) for task, rows in asked.items()}
            led_to = {task: it for task, it in self.outcomes(asked).items() if it[1].any()}
            groups = [rows[permitted] for rows, permitted in led_to.values()]
            for task, rows, verdicts in zip(led_to, groups, self.predict(groups), strict=True):
                replies[task][led_to[task][1]] = self._judge(task, rows, verdicts)

    def _judge(self, task: Task, rows: Array, verdicts: Verdicts | Exception) -> Array:
        if isinstance(verdicts, Exception):
            task.shortfall = f"the model failed on some candidates ({describe(verdicts)})"
            task.has_failed = True
            return np.full(len(rows), -np.inf)
        margins = verdicts.margins[task.goal]
        margins[np.isnan(margins)] = -np.inf
        if self.predicate is not None and len(valid := np.flatnonzero(margins > 0)):
            frame = self.space.decode(np.vstack([task.box.query, rows[valid]])).astype(object)
            query, *candidates = (row for _, row in frame.iterrows())
            try:
                kept = np.array([bool(self.predicate(row, query)) for row in candidates])
            except Exception as error:
                task.shortfall = f"the predicate failed ({describe(error)})"
                task.has_failed = True
                kept = np.zeros(len(valid), dtype=bool)
            margins[valid[~kept]] = -np.inf
        return margins


class Method(Protocol):
    def solve(self, batch: Batch) -> None:
        """Set `answer` on each of the batch's tasks."""
