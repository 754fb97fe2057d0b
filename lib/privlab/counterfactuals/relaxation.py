"""Gradient descent on a stand-in for a table: numerics scaled to [0, 1], categories one-hot.

Shapes: q queries, k counterfactuals, d features, D relaxed columns.
"""

from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from privlab.counterfactuals.batching import Batch, Task
from privlab.counterfactuals.feature_space import Array, distinct
from privlab.counterfactuals.model import ClassGoal, IntervalGoal
from privlab.counterfactuals.torch_adapter import TorchAdapter
from privlab.errors import InputError

Found = dict[Task, tuple[Array, Array]]  # the last set with the most valid rows; others on the way

MAX_KNOTS = 2000
SNAPSHOTS = 40


def network_of(batch: Batch) -> TorchAdapter:
    if not isinstance(batch.model.adapter, TorchAdapter):
        raise InputError("gradient methods need a torch module; use method='search' instead")
    if batch.model.sample_output.dtype.kind != "f":
        raise InputError("gradient methods need scores, not labels; use method='search' instead")
    return batch.model.adapter


def _nearest(ascending: Tensor, values: Tensor) -> Tensor:
    return torch.bucketize(values.contiguous(), (ascending[1:] + ascending[:-1]) / 2)


class Layout:
    """Which relaxed columns belong to which feature, and how they reach the network's input."""

    def __init__(self, batch: Batch) -> None:
        self.network = network_of(batch)
        self.space = space = batch.space
        # Every value that a feature has in training, in as few rows as will hold them.
        count = max(1, *map(len, space.seen))
        spread = [np.resize(values if len(values) else [np.nan], count) for values in space.seen]
        self.examples = self.network.tensors(space.decode(np.column_stack(spread)))
        if not any(example.is_floating_point() for example in self.examples):
            raise InputError("gradient methods need an input of floats; use method='search'")
        # An index of an embedding has to stay in its table, even for a blend of levels.
        self.ends = [
            None if example.is_floating_point() else (example.amin(dim=0), example.amax(dim=0))
            for example in self.examples
        ]
        widths = np.where(space.numeric, 1, space.high + 1).astype(int)
        self.feature = np.repeat(np.arange(len(widths)), widths)  # (D,)
        self.first = np.cumsum(widths) - widths  # (d,) each feature's first column
        self.level = np.arange(len(self.feature)) - self.first[self.feature]
        self.numeric = space.numeric[self.feature]
        self.span = np.where(space.high > space.low, space.high - space.low, space.mad)
        self.groups = {j: slice(self.first[j], self.first[j] + widths[j]) for j in space.levels}
        self.bends: dict[int, tuple[Tensor, Tensor]] = {}
        self.to_input = self._input_map()

    def relax(self, rows: Array) -> Array:
        """(..., d) rows to (..., D). A missing value or an unseen level becomes zeros."""
        scaled = np.nan_to_num((rows - self.space.low) / self.span)
        one_hot = rows[..., self.feature] == self.level
        return np.where(self.numeric, scaled[..., self.feature], one_hot)

    def inputs(self, rows: Array) -> Tensor:
        """(rows, inputs): all that the module is given for these rows, side by side."""
        tensors = self.network.tensors(self.space.decode(rows))
        return torch.cat([tensor.reshape(len(rows), -1) for tensor in tensors], dim=1)

    def forward(self, inputs: Tensor) -> Tensor:
        """The module's output for (rows, inputs). No gradient passes through whole numbers."""
        parts = inputs.split([example.shape[1:].numel() for example in self.examples], dim=1)
        tensors = []
        for part, example, ends in zip(parts, self.examples, self.ends, strict=True):
            part = part.reshape(len(inputs), *example.shape[1:])
            tensors.append((part if ends is None else part.round().clamp(*ends)).to(example))
        return self.network.forward(tensors)

    def _input_map(self) -> Tensor:
        """Recover the user's encoder as a (D, inputs) matrix, by changing one column at a time.

        Scalers and one-hot encoders are linear in the relaxed columns, so this is exact for them.
        """
        space = self.space
        base = np.array([values[0] if len(values) else np.nan for values in space.seen])
        probes = np.tile(base, (len(self.feature), 1))
        for column, j in enumerate(self.feature.tolist()):
            value = space.high[j] if space.numeric[j] else self.level[column]
            if value in space.seen[j]:
                probes[column, j] = value
        sample = space.train[:: max(1, len(space.train) // 200)].copy()
        sample[:, list(space.scales)] = np.nan  # `_bend` follows these, whatever their shape
        rows = np.vstack([base, probes, np.where(np.isfinite(sample), sample, base)])
        inputs = self.inputs(rows).cpu().double().nan_to_num()
        steps = inputs[1:] - inputs[0]
        matrix, observed = steps[: len(probes)], steps[len(probes) :]
        expected = torch.tensor(self.relax(rows[1 + len(probes) :]) - self.relax(base)) @ matrix
        if ((expected - observed).abs() > 0.02 * inputs.abs().amax(dim=0) + 1e-6).any():
            raise InputError(
                "gradient methods need an encode= that only scales and one-hot encodes; "
                "move other steps into the module, or use method='search'"
            )
        for j in space.scales:
            self.bends[self.first[j]] = self._bend(j, base, matrix)
        return matrix

    def _bend(self, j: int, base: Array, matrix: Tensor) -> tuple[Tensor, Tensor]:
        """Places on a scale, (knots,), and how far the inputs there are from linear.

        20221231 and 20230101 are a day apart, but far apart to a network that takes the digits.
        """
        seen = self.space.seen[j]
        rows = np.tile(base, (min(len(seen), MAX_KNOTS), 1))
        rows[:, j] = seen[np.linspace(0, len(seen) - 1, len(rows)).astype(int)]
        inputs, relaxed = self.inputs(rows).cpu().double().nan_to_num(), self.relax(rows)
        linear = torch.tensor(relaxed - relaxed[0]) @ matrix
        return torch.tensor(relaxed[:, self.first[j]]), inputs - inputs[0] - linear

    def bent(self, points: Tensor) -> Tensor | float:
        """(..., inputs): what the linear map misses at the knots nearest to `points`."""
        total: Tensor | float = 0.0
        for column, (knots, excess) in self.bends.items():
            total = total + excess[_nearest(knots, points[..., column])]
        return total


class Relaxation:
    """Some tasks' boxes and goals as tensors."""

    def __init__(self, batch: Batch, layout: Layout, tasks: list[Task]) -> None:
        self.model, self.layout, self.tasks = batch.model, layout, tasks
        space = layout.space
        self.start_rows = np.stack([task.box.start for task in tasks])  # (q, d)
        self.start = torch.tensor(layout.relax(self.start_rows))[:, None]  # (q, 1, D)
        self.start_input = layout.inputs(self.start_rows)[:, None]
        self.to_input = layout.to_input.to(self.start_input)
        scale = np.where(space.numeric, layout.span / space.mad, 1)
        self.inverse_mad = torch.tensor(scale[layout.feature])
        self.steps = torch.tensor((layout.span * space.resolution)[layout.feature])
        self.membership = functional.one_hot(torch.tensor(layout.feature)).double()  # (D, d)
        bounds = torch.tensor(np.array([self._bounds(task) for task in tasks]))  # (q, 2, D)
        self.low, self.high = bounds[:, :1], bounds[:, 1:]
        self.listed = {
            j: torch.tensor(np.unique(np.concatenate(lists)) - space.low[j]) / layout.span[j]
            for j in np.flatnonzero(space.numeric).tolist()
            if (lists := [task.box.choices[j] for task in tasks if j in task.box.choices])
        }
        if tasks[0].box.max_changes < len(space.names):
            self._keep_promising_features()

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
        """c − x, with numeric columns in MADs."""
        return (points - self.start) * self.inverse_mad

    def one_hot_penalty(self, points: Tensor) -> Tensor:
        """How far each category's columns are from summing to what the query's do. (q,)"""
        excess = (points - self.start) @ self.membership
        return excess[..., list(self.layout.groups)].square().sum(dim=(1, 2))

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
            hard[..., column] = values[_nearest(values, points[..., column])]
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
            return lead
        above = own - others.logsumexp(dim=-1) - torch.tensor(goal.threshold).logit(eps=1e-7)
        return above if raw.shape[-1] == 2 else torch.minimum(lead, above)


class Descent:
    """Projected Adam on (q, k, D) points, which remembers the valid rows that it passes."""

    def __init__(self, problem: Relaxation, start: Tensor, steps: int) -> None:
        self.problem, self.every = problem, max(1, steps // SNAPSHOTS)
        self.points = start.clamp(problem.low, problem.high).requires_grad_()
        self.optimiser = torch.optim.Adam([self.points], lr=0.05)
        self.best, self.most = problem.start, torch.zeros(len(problem.tasks))
        self.snapshots: list[tuple[Array, Array]] = []

    @torch.no_grad()
    def visit(self, step: int) -> tuple[Tensor, Tensor]:
        """The real rows nearest to the points, and which of them, (q, k), are valid."""
        hard = self.problem.harden(self.points)
        valid = self.problem.logit(hard) > 0
        self.best = hard.where((valid.sum(dim=1) >= self.most)[:, None, None], self.best)
        self.most = self.most.maximum(valid.sum(dim=1))
        if step % self.every == 0:
            self.snapshots.append((self.problem.rows(hard), valid.numpy()))
        return hard, valid

    def step(self, loss: Tensor) -> None:
        # The queries' losses share no variable, so one backward pass of the sum serves them all.
        self.points.grad = torch.autograd.grad(loss.sum(), self.points)[0].nan_to_num()
        self.optimiser.step()
        self.points.data.clamp_(self.problem.low, self.problem.high)

    def found(self) -> Found:
        trails, valid = (np.concatenate(part, axis=1) for part in zip(*self.snapshots, strict=True))
        best = self.problem.rows(self.best)
        return {
            task: (task.box.project(best[i]), distinct(task.box.project(trails[i][valid[i]])))
            for i, task in enumerate(self.problem.tasks)
        }
