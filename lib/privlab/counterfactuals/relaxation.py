"""Some queries' problems as tensors, on which gradient descent can run.

Shapes: q queries, k counterfactuals, d features, D relaxed columns.
"""

from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from privlab.counterfactuals.batching import Batch, Task
from privlab.counterfactuals.feature_space import Array
from privlab.counterfactuals.layout import Layout, nearest
from privlab.counterfactuals.model import ClassGoal, IntervalGoal
from privlab.counterfactuals.orderings import Orderings


class Relaxation:
    """Some tasks' boxes and goals as tensors."""

    def __init__(self, batch: Batch, layout: Layout, tasks: list[Task]) -> None:
        self.batch, self.model, self.layout, self.tasks = batch, batch.model, layout, tasks
        space = layout.space
        self.start_rows = np.stack([task.box.start for task in tasks])  # (q, d)
        self.start = torch.tensor(layout.relax(self.start_rows))[:, None]  # (q, 1, D)
        self.start_input = layout.inputs(self.start_rows)[:, None]
        self.to_input = layout.to_input.to(self.start_input)
        scale = np.where(space.numeric, layout.span / space.mad, 1)
        self.inverse_mad = torch.tensor(scale[layout.feature])
        self.steps = torch.tensor((layout.span / space.step)[layout.feature])
        self.weights = self._weights()
        # The probability to reach, and the share to aim for: each as log-odds, or -inf.
        wanted = [[getattr(task.goal, "threshold", None) or 0, task.aim or 0] for task in tasks]
        self.threshold, self.aim = (
            torch.tensor(wanted).double().clamp(max=1 - 1e-7).logit().T[..., None]
        )
        self.membership = functional.one_hot(torch.tensor(layout.feature)).double()  # (D, d)
        bounds = torch.tensor(np.array([self._bounds(task) for task in tasks]))  # (q, 2, D)
        self.low, self.high = bounds[:, :1], bounds[:, 1:]
        self.listed = {
            j: torch.tensor(np.unique(np.concatenate(lists)) - space.low[j]) / layout.span[j]
            for j in np.flatnonzero(space.numeric).tolist()
            if (lists := [task.box.choices[j] for task in tasks if j in task.box.choices])
        }
        self.knock_on = self._knock_on() if batch.dependencies else None
        self.rest = torch.zeros(())  # of the outcomes last visited, beyond what `knock_on` gives
        self.orderings = [task.box.orderings for task in tasks if task.box.orderings]
        if tasks[0].box.max_changes < len(space.names):
            self._keep_promising_features()

    def _weights(self) -> tuple[Tensor, Tensor]:
        """(q, 1, D) each: the user's weight on a rise in each column, and on a fall."""
        layout = self.layout
        rise, fall = self.tasks[0].costs.weights[:, layout.feature]
        by_level = np.where(layout.level < self.start_rows[:, None, layout.feature], fall, rise)
        left = np.minimum(rise, fall)  # the query's own level falls, whichever way it goes
        rise, fall = np.where(layout.numeric, rise, by_level), np.where(layout.numeric, fall, left)
        return torch.tensor(rise), torch.tensor(fall)

    def _followed(self, actions: Array) -> tuple[Tensor, Array]:
        """For (q, n, d) actions: how far they move the columns that follow, and if they may."""
        found = self.batch.outcomes(dict(zip(self.tasks, actions, strict=True))).values()
        outcomes, permitted = (np.stack(part) for part in zip(*found, strict=True))
        return torch.tensor(self.layout.relax(outcomes) - self.layout.relax(actions)), permitted

    def _knock_on(self) -> Tensor:
        """(q, D, D): how the columns that follow move with each one, by finite differences."""
        layout, space = self.layout, self.layout.space
        feature, each = layout.feature, np.arange(len(layout.feature))
        own = self.start_rows[:, feature]  # (q, D)
        nudge = np.maximum(space.mad, space.step)[feature]
        nudge = np.where(own + nudge > space.high[feature], -nudge, nudge)
        moved = np.where(layout.numeric, space.snap(own + nudge, feature), layout.level)
        for j in space.listed:  # which have no value to spare between their own
            moved[:, layout.first[j]] = own[:, layout.first[j]]
        probes = self.start_rows[:, None].repeat(len(feature), axis=1)  # (q, D, d)
        probes[:, each, feature] = moved
        sizes = np.where(layout.numeric, (moved - own) / layout.span[feature], 1)
        shifts = self._followed(probes)[0] - self._followed(self.start_rows[:, None])[0]
        return (shifts / torch.tensor(sizes)[..., None]).nan_to_num(0, 0, 0)

    def is_valid(self, hard: Tensor) -> Tensor:
        """(q, k). From now on, `logit` is exact at these rows for the columns that follow."""
        permitted = np.ones(hard.shape[:2], dtype=bool)
        if self.knock_on is not None:
            shift, permitted = self._followed(self.rows(hard))
            self.rest = shift - (hard - self.start) @ self.knock_on
        elif self.orderings:
            permitted = np.stack(list(map(Orderings.hold, self.orderings, self.rows(hard))))
        return (self.logit(hard) > 0) & torch.tensor(permitted)

    def project(self, points: Tensor) -> Tensor:
        """Into the bounds, and towards each ordering that is broken, by moving both its sides."""
        points, layout = points.clamp(self.low, self.high), self.layout
        for n in range(len(self.orderings[0]) if self.orderings else 0):
            pair = [self.orderings[0].lesser[n], self.orderings[0].greater[n]]
            columns, low = layout.first[pair], layout.space.low[pair]
            offset = (
                torch.tensor([it.offset[n] for it in self.orderings])[:, None] + low[1] - low[0]
            )
            normal = torch.tensor(layout.span[pair] * [1, -1])
            free = normal * (self.high > self.low)[..., columns]
            excess = (points[..., columns] @ normal - offset).relu()[..., None]
            points[..., columns] -= excess * free / (free @ normal).clamp(min=1e-300)[..., None]
        return points.clamp(self.low, self.high)

    def _bounds(self, task: Task) -> tuple[Array, Array]:
        box, layout, feature = task.box, self.layout, self.layout.feature
        start = layout.relax(box.start)
        permitted = (layout.level >= box.low[feature]) & (layout.level <= box.high[feature])
        for j, values in box.choices.items():
            permitted[feature == j] &= np.isin(layout.level[feature == j], values)
        low = np.where(layout.numeric, np.minimum(layout.relax(box.low), start), 0)
        high = np.maximum(np.where(layout.numeric, layout.relax(box.high), permitted), start)
        # No gradient leads away from a missing value or an unseen level, so those stay.
        free = (box.movable & layout.space.placed(box.start))[feature]
        return np.where(free, low, start), np.where(free, high, start)

    def _keep_promising_features(self) -> None:
        """Meet `max_changes` by freeing only so many features in each counterfactual.

        They are drawn with a preference for those that, going by the gradient, can help most.
        """
        point = self.start.clone().requires_grad_()
        slope = torch.autograd.grad(self.logit(point).sum(), point)[0].nan_to_num()
        reach = torch.maximum(slope * (self.low - self.start), slope * (self.high - self.start))
        gain = reach @ self.membership  # (q, 1, d)
        for j, group in self.layout.groups.items():
            best = slope[..., group].where(self.high[..., group] > 0, -torch.inf).amax(dim=-1)
            gain[..., j] = (best - (slope * self.start)[..., group].sum(dim=-1)).relu()
        free = []
        for task, row in zip(self.tasks, gain[:, 0].numpy(), strict=True):
            noise = task.rng.lognormal(0, 0.5, (task.k, len(row)))
            priority = (row + 1e-9 * task.box.movable) * noise
            rank = np.argsort(np.argsort(-np.where(task.box.forced, np.inf, priority)))
            free.append(rank[:, self.layout.feature] < task.box.max_changes)
        mask = torch.tensor(np.array(free))  # (q, k, D)
        self.low, self.high = self.low.where(mask, self.start), self.high.where(mask, self.start)

    def noise(self) -> Tensor:
        """(q, k, D) uniform numbers, each query's from its own stream."""
        width = self.start.shape[-1]
        return torch.tensor(np.array([task.rng.random((task.k, width)) for task in self.tasks]))

    def anywhere(self) -> Tensor:
        return self.low + self.noise() * (self.high - self.low)

    def offsets(self, points: Tensor) -> Tensor:
        """c − x, with numeric columns in MADs, under the user's weights."""
        rise = (points - self.start) * self.inverse_mad
        return rise * torch.where(rise > 0, *self.weights)

    def one_hot_penalty(self, points: Tensor) -> Tensor:
        """How far each category's columns are from summing to what the query's do. (q, k)"""
        excess = (points - self.start) @ self.membership
        return excess[..., list(self.layout.groups)].square().sum(dim=-1)

    @torch.no_grad()
    def harden(self, points: Tensor) -> Tensor:
        """The nearest point that is a real row: whole steps, and one level per category."""
        hard = self.start + ((points - self.start) * self.steps).round() / self.steps
        for j, gaps in self.tasks[0].box.gaps.items():
            column, low, span = self.layout.first[j], self.layout.space.low[j], self.layout.span[j]
            outside = (gaps.leave(hard[..., column].numpy() * span + low) - low) / span
            unmoved = hard[..., column] == self.start[..., column]
            hard[..., column] = hard[..., column].where(unmoved, torch.tensor(outside))
        for j, values in self.listed.items():
            column = self.layout.first[j]
            hard[..., column] = values[nearest(values, points[..., column])]
        ranked = points.where(self.high > 0, -1) + 1e-9 * self.start  # a tie keeps the old level
        for group in self.layout.groups.values():
            best = ranked[..., group].argmax(dim=-1, keepdim=True)
            hard[..., group].zero_().scatter_(-1, best, 1.0)
        return hard.clamp(self.low, self.high)

    def rows(self, hard: Tensor) -> Array:
        """(q, k, D) hardened points as (q, k, d) rows."""
        layout, points = self.layout, hard.numpy()
        rows = points[..., layout.first] * layout.span + layout.space.low
        for j, group in layout.groups.items():
            rows[..., j] = points[..., group].argmax(axis=-1)
        moved = ((hard - self.start).abs() @ self.membership).numpy() > 1e-12
        return np.where(moved, rows, self.start_rows[:, None])

    def logit(self, points: Tensor) -> Tensor:
        """(q, k): positive where the goal is met, on the scale of log-odds."""
        if self.knock_on is not None:
            points = points + (points - self.start) @ self.knock_on + self.rest
        inputs = self.start_input + (points - self.start).to(self.to_input) @ self.to_input
        if self.layout.bends:
            bend = self.layout.bent(points.detach()) - self.layout.bent(self.start)
            inputs = inputs + torch.as_tensor(bend).to(inputs)
        raw = self.layout.forward(inputs.flatten(0, 1)).cpu().double()
        raw = raw.reshape(*points.shape[:2], -1)
        goal = self.tasks[0].goal
        if isinstance(goal, IntervalGoal):
            # The hinge's end, a logit of 1, is reached a little way inside the interval.
            spread = float(np.nanstd(self.model.sample_output)) or 1.0
            unit = max(min(spread, goal.high - goal.low), 1e-3 * spread) / 4
            return torch.minimum(raw[..., 0] - goal.low, goal.high - raw[..., 0]) / unit
        if self.model.output == "probabilities":
            raw = raw.logit(eps=1e-15) if raw.shape[-1] == 1 else raw.clamp(min=1e-300).log()
        if raw.shape[-1] == 1:
            raw = functional.pad(raw, (1, 0))
        index = torch.tensor([cast(ClassGoal, task.goal).index for task in self.tasks])
        wanted = functional.one_hot(index, raw.shape[-1]).bool()[:, None]  # (q, 1, classes)
        own, others = raw.where(wanted, 0).sum(dim=-1), raw.where(~wanted, -torch.inf)
        lead = own - others.amax(dim=-1)
        if goal.threshold is None:
            return lead - self.aim.clamp(min=0)
        above = own - others.logsumexp(dim=-1) - self.threshold
        return above if raw.shape[-1] == 2 else torch.minimum(lead, above)
