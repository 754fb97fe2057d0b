"""The objectives of the gradient methods. Shapes: q queries, k counterfactuals, D columns."""

import torch
from torch import Tensor


def wachter_loss(probability: Tensor, distance: Tensor, weight: Tensor | float) -> Tensor:
    """λ·(f(c) − 1)² + d(x, c), where f(c) is the probability of the wanted outcome."""
    return weight * (probability - 1) ** 2 + distance


def dpp_diversity(points: Tensor) -> Tensor:
    """det K, with K_ij = 1 / (1 + L1 distance). Near 0 for repeats, near 1 for far-apart rows."""
    kernel = 1 / (1 + torch.cdist(points, points, p=1))  # (q, k, k)
    # The jitter keeps K invertible, and so differentiable, when two rows coincide.
    return torch.linalg.det(kernel + 1e-4 * torch.eye(points.shape[-2]))


def dice_loss(logit: Tensor, offsets: Tensor, proximity: float, diversity: float) -> Tensor:
    """DiCE's loss for each query, with λ1 = `proximity` and λ2 = `diversity`.

    `logit` (q, k) is positive for the wanted outcome. `offsets` (q, k, D) is c − x, in MADs.
    """
    hinge = (1 - logit).relu().mean(dim=1)
    distance = offsets.abs().mean(dim=(1, 2))
    if offsets.shape[1] == 1:  # a set of one has no diversity
        return hinge + proximity * distance
    return hinge + proximity * distance - diversity * dpp_diversity(offsets)
