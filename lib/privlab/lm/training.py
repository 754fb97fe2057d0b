"""One training loop. What is learnt is decided by the loss that it is given."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import torch
from torch import Tensor

from privlab.lm.model import LanguageModel
from privlab.progress import track

B = TypeVar("B")


def train(
    model: LanguageModel,
    batches: Iterable[B],
    loss: Callable[[B], Tensor],
    rate: float,
    schedule: Callable[[int], float] = lambda step: 1.0,
) -> list[float]:
    """One step of Adam for each batch, with gradients clipped to norm 1. Returns the losses.

    A batch is asked for only when it is needed, so a generator can sample from the model as it
    then stands. The model stays in evaluation mode: there is no dropout.
    """
    parameters = list(model.trainable().values())
    optimiser = torch.optim.Adam(parameters, rate, fused=True)
    losses = []
    for step, batch in enumerate(track(batches, "training")):
        optimiser.param_groups[0]["lr"] = rate * schedule(step)
        value = loss(batch)
        value.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, error_if_nonfinite=True)
        optimiser.step()
        optimiser.zero_grad()
        losses.append(value.item())
    return losses
