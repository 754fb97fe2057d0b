"""A model as TransformerLens sees it, with a named hook at each writer and each reader."""

from typing import Any

from torch import Tensor

from privlab.patch.eap_ig import frozen
from privlab.patch.graph import Graph


def bridge_to(model: Any) -> Any:
    """A TransformerBridge that shares `model`'s weights. It rebuilds a copy, and not `model`."""
    from transformer_lens.model_bridge.sources import build_bridge_from_module  # takes seconds

    copy = frozen(model)
    copy.set_attn_implementation("eager")
    bridge = build_bridge_from_module(copy, type(model).__name__, hf_config=copy.config)
    bridge.set_use_split_qkv_input(True)
    bridge.set_use_hook_mlp_in(True)
    return bridge


def hook_point(graph: Graph, reader: str) -> tuple[str, Any]:
    """The hook at a reader's input, and the index of its part: an attention's holds every head."""
    if reader == "logits":
        return f"blocks.{graph.layers - 1}.hook_resid_post", ...
    layer, _, slot = reader[1:].partition(".")
    if not slot:
        return f"blocks.{layer}.hook_mlp_in", ...
    return f"blocks.{layer}.attn.hook_{slot[0]}_input", (..., int(slot[1:]), slice(None))


def patched_input(stream: Tensor, clean: Tensor, corrupt: Tensor) -> Tensor:
    """What a reader gets if it hears one writer's `corrupt` output in place of its `clean` one."""
    return stream - clean + corrupt
