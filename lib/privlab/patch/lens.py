"""A model as TransformerLens sees it, with a named hook at each writer and each reader."""

from typing import Any

from privlab.patch.eap_ig import frozen


def bridge_to(model: Any) -> Any:
    """A TransformerBridge that shares `model`'s weights. It rebuilds a copy, and not `model`."""
    from transformer_lens.model_bridge.sources import build_bridge_from_module  # takes seconds

    copy = frozen(model)
    copy.set_attn_implementation("eager")
    bridge = build_bridge_from_module(copy, type(model).__name__, hf_config=copy.config)
    bridge.set_use_split_qkv_input(True)
    bridge.set_use_hook_mlp_in(True)
    return bridge
