"""DP-SGD on Opacus, in which the thing that is clipped is a record rather than a row of a tensor.

Opacus clips each row of a batch. A preference pair, or a conversation, takes up several rows, so
a loss here says whose each row is, and a record's rows are added together first.
"""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np
import torch
from opacus.grad_sample import GradSampleHooks
from opacus.optimizers import DPOptimizer
from torch import Tensor, nn

from privlab.dp.accounting import Stage
from privlab.dp.randomness import Randomness
from privlab.progress import track

RECORDS_AT_ONCE = 16  # each has its own copy of the gradient, so this bounds the memory


class Rows(NamedTuple):
    """What a loss returns for some records, from one pass through the trainable layers.

    A record's part of `total` may depend on that record, on public constants, and on the outputs
    of earlier private steps. Nothing can check this: `clipped_sum` can only catch it out.
    """

    total: Tensor  # the sum of the records' losses, never their mean
    owners: Sequence[int]  # the record to which each row of that pass belongs


# Given records, by position. It returns None if none of them has anything to teach.
# It may have an attribute `records_at_once`, to be given more or fewer at a time, and a function
# `length` of a record, to be given like ones together, which need less padding.
Loss = Callable[[list[int]], Rows | None]


class _Optimiser(DPOptimizer):
    """Opacus's, but torch's generators are not fit to keep a secret, so the noise is ours."""

    randomness: Randomness

    def add_noise(self) -> None:
        for parameter in self.params:
            parameter.grad = parameter.summed_grad.clone()
            if self.noise_multiplier:
                noise = self.randomness.normal(parameter.shape).to(parameter.dtype)
                deviation = self.noise_multiplier * self.max_grad_norm
                parameter.grad += deviation * noise.to(parameter.device)


@contextmanager
def _gradients_by_row(module: nn.Module) -> Iterator[Counter[nn.Module]]:
    """Have Opacus keep each row's gradient. Yields a count of each trainable layer's passes."""
    passes: Counter[nn.Module] = Counter()
    with ExitStack() as undo, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Full backward hook")  # the first layer's input is frozen
        undo.callback(GradSampleHooks(module, loss_reduction="sum").cleanup)
        for layer in module.modules():
            if any(p.requires_grad for p in layer.parameters(recurse=False)):
                # Opacus watches only layers in training mode. The rest stay so: no dropout.
                undo.callback(setattr, layer, "training", layer.training)
                layer.training = True
                passes[layer] = 0
                undo.enter_context(
                    layer.register_forward_hook(
                        lambda seen, *_: passes.update([seen] * torch.is_grad_enabled())
                    )
                )
        yield passes


def _one_gradient_each(
    parameters: list[nn.Parameter], passes: Counter[nn.Module], loss: Loss, records: list[int]
) -> None:
    """Leave in each parameter's `grad_sample` one gradient for each of `records`."""
    passes.subtract(passes.copy())
    rows = loss(records) if records else None
    if rows is not None:
        if set(passes.values()) != {1}:
            # Opacus would add row i of one pass to row i of the next, whoever they belong to.
            raise RuntimeError("a private loss must pass through each trainable layer just once")
        rows.total.backward()
    for parameter in parameters:
        by_record = parameter.new_zeros(len(records), *parameter.shape)
        if rows is not None:
            by_row = parameter.grad_sample  # type: ignore[attr-defined]
            if by_row is None or len(by_row) != len(rows.owners):
                raise RuntimeError("each trainable layer must see one row for each of `owners`")
            places = torch.tensor([records.index(owner) for owner in rows.owners])
            by_record.index_add_(0, places.to(parameter.device), by_row.to(parameter.dtype))
        # Clipping cannot tame a NaN, and a model full of them would give its record away.
        parameter.grad_sample = by_record.nan_to_num_(0, 0, 0)  # type: ignore[attr-defined]


def _step(optimiser: _Optimiser, passes: Counter[nn.Module], loss: Loss, batch: list[int]) -> None:
    """Clip each record's gradient, add them up, add noise once, and update once."""
    at_once = getattr(loss, "records_at_once", RECORDS_AT_ONCE)
    batch = sorted(batch, key=getattr(loss, "length", int))
    parts = np.array_split(np.array(batch, dtype=int), max(math.ceil(len(batch) / at_once), 1))
    for part in parts:  # an empty batch is a step too
        optimiser.zero_grad(set_to_none=True)
        _one_gradient_each(optimiser.params, passes, loss, part.tolist())
        optimiser.signal_skip_step(part is not parts[-1])
        optimiser.step()


def train(
    module: nn.Module,
    optimiser: torch.optim.Optimizer,
    loss: Loss,
    records: int,
    plan: Stage,
    randomness: Randomness,
    clip: float = 1.0,
    before_step: Callable[[int], None] = lambda step: None,
    schedule: Callable[[int], float] = lambda step: 1.0,
) -> Stage:
    """Run `plan` on `records` records, and return the stage that was in fact run, for a ledger.

    All of the optimiser's parameters are clipped as one vector. It sees the noisy sum divided by
    the expected size of a batch, since the true size is private. So are the losses, which is why
    none is returned. `schedule` gives a step's share of the learning rate.
    """
    private = _Optimiser(
        optimiser,
        noise_multiplier=plan.noise_multiplier,
        max_grad_norm=clip,
        expected_batch_size=plan.sample_rate * records,
    )
    private.randomness = randomness
    updates: list[None] = []
    lrs = [group["lr"] for group in optimiser.param_groups]
    with (
        _gradients_by_row(module) as passes,
        optimiser.register_step_post_hook(lambda *_: updates.append(None)),
    ):
        for step in track(range(plan.steps), "training"):
            for group, lr in zip(optimiser.param_groups, lrs, strict=True):
                group["lr"] = lr * schedule(step)
            before_step(step)
            _step(private, passes, loss, randomness.poisson_sample(records, plan.sample_rate))
        for parameter in private.params:  # the sum before the noise must not outlive the step
            parameter.grad = parameter.summed_grad = None
    return plan._replace(steps=len(updates))


def clipped_sum(module: nn.Module, loss: Loss, batch: list[int], clip: float = 1.0) -> Tensor:
    """The vector to which a step on `batch` would add its noise. It is not private."""
    parameters = [p for p in module.parameters() if p.requires_grad]
    idle = _Optimiser(
        torch.optim.SGD(parameters, lr=0),
        noise_multiplier=0,
        max_grad_norm=clip,
        expected_batch_size=1,
    )
    with _gradients_by_row(module) as passes:
        _step(idle, passes, loss, batch)
        summed = torch.cat([parameter.summed_grad.flatten() for parameter in idle.params])
        idle.zero_grad(set_to_none=True)
    return summed
