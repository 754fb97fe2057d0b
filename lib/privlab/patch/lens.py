"""The gradient at every reader's input, through TransformerLens's hooks."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from privlab.patch.graph import Graph


def bridge_to(model: Any) -> Any:
    """A TransformerBridge that shares `model`'s weights, and gives each reader a hook.

    The bridge rebuilds the model that it is given, so it is given a copy of all but the weights.
    """
    from transformer_lens.model_bridge.sources import build_bridge_from_module  # takes seconds

    # Weights that were loaded in inference mode cannot take part in a backward pass.
    frozen = {
        id(p): nn.Parameter((p.clone() if p.is_inference() else p).detach(), requires_grad=False)
        for p in model.parameters()
    }
    copy = deepcopy(model, frozen).eval()
    copy.set_attn_implementation("eager")
    bridge = build_bridge_from_module(copy, type(model).__name__, hf_config=copy.config)
    bridge.set_use_split_qkv_input(True)
    bridge.set_use_hook_mlp_in(True)
    return bridge


def reader_hooks(graph: Graph) -> list[str]:
    """In the order of `graph.readers`. Each of an attention's three hooks holds all its heads."""
    inputs = ["attn.hook_q_input", "attn.hook_k_input", "attn.hook_v_input", "hook_mlp_in"]
    names = [f"blocks.{layer}.{name}" for layer in range(graph.layers) for name in inputs]
    return [*names, f"blocks.{graph.layers - 1}.hook_resid_post"]


@torch.enable_grad()
def reader_gradients(
    bridge: Any,
    graph: Graph,
    tokens: Tensor,
    embeddings: Tensor,
    where: Tensor,
    loss: Callable[[Tensor], Tensor],
) -> Tensor:
    """(batch, tokens, readers, width): ∂loss/∂input, when the stream starts as `embeddings`.

    `loss` is given the logits at the positions `where`.
    """
    inputs: dict[str, Tensor] = {}

    def keep(name: str) -> Callable[..., Tensor]:
        def hook(stream: Tensor, hook: Any) -> Tensor:
            # Without the copy, an MLP's input would get the skip connection's gradient too.
            inputs[name] = stream.clone()
            return inputs[name]

        return hook

    names = reader_hooks(graph)
    hooks = [
        ("blocks.0.hook_in", lambda _, hook: embeddings.detach().requires_grad_()),
        *((name, keep(name)) for name in names),
        ("unembed.hook_in", lambda states, hook: states[where][None]),
    ]
    with bridge.hooks(fwd_hooks=hooks):
        logits = bridge(tokens, use_cache=False)[0]
    gradients = torch.autograd.grad(loss(logits), [inputs[name] for name in names])
    return torch.cat([g if g.dim() == 4 else g[:, :, None] for g in gradients], dim=2)
