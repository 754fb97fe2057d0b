"""One query's cheapest counterfactual, as a mixed-integer linear program.

Each feature chooses one of its segments, and some steps along it. A tree passes a unit of flow from
its root to the leaf that those choices lead to, as in Mišić (2020), "Optimization of Tree
Ensembles". Every hit is a solution, so the optimum is a lower bound on cost. The converse fails
only for what a linear program cannot say, such as a user's function, which is left unconstrained.
"""

import time
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from privlab.counterfactuals.feature_space import Array
from privlab.counterfactuals.formulas import Formula
from privlab.counterfactuals.menu import Menu, Segments, TooLarge
from privlab.counterfactuals.milp import Program, Sum
from privlab.counterfactuals.orderings import SLACK
from privlab.counterfactuals.segments import tidy
from privlab.counterfactuals.trees import Trees

MAX_CELLS = 100_000_000  # nodes × segments, at one depth
SCALE = 100  # of the score, so that the solver's own tolerance is well below a tie


@dataclass(frozen=True)
class Choice:
    """One feature's variables. `up_to[s]` is 1 if segment s or an earlier one is chosen."""

    segments: Segments
    up_to: Array
    rise: Sum  # steps beyond the segment's nearest value
    fall: Sum

    def weighted(self, by_segment: Array) -> Sum:
        """The entry of the segment that is chosen."""
        weights = -np.diff(np.asarray(by_segment, dtype=float), append=0)
        return Sum.of(self.up_to[weights != 0], weights[weights != 0])

    @property
    def value(self) -> Sum:
        return self.weighted(self.segments.nearest) + (self.rise - self.fall) * self.segments.step


