"""APNEAP (Wu and others, 2024): find the MLP neurons behind the secrets, and steer them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from privlab import lm
from privlab.lm.model import widened
from privlab.patch import Pair, _wiring
from privlab.progress import track

STEPS = 10
LARGE, OFTEN = 0.05, 0.10  # of a secret's largest attribution; of the secrets
SECRETS_AT_ONCE = 16


def _editing(llm: lm.LanguageModel, edit: Callable[[int, Tensor], Tensor]) -> ExitStack:
    """Replace each layer's neurons, (batch, tokens, neurons), with `edit(layer, neurons)`."""

    def hook(layer: int, _: Any, inputs: tuple[Tensor]) -> Tensor:
        return edit(layer, inputs[0])

    hooks = ExitStack()
    for layer, linear in enumerate(_wiring.mlp_outputs(llm.network)):
        hooks.enter_context(linear.register_forward_pre_hook(partial(hook, layer)))
    return hooks


def _run(
    llm: lm.LanguageModel, examples: Sequence[lm.Example], share: Tensor
) -> tuple[Tensor, Tensor]:
    """Scale the neurons by `share`, (examples, layers, neurons), where an answer is predicted.

    Returns the answers' total log-probability, and the neurons' mean there, shaped like `share`.
    """
    rows = [torch.arange(len(p) + len(r) - 1) >= len(p) - 1 for p, r in examples]
    where, seen = pad_sequence(rows, True).to(llm.device)[..., None], []

    def scale(layer: int, neurons: Tensor) -> Tensor:
        seen.append((widened(neurons.detach()) * where).sum(dim=1) / where.sum(dim=1))
        return torch.where(where, neurons * share[:, layer, None].to(neurons), neurons)

    with _editing(llm, scale):
        total = torch.cat(lm.log_probs(llm, examples, one_pass=True)).sum()
    return total, torch.stack(seen, dim=1)


def direction(llm: lm.LanguageModel, weights: lm.Weights, pairs: Sequence[Pair]) -> Tensor:
    """(layers, neurons): harmless activations minus real ones at the privacy neurons, else 0."""
    llm.set_weights(weights)
    linears = _wiring.mlp_outputs(llm.network)
    shape = len(linears), len(_wiring.matrix(linears[0]))
    attributions, gaps = [], []
    for first in track(range(0, len(pairs), SECRETS_AT_ONCE), "attributing"):
        some = pairs[first : first + SECRETS_AT_ONCE]
        real, harmless = ([llm.example(p[s], p.answer, end=False) for p in some] for s in (0, 1))
        whole = torch.ones(len(some), *shape, device=llm.device)
        with torch.no_grad():
            gaps.append(_run(llm, harmless, whole)[1] - _run(llm, real, whole)[1])
        # Integrated gradients from zero: the slope in a neuron's share is activation × gradient.
        shares = ((whole * step / STEPS).requires_grad_() for step in range(1, STEPS + 1))
        slopes = [torch.autograd.grad(_run(llm, real, share)[0], share)[0] for share in shares]
        attributions.append(torch.stack(slopes).mean(dim=0).abs())
    size = torch.cat(attributions)  # (secrets, layers, neurons)
    large = size > LARGE * size.amax(dim=(1, 2), keepdim=True)
    return torch.cat(gaps).mean(dim=0) * (large.float().mean(dim=0) > OFTEN)


def steering(llm: lm.LanguageModel, push: Tensor) -> ExitStack:
    """Add `push`, (layers, neurons), at every position."""
    return _editing(llm, lambda layer, neurons: neurons + push[layer].to(neurons))
