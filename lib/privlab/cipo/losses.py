"""The objectives. Each argument holds one log-probability for each example of a batch."""

from torch import Tensor
from torch.nn.functional import logsigmoid


def simpo_loss(
    preferred: Tensor, rejected: Tensor, beta: float = 2.5, gamma: float = 0.5
) -> Tensor:
    """−log σ(β·[ℓ(y⁺) − ℓ(y⁻)] − γ), where ℓ is a response's log-probability *per token*."""
    return -logsigmoid(beta * (preferred - rejected) - gamma).mean()


def npo_loss(current: Tensor, reference: Tensor, beta: float = 0.1) -> Tensor:
    """−(2/β)·log σ(−β·[log π(y) − log π_target(y)]), on log-probabilities *summed* over tokens."""
    return -2 / beta * logsigmoid(-beta * (current - reference)).mean()
