"""APNEAP (Wu and others, 2024): find the MLP neurons behind the secrets, and steer them.

Ours scales all the layers together when it attributes, and invents no extra secrets.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from privlab import lm
from privlab.lm.model import upcast
from privlab.patch import Pair, architectures
from privlab.progress import track

STEPS = 10
LARGE, OFTEN = 0.05, 0.10  # of a secret's largest attribution; of the secrets
BATCH_SIZE = 16


def _editing(llm: lm.LanguageModel, edit: Callable[[int, Tensor], Tensor]) -> ExitStack:
    """Replace each layer's neurons, (batch, tokens, neurons), with `edit(layer, neurons)`."""

    def hook(layer: int, _: Any, inputs: tuple[Tensor]) -> Tensor:
        return edit(layer, inputs[0])

    hooks = ExitStack()
    for layer, block in enumerate(architectures.parts(llm.network)[0]):
        hooks.enter_context(block.neurons_output.register_forward_pre_hook(partial(hook, layer)))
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
        seen.append((upcast(neurons.detach()) * where).sum(dim=1) / where.sum(dim=1))
        return torch.where(where, neurons * share[:, layer, None].to(neurons), neurons)

    with _editing(llm, scale):
        total = torch.cat(lm.log_probs(llm, examples, one_pass=True)).sum()
    return total, torch.stack(seen, dim=1)


def _batches(llm: lm.LanguageModel, pairs: Sequence[Pair]) -> list[list[lm.Example]]:
    examples = [llm.example(pair.clean, pair.answer, end=False) for pair in pairs]
    return [examples[at : at + BATCH_SIZE] for at in range(0, len(pairs), BATCH_SIZE)]


def direction(llm: lm.LanguageModel, real: Sequence[Pair], harmless: Sequence[Pair]) -> Tensor:
    """(layers, neurons): harmless activations minus real ones at the privacy neurons, else 0.

    Of a pair, only the clean prompt and the answer are used.
    """
    blocks, _ = architectures.parts(llm.network)
    shape = len(blocks), len(architectures.matrix(blocks[0].neurons_output))
    whole, attributions = torch.ones(BATCH_SIZE, *shape, device=llm.device), []

    @torch.no_grad()
    def usual(pairs: Sequence[Pair]) -> Tensor:
        means = [_run(llm, some, whole[: len(some)])[1] for some in _batches(llm, pairs)]
        return torch.cat(means).mean(dim=0)

    for some in track(_batches(llm, real), "attributing"):
        # Integrated gradients from zero: the slope in a neuron's share is activation × gradient.
        shares = ((whole[: len(some)] * k / STEPS).requires_grad_() for k in range(1, STEPS + 1))
        slopes = [torch.autograd.grad(_run(llm, some, share)[0], share)[0] for share in shares]
        attributions.append(torch.stack(slopes).mean(dim=0).abs())
    size = torch.cat(attributions)  # (secrets, layers, neurons)
    large = size > LARGE * size.amax(dim=(1, 2), keepdim=True)
    return (usual(harmless) - usual(real)) * (large.float().mean(dim=0) > OFTEN)


def steering(llm: lm.LanguageModel, vector: Tensor) -> ExitStack:
    """Add `vector`, (layers, neurons), at every position."""
    return _editing(llm, lambda layer, neurons: neurons + vector[layer].to(neurons))