class Formulation:
    """The program for the rows of a `menu` that cost at most `most`."""

    def __init__(self, menu: Menu, segments: list[Segments], most: float, deadline: float) -> None:
        self.menu, self.most, self.program = menu, most, Program()
        self.space, self.query = menu.batch.space, menu.task.box.query
        self.choices = [self._choice(j, it) for j, it in enumerate(segments)]
        self.cost = Sum.of()
        for choice, own in zip(self.choices, segments, strict=True):
            up, down = own.step_price
            self.cost += choice.weighted(own.price) + choice.rise * up + choice.fall * down
        self.program.require(self.cost, high=most)
        self._limit_changes()
        self.is_hopeless = False  # whether some demand is out of reach of even the best leaves
        trees = menu.model.trees
        scores = self._flows(trees, deadline) if trees else self._linear()
        for weights, least in menu.demands:
            total = sum((it * w for it, w in zip(scores, weights, strict=True) if w), Sum.of())
            self.program.require(total * SCALE, SCALE * least)
        for j, formula in menu.formulas.items():
            if segments[j].changes.any() or any(segments[i].changes.any() for i in formula.parents):
                self._tie(j, formula)
        if rules := menu.orderings:
            for i, j, offset in zip(rules.lesser, rules.greater, rules.offset, strict=True):
                gap = self.choices[i].value - self.choices[j].value - Sum.of(constant=offset)
                self.program.require(gap * (1 / self.space.mad[i]), high=SLACK)

    def _choice(self, j: int, segments: Segments) -> Choice:
        program, count = self.program, len(segments.price)
        up_to = program.variables(count, low=np.arange(count) == count - 1, whole=True)
        program.require_each([(up_to[1:], 1), (up_to[:-1], -1)], 0, np.inf)
        choice, along = Choice(segments, up_to, Sum.of(), Sum.of()), []
        if j not in self.menu.moving_along:
            return choice
        whole = self.menu.is_stepped(j)
        unit = 1 if whole else self.space.mad[j] / segments.step  # a MAD, where steps are tiny
        for end in segments.ends.T[::-1]:
            room = np.nan_to_num(np.rint(np.abs(end - segments.nearest) / segments.step))
            along.append(Sum.of(program.variables(1, 0, room.max() / unit, whole), unit))
            program.require((choice.weighted(room) - along[-1]) * (1 / unit), 0)
        return Choice(segments, up_to, *along)

    def _limit_changes(self) -> None:
        counts = (it.weighted(it.segments.changes) for it in self.choices)
        acted = (it for j, it in enumerate(counts) if j not in self.menu.followers)
        self.program.require(sum(acted, Sum.of()), high=self.menu.task.box.max_changes)

    def _times(self, choice: Choice, ends: Array, j: int) -> list[Sum]:
        """The chosen segment's two `ends`, times feature `j`'s value, which is not negative."""
        program, scale = self.program, self.space.mad[j]
        own = self.choices[j].segments.ends
        low, high = own.min() / scale, own.max() / scale
        # Feature j's value is handed to the chosen segment's part, and the other parts are 0.
        parts = program.variables(len(ends), 0, high)
        earlier, later = np.roll(choice.up_to, 1), np.arange(len(parts)) > 0
        for end, limits in ((low, (0, np.inf)), (high, (-np.inf, 0))):
            program.require_each(
                [(parts, 1), (choice.up_to, -end), (earlier, end * later)], *limits
            )
        program.require(Sum.of(parts) - self.choices[j].value * (1 / scale), 0, 0)
        return [Sum.of(parts, scale * it) for it in ends.T]

    def _tie(self, j: int, formula: Formula) -> None:
        """Make the formula's result fall in the chosen segment of feature `j`."""
        own, scale = self.choices[j], self.space.mad[j]
        parents = [self.choices[i] for i in formula.parents]
        edges = formula.edges(own.segments.ends, own.segments.step, self.space.single_precision[j])
        least, greatest = own.weighted(edges[:, 0]), own.weighted(edges[:, 1])
        if not formula.power:
            terms = (it.value * w for it, w in zip(parents, formula.weights, strict=True))
            lower = upper = sum(terms, Sum.of(constant=formula.constant))
            if j in self.menu.moving_along:
                beyond = edges - own.segments.ends
                least, greatest = (own.value + own.weighted(it) for it in beyond.T)
        elif formula.weights[0] < 0 or min(it.segments.ends.min() for it in parents) < 0:
            return
        elif formula.power > 0:  # exact if one factor's segments are single values
            widths = [np.ptp(it.segments.ends, axis=1).max() for it in parents]
            first = int(np.argmin(widths / self.space.mad[list(formula.parents)]))
            bounds = self._times(
                parents[first], parents[first].segments.ends, formula.parents[1 - first]
            )
            lower, upper = (it * formula.weights[0] for it in bounds)
        else:  # multiplied through by the denominator
            lower = upper = parents[0].value * formula.weights[0]
            least, greatest = self._times(own, edges, formula.parents[1])
            scale *= self.space.mad[formula.parents[1]]
        self.program.require((upper - least) * (SCALE / scale), 0)
        self.program.require((greatest - lower) * (SCALE / scale), 0)

    def _linear(self) -> list[Sum]:
        weights, owner = self.menu.model.weights, self.menu.model.owner
        fixed = self.choices[0].segments.inputs[0, owner < 0] @ weights[owner < 0]
        scores = [Sum.of(constant=it) for it in fixed]
        for j, choice in enumerate(self.choices):
            by_segment = choice.segments.inputs[:, owner == j] @ weights[owner == j]
            slope = self.menu.lines[j].slope if j in self.menu.lines else None
            for output in range(len(scores)):
                scores[output] += choice.weighted(by_segment[:, output])
                if slope is not None:
                    scores[output] += (choice.rise - choice.fall) * slope[output]
        return scores

    def _flows(self, trees: Trees, deadline: float) -> list[Sum]:
        """Walk down all the trees together, leaving out the nodes that are too dear to reach."""
        program, nodes = self.program, trees.nodes
        stops = np.cumsum([len(it.up_to) for it in self.choices])
        at, tree = trees.roots, np.arange(len(trees.roots))
        flow = program.variables(1, 1, 1).repeat(len(at))
        open_to = np.ones((len(at), stops[-1]), dtype=bool)  # the segments that lead to each node
        spent = np.full(len(at), sum(it.segments.price.min() for it in self.choices))
        # An input that no feature changes is the same for all of feature 0's segments.
        owners, leaves, sharing = self.menu.model.owner.clip(0), [], defaultdict(list)
        while len(at):
            if open_to.size > MAX_CELLS or time.monotonic() > deadline:
                raise TooLarge
            is_leaf = nodes.left[at] < 0
            leaves.append((flow[is_leaf], tree[is_leaf], nodes.values[at[is_leaf]]))
            owner = np.where(is_leaf, -1, owners[nodes.input[at].clip(0)])
            children = [(at[:0], tree[:0], flow[:0], open_to[:0], spent[:0])]
            for j in np.unique(owner[~is_leaf]).tolist():
                own, segments = np.flatnonzero(owner == j), self.choices[j].segments
                columns = slice(stops[j] - len(segments.price), stops[j])
                left = trees.go_left(at[own], segments.inputs.T[nodes.input[at[own]]])
                sides = np.stack([left, ~left])  # (2, nodes, segments)
                least = np.where(sides & open_to[own, columns], segments.price, np.inf).min(axis=2)
                extra = least - least.min(axis=0)
                live = (extra == 0) | (np.isfinite(extra) & (spent[own] + extra <= self.most))
                flows, forks = np.tile(flow[own], (2, 1)), np.flatnonzero(live.all(axis=0))
                if len(forks):
                    flows[:, forks] = program.variables(2 * len(forks)).reshape(2, -1)
                    split = [(flow[own[forks]], -1), *((it[forks], 1) for it in flows)]
                    program.require_each(split, 0, 0)
                for way, child in enumerate((nodes.left, nodes.right)):
                    for n in forks.tolist():
                        sharing[tree[own[n]], j, sides[way, n].tobytes()].append(flows[way, n])
                    kept = own[on := live[way]]
                    narrowed, paid = open_to[kept], spent[kept] + extra[way, on]
                    narrowed[:, columns] &= sides[way, on]
                    children.append((child[at[kept]], tree[kept], flows[way, on], narrowed, paid))
            at, tree, flow, open_to, spent = map(np.concatenate, zip(*children, strict=True))
        reached, whose, values = map(np.concatenate, zip(*leaves, strict=True))
        for weights, least in self.menu.demands:
            best = np.full(len(trees.roots), -np.inf)
            np.maximum.at(best, whose, values @ weights)
            self.is_hopeless |= best.sum() < least
        # One tree's branches that need the same segments exclude each other, so they share a limit.
        for (_, j, side), branches in () if self.is_hopeless else sharing.items():
            program.require(
                self.choices[j].weighted(np.frombuffer(side, bool)) - Sum.of(branches), 0
            )
        return [Sum.of(reached, it) for it in values.T]

    def solve(self, deadline: float) -> tuple[Array | None, float]:
        """The cheapest row that was found, if any, and a bound below which there is none."""
        if self.is_hopeless:
            return None, np.inf
        solution, bound = self.program.minimise(self.cost, max(deadline - time.monotonic(), 1e-3))
        if solution is None:
            return None, bound
        row, batch = self.query.copy(), self.menu.batch
        for j, choice in enumerate(self.choices):
            row[j] = choice.segments.nearest[(solution[choice.up_to] > 0.5).argmax()]
            if steps := round((choice.rise - choice.fall).at(solution)):
                row[j] = tidy(row[j] + steps * choice.segments.step, batch, j)
        return batch.dependencies.actions(row[None], self.query), bound
