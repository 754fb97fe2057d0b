"""All that one query could change for less than some cost, and that split into smaller problems.

Every change has a fixed cost, so a cheap row changes few features. A program for each set of
features is far easier than one for them all: with the others fixed, most branches fall away.
"""

from dataclasses import dataclass, replace

import numpy as np

from privlab.counterfactuals.batching import Batch, Task
from privlab.counterfactuals.feature_space import Array
from privlab.counterfactuals.formulas import NEVER, Formula, agreeing
from privlab.counterfactuals.segments import Line, segments
from privlab.counterfactuals.white_box import WhiteBox

PIECES = 256  # of a feature whose value takes part in a product or a ratio
MAX_SEGMENTS = 20_000
MAX_PROGRAMS = 300


class TooLarge(Exception):
    """The program cannot be written in the time or the memory."""


@dataclass(frozen=True)
class Segments:
    """One feature's. Arrays have an entry per segment, in order."""

    ends: Array  # (segments, 2)
    nearest: Array  # the value that is nearest to the query's
    changes: Array  # how many of the user's columns that changes
    price: Array
    inputs: Array  # (segments, inputs): the model's, if nothing else changes
    step: float
    step_price: Array  # (2,): of one more step up, and down

    def only(self, kept: Array) -> "Segments":
        names = ("ends", "nearest", "changes", "price", "inputs")
        return replace(self, **{name: getattr(self, name)[kept] for name in names})


class Menu:
    def __init__(
        self, model: WhiteBox, batch: Batch, lines: dict[int, Line], task: Task, most: float
    ) -> None:
        self.model, self.batch, self.lines, self.task = model, batch, lines, task
        query, dependencies = task.box.query, batch.dependencies
        self.followers, self.demands = dependencies.followers, model.demands(task)
        self.formulas = {j: it for j, it in dependencies.formulas.items() if self._can_tie(j, it)}
        rules = (task.outcomes or task.box).orderings
        exempt = [*batch.space.gaps, *np.flatnonzero(np.isnan(query))]
        self.orderings = rules.without(exempt) if rules else None
        # For the others, a segment's nearest value is as good as any.
        self.moving_along = {i for it in self.formulas.values() for i in it.parents}
        self.moving_along |= set() if model.trees else {*lines}
        if self.orderings:
            self.moving_along |= {*self.orderings.lesser, *self.orderings.greater}
        self.segments = [self._segments(j, most) for j in range(len(query))]

    def _can_tie(self, j: int, formula: Formula) -> bool:
        """Whether the program can hold the formula. If not, its result is left free."""
        space, query = self.batch.space, self.task.box.query
        if formula.power == -2 or (formula.power and len(formula.parents) > 2):
            return False
        plain = space.without_codes(query[None])
        has_codes = formula.skips_missing and not space.gaps.keys().isdisjoint(formula.parents)
        if has_codes or np.isnan(plain[0, formula.parents]).any():
            return False
        # A query that breaks a formula keeps its own value for as long as the parents do.
        return bool(agreeing(formula(plain), query[[j]], formula.places)[0])

    def beyond(self) -> float:
        """The least cost of the rows that the program leaves out: those that divide by 0."""
        task, prices = self.task, [np.inf]
        for formula in self.batch.dependencies.formulas.values():
            j, box = formula.parents[-1], task.outcomes or task.box
            in_reach = box.query[j] == 0 or (box.movable[j] and box.low[j] <= 0 <= box.high[j])
            if in_reach and formula.by_zero != NEVER:
                price = task.costs.parts(box.query[j], np.zeros(()), j)
                prices.append(float(price) * (j not in self.followers))
        return min(prices)

    def is_stepped(self, j: int) -> bool:
        dependencies = self.batch.dependencies
        return j not in dependencies.derived or dependencies.places(j) is not None

    def _pieces(self, j: int) -> int:
        if j in self.lines and not self.model.trees and self.lines[j].slope is None:
            return MAX_SEGMENTS + 1  # each value by itself
        for i, formula in self.formulas.items():
            is_factor = formula.power == 1 and j in formula.parents
            if is_factor or (formula.power and j == i and j in self.moving_along):
                return PIECES
        return 1

    def _segments(self, j: int, most: float) -> Segments:
        task, line, own = self.task, self.lines.get(j), self.task.box.query[j]
        ends = segments(task, self.batch, j, line, most, self._pieces(j))
        if len(ends) > MAX_SEGMENTS:
            raise TooLarge
        rows = np.tile(task.box.query, (len(ends), 1))
        rows[:, j] = nearest = np.where(ends[:, 1] < own, ends[:, 1], ends[:, 0])
        step, is_paid = line.step if line else 1.0, j not in self.followers
        price = task.costs.parts(own, nearest, j) * is_paid
        step_price = (
            task.costs.per_unit[j] * task.costs.weights[:, j] * step * (is_paid and own == own)
        )
        inputs = self.model.inputs(rows) if len(rows) else rows
        return Segments(
            ends, nearest, task.box.columns_changed(rows), price, inputs, step, step_price
        )

    def supports(self, most: float) -> list[tuple[float, tuple[int, ...] | None]]:
        """Each set of features that could be acted on, after its least cost, cheapest first.

        If they are too many, there is one set: None, for any.
        """
        box = self.task.box
        found: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
        for j, own in enumerate(self.segments):
            if j not in self.followers:
                least = own.price[own.changes > 0].min(initial=np.inf)
                more = [(cost + least, (*it, j)) for cost, it in found if len(it) < box.max_changes]
                found = found * (not box.forced[j]) + [it for it in more if it[0] < most]
            if len(found) > MAX_PROGRAMS:
                return [(0.0, None)]
        return sorted(found)

    def within(self, support: tuple[int, ...] | None, spare: float) -> list[Segments] | None:
        """The segments that go with a support, if its least cost leaves so much `spare`."""
        found = []
        for j, own in enumerate(self.segments):
            if support is not None and j not in self.followers:
                own = own.only((own.changes > 0) == (j in support))
            elif support is not None and j in self.formulas:
                parents = self.formulas[j].parents
                if not any(i in support or i in self.followers for i in parents):
                    own = own.only(own.changes == 0)
            if not len(own.price):
                return None
            found.append(own.only(own.price <= own.price.min() + spare))
        return found
