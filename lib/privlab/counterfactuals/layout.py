"""A differentiable stand-in for a table: numerics scaled to [0, 1], and categories one-hot.

Shapes: d features, D relaxed columns.
"""

import numpy as np
import torch
from torch import Tensor

from privlab.counterfactuals.batching import Batch
from privlab.counterfactuals.feature_space import Array
from privlab.counterfactuals.torch_adapter import TorchAdapter
from privlab.errors import InputError

MAX_KNOTS = 2000


def network_of(batch: Batch) -> TorchAdapter:
    if not isinstance(batch.model.adapter, TorchAdapter):
        raise InputError("gradient methods need a torch module; use method='search' instead")
    if batch.model.sample_output.dtype.kind != "f":
        raise InputError("gradient methods need scores, not labels; use method='search' instead")
    return batch.model.adapter


def nearest(ascending: Tensor, values: Tensor) -> Tensor:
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
            total = total + excess[nearest(knots, points[..., column])]
        return total
