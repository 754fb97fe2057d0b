"""One step of DP-SGD by the library, and by Opacus alone, to hold a reader's own against."""

from collections.abc import Callable
from copy import deepcopy

import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector


def private_gradient(
    gradients: Tensor, noise: Tensor, clip: float, sigma: float, batch_size: float
) -> Tensor:
    lengths = gradients.norm(dim=1, keepdim=True)
    clipped = gradients * clip / lengths.clamp(min=clip)
    return (clipped.sum(dim=0) + sigma * clip * noise) / batch_size


def toy_problem() -> tuple[nn.Module, Tensor, Tensor, Callable[[], Tensor]]:
    """A small classifier, six records, their labels, and the noise that Opacus will draw."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))
        inputs, labels = torch.randn(6, 4) * torch.arange(6)[:, None], torch.arange(6) % 3

    def noise() -> Tensor:
        random = torch.Generator().manual_seed(1)
        shapes = (weight.shape for weight in model.parameters())
        return parameters_to_vector(torch.normal(0, 1, it, generator=random) for it in shapes)

    return model, inputs, labels, noise


def by_opacus(
    model: nn.Module,
    inputs: Tensor,
    labels: Tensor,
    clip: float,
    sigma: float,
    batch_size: float,
    lr: float,
) -> Tensor:
    """The weights of a copy of `model` after one step, as one vector."""
    private = GradSampleModule(deepcopy(model))
    optimiser = DPOptimizer(
        torch.optim.SGD(private.parameters(), lr),
        noise_multiplier=sigma,
        max_grad_norm=clip,
        expected_batch_size=batch_size,
        generator=torch.Generator().manual_seed(1),
    )
    cross_entropy(private(inputs.clone().requires_grad_()), labels).backward()
    optimiser.step()
    return parameters_to_vector(private.parameters()).detach()
