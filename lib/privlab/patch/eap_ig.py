"""EAP-IG: edge attribution patching with integrated gradients (Hanna et al., arXiv 2403.17806).

The edge from writer u to reader v scores (z_u^corrupt − z_u^clean) · ∂loss/∂input_v, with the
gradient averaged over points between the two runs' embeddings. The clean point alone is plain EAP.
Scores are summed over positions. TransformerLens supplies the hooks; the algorithm is written here.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from privlab.lm.model import upcast
from privlab.patch import ablation
from privlab.patch.graph import Graph
from privlab.progress import track


class Batch(NamedTuple):
    numbers: list[int]  # which pairs
    clean: Tensor  # (pairs, tokens), padded on the right, where no loss and no attention looks
    corrupt: Tensor
    where: Tensor  # the positions whose logits count


Loss = Callable[[Batch, Tensor], Tensor]  # from the logits at `where`, summed over the pairs


def edge_scores(model: Any, batches: Sequence[Batch], loss: Loss, points: list[float]) -> Tensor:
    """(writers, readers), summed over the pairs. Point 0 is the corrupt run, and 1 the clean."""
    bridge, graph = bridge_to(model), Graph.of(model)
    scores = torch.zeros(graph.joined.shape).double()
    for batch in track(batches, "attributing"):
        clean = ablation.outputs(model, {"input_ids": batch.clean})  # (writers, pairs, tokens, d)
        corrupt = ablation.outputs(model, {"input_ids": batch.corrupt})
        total = clean.new_zeros(())
        for point in points:
            between = corrupt[0] + point * (clean[0] - corrupt[0])  # writer 0 is the embedding
            total = total + reader_gradients(bridge, graph, batch, between, loss)
        # u: writers, v: readers, and the sum is over pairs, tokens and the stream's width.
        scores += torch.einsum("ubtd,btvd->uv", upcast(corrupt - clean), upcast(total)).cpu()
    return scores / len(points)


@torch.enable_grad()
def reader_gradients(bridge: Any, graph: Graph, batch: Batch, start: Tensor, loss: Loss) -> Tensor:
    """(pairs, tokens, readers, width): ∂loss/∂input, when the stream starts as `start`."""
    inputs: dict[str, Tensor] = {}

    def keep(name: str, stream: Tensor, hook: Any) -> Tensor:
        # Without the copy, an MLP's input would get the skip connection's gradient too.
        inputs[name] = stream.clone()
        return inputs[name]

    names = reader_hooks(graph)
    hooks = [
        ("blocks.0.hook_in", lambda _, hook: start.detach().requires_grad_()),
        *((name, partial(keep, name)) for name in names),
        ("unembed.hook_in", lambda states, hook: states[batch.where][None]),
    ]
    with bridge.hooks(fwd_hooks=hooks):
        logits = bridge(batch.clean, use_cache=False)[0]
    gradients = torch.autograd.grad(loss(batch, logits), [inputs[name] for name in names])
    return torch.cat([g if g.dim() == 4 else g[:, :, None] for g in gradients], dim=2)


def reader_hooks(graph: Graph) -> list[str]:
    """In the order of `graph.readers`. Each of an attention's three hooks holds all its heads."""
    inputs = ["attn.hook_q_input", "attn.hook_k_input", "attn.hook_v_input", "hook_mlp_in"]
    names = [f"blocks.{layer}.{name}" for layer in range(graph.layers) for name in inputs]
    return [*names, f"blocks.{graph.layers - 1}.hook_resid_post"]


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
