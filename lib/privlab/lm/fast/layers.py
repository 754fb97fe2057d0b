"""Faster forms of a network's layers, which compute the same function."""

from typing import Any

import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from privlab.lm import fast

BLOCK = 64  # tokens of the vocabulary


def fuse_activations(network: Any) -> None:
    """GPT-2's GELU, in one pass over memory."""
    from transformers.activations import NewGELUActivation  # slow to import

    for layer in list(network.modules()) if fast.enabled() else []:
        for part, child in layer.named_children():
            if isinstance(child, NewGELUActivation):
                setattr(layer, part, torch.nn.GELU("tanh"))


def lay_out(network: Any) -> None:
    """Store each matrix in short rows. With few tokens at a time, it then multiplies faster."""
    if not fast.enabled() or network.device.type != "cpu" or network.dtype != torch.float32:
        return
    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear | Conv1D):
            height, width = layer.weight.shape
            if height < width or (height == width and isinstance(layer, torch.nn.Linear)):
                layer.weight.data = layer.weight.data.T.contiguous().T


def logits_at(network: Any, inputs: dict[str, Any], places: Tensor) -> Tensor:
    """(places, vocabulary). The output layer sees these places of the flattened input alone.

    Hooking that layer keeps whatever an architecture does to its logits afterwards.
    """
    if not fast.enabled():
        return network(**inputs).logits.flatten(0, 1)[places]
    head = network.get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, given: given[0].flatten(0, 1)[None, places]):
        return network(**inputs).logits.squeeze(0)


def argmax(logits: Tensor) -> Tensor:
    """Of each row. On a CPU, numpy's is ten times as fast as torch's."""
    if fast.enabled() and logits.device.type == "cpu" and logits.dtype == torch.float32:
        return torch.from_numpy(logits.detach().numpy().argmax(axis=1))
    return logits.argmax(dim=1)


def top_k(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`logits.topk(k)`, but faster on a CPU: it searches the k best blocks, and the odd end."""
    columns = torch.arange(logits.shape[1], device=logits.device).expand_as(logits)
    if fast.enabled() and (whole := logits.shape[1] // BLOCK) > k:
        blocks = logits.unfold(1, BLOCK, BLOCK).amax(dim=2).topk(k).indices
        within = BLOCK * blocks[..., None] + columns[0, :BLOCK]
        columns = torch.cat([within.flatten(1), columns[:, whole * BLOCK :]], dim=1)
    best, which = logits.gather(1, columns).topk(min(k, logits.shape[1]))
    return best, columns.gather(1, which)
