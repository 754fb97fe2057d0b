"""Attention that also works on a tree of tokens, in which texts that start alike share that start.

Every other layer treats each token alone. So a tree goes through the network as one long row, with
no padding and no token twice, and is laid out as ordinary rows only here.
"""

from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import eager_mask

from privlab.lm import fast

NAME = "privlab"
# Those with plain causal attention, and no other way for tokens to meet.
ARCHITECTURES = ("gpt2", "gpt_neox", "llama", "qwen2", "qwen3")


class Tree(NamedTuple):
    paths: Tensor  # (texts, tokens): each text's nodes, padded on the right
    homes: Tensor  # (nodes,): one place of each node in the flattened `paths`


def install(network: Any) -> None:
    """Other architectures keep their own attention, and are given padded rows."""
    config = network.config
    plain = config.model_type in ARCHITECTURES and not getattr(config, "sliding_window", None)
    if fast.enabled() and plain:
        transformers.AttentionInterface.register(NAME, _attend)
        transformers.AttentionMaskInterface.register(NAME, eager_mask)
        network.set_attn_implementation(NAME)


def remove(network: Any) -> None:
    if takes_trees(network):
        network.set_attn_implementation("sdpa")


def to_load_with(device: torch.device) -> str | None:
    """On a CPU, with short texts, the plain attention is a third faster than the fused one."""
    return "eager" if fast.enabled() and device.type == "cpu" else None


def takes_trees(network: Any) -> bool:
    return network.config._attn_implementation == NAME


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor,
    scaling: float,
    tree: Tree | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """From (rows, heads, tokens, head width) to (rows, tokens, heads, head width). No dropout."""
    if tree:
        query, key, value = (in_rows(part, tree.paths) for part in (query, key, value))
    if query.device.type == "cpu":  # there, with short texts, this beats the fused kernel
        if query.shape[2] == 1 and key.dtype == torch.bfloat16:
            key = key.contiguous()  # else oneDNN copies the cache's corner transposed, and slowly
        # The heads that share a key are stacked, so that no key or value is copied.
        stacked = (query * scaling).reshape(*key.shape[:2], -1, query.shape[3])
        scores = (stacked @ key.mT).view(*query.shape[:3], -1) + mask
        weights = scores.softmax(dim=3).to(value.dtype).view(*stacked.shape[:3], -1)
        mixed = (weights @ value).view(query.shape).transpose(1, 2)
    else:
        mixed = sdpa_attention_forward(module, query, key, value, mask, scaling=scaling)[0]
    return mixed.flatten(0, 1).index_select(0, tree.homes)[None] if tree else mixed, None


def in_rows(nodes: Tensor, paths: Tensor) -> Tensor:
    """From (1, heads, nodes, head width) to (texts, heads, tokens, head width)."""
    chosen = nodes[0].transpose(0, 1).index_select(0, paths.flatten())
    return chosen.unflatten(0, paths.shape).transpose(1, 2)


def causal_mask(tokens: int, like: Any) -> Tensor:
    mask = torch.full((1, 1, tokens, tokens), -torch.inf, dtype=like.dtype, device=like.device)
    return mask.triu(1)
