"""NPO: negative preference optimisation, as in the R-TOFU and OpenUnlearning code.

It is gradient ascent that eases off once a reply is much less likely than it was. We depart from
those in dividing the forget term by the replies' length: as a sum, it drowns the retain term.
"""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from privlab import lm
from privlab.cipo.training import Trainer, UnlearnData, minimise


def npo_loss(current: Tensor, reference: Tensor, beta: float) -> Tensor:
    """−(2/β)·log σ(−β·[log π(y) − log π_target(y)]), on log-probabilities *summed* over tokens."""
    return -2 / beta * logsigmoid(-beta * (current - reference)).mean()


def npo(model: lm.LanguageModel, data: UnlearnData, trainer: Trainer, beta: float = 0.1) -> None:
    def loss(forget: list[Tensor], retain: list[Tensor], reference: list[Tensor]) -> Tensor:
        now, before = (torch.stack([y.sum() for y in replies]) for replies in (forget, reference))
        length = sum(map(len, forget)) / len(forget)
        return npo_loss(now, before, beta) / length - torch.cat(retain).mean()

    minimise(model, data, trainer, loss)
