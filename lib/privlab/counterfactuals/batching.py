"""Many small searches, few model calls.

A call to a model costs far more than a row does. So each query's search is written as a
generator that pauses at `yield from task.score(rows)`, and `Batch.run` answers all the paused
searches with one call.
"""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np

from privlab.counterfactuals.constraints import Box
from privlab.counterfactuals.feature_space import Array, Space, row_keys
from privlab.counterfactuals.model import Goal, Model, Prediction, describe

T = TypeVar("T")
Steps = Generator[Array, Array, T]  # yields rows, is sent their margins, returns a T

ROWS_PER_CALL = 50_000


@dataclass(eq=False)
class Task:
    """One query's search: its problem, its own random stream, and all that it has tried."""

    box: Box
    goal: Goal
    k: int
    budget: int
    rng: np.random.Generator
    accepted: Array  # training rows that meet the goal
    shortfall: str  # why there may be fewer than k rows
    margins: dict[bytes, float] = field(default_factory=dict)
    answer: Array | None = None

    @property
    def remaining(self) -> int:
        return self.budget - len(self.margins)

    def cost(self, rows: Array) -> Array:
        return self.box.space.cost(rows, self.box.query)

    def score(self, rows: Array) -> Steps[Array]:
        """Each row's margin: positive if it is a counterfactual, -inf if it is not permitted.

        No row reaches the model twice, and none once the budget is spent.
        """
        keys = row_keys(rows)
        permitted = np.flatnonzero(self.box.contains(rows)).tolist()
        new = {keys[i]: i for i in permitted if keys[i] not in self.margins}
        asked = list(new.values())[: self.remaining]
        if asked:
            margins = yield rows[asked]
            self.margins.update(zip(new, margins.tolist(), strict=False))
        return np.array([self.margins.get(key, -np.inf) for key in keys])

    def _rows(self, keys: Iterable[bytes]) -> Array:
        return np.frombuffer(b"".join(keys)).reshape(-1, len(self.box.query))

    def hits(self) -> Array:
        """Every counterfactual found so far, cheapest first."""
        rows = self._rows(key for key, margin in self.margins.items() if margin > 0)
        return rows[np.argsort(self.cost(rows), kind="stable")]

    def most_promising(self, count: int) -> Array:
        return self._rows(sorted(self.margins, key=lambda key: -self.margins[key])[:count])


@dataclass
class Batch:
    """The tasks that share model calls."""

    model: Model
    space: Space
    goal: Goal  # any task's goal: they all read the model's output in the same way
    predicate: Callable[..., Any] | None
    tasks: list[Task] = field(default_factory=list)

    def predict(self, groups: list[Array], own_rule: bool = False) -> list[Prediction | Exception]:
        """One prediction per group of rows. A group that the model fails on gets the error."""
        sizes = [len(rows) for rows in groups]
        if not groups:
            return []
        if len(groups) == 1 or sum(sizes) <= ROWS_PER_CALL:
            try:
                frame = self.space.decode(np.vstack(groups))
                whole = self.model.predict(frame, self.goal, own_rule)
                ends = np.cumsum(sizes)
                return [whole.take(slice(end - n, end)) for n, end in zip(sizes, ends, strict=True)]
            except Exception as error:  # the user's model may raise anything
                if len(groups) == 1:
                    return [error]
        half = len(groups) // 2
        return self.predict(groups[:half], own_rule) + self.predict(groups[half:], own_rule)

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
            predictions = self.predict(list(asked.values()))
            replies = {
                task: self._judge(task, rows, prediction)
                for (task, rows), prediction in zip(asked.items(), predictions, strict=True)
            }

    def _judge(self, task: Task, rows: Array, prediction: Prediction | Exception) -> Array:
        if isinstance(prediction, Exception):
            task.shortfall = f"the model failed on some candidates ({describe(prediction)})"
            return np.full(len(rows), -np.inf)
        margins = task.goal.margin(prediction)
        margins[np.isnan(margins)] = -np.inf
        valid = np.flatnonzero(margins > 0)
        if self.predicate is not None and len(valid):
            frame = self.space.decode(np.vstack([task.box.query, rows[valid]])).astype(object)
            query, *candidates = (row for _, row in frame.iterrows())
            try:
                kept = np.array([bool(self.predicate(row, query)) for row in candidates])
            except Exception as error:
                task.shortfall = f"the predicate failed ({describe(error)})"
                kept = np.zeros(len(valid), dtype=bool)
            margins[valid[~kept]] = -np.inf
        return margins


class Method(Protocol):
    def solve(self, batch: Batch) -> None:
        """Set `answer` on each of the batch's tasks."""
