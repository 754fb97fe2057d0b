"""EAP-IG: edge attribution patching with integrated gradients (Hanna et al., arXiv 2403.17806).

The edge from writer u to reader v scores (z_u^corrupt − z_u^clean) · ∂loss/∂input_v, with the
gradient averaged over points between the two runs' embeddings. The clean point alone is plain EAP.
Scores are summed over positions.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from privlab.lm.fast.layers import logits_at
from privlab.lm.model import upcast
from privlab.patch import ablation, architectures
from privlab.patch.architectures import Block

POINTS = (0.0, 0.2, 0.4, 0.6, 0.8)


class Batch(NamedTuple):
    clean: Tensor  # (pairs, tokens), padded on the right, where no loss and no attention looks
    corrupt: Tensor
    where: Tensor  # the positions whose logits count
    loss: Callable[[Tensor], Tensor]  # from the logits at `where`, each pair's loss


def edge_scores(model: Any, batch: Batch, points: Sequence[float] = POINTS) -> Tensor:
    """(writers, readers), summed over the pairs. Point 0 is the corrupt run, and 1 the clean."""
    clean = ablation.outputs(model, batch.clean)  # (writers, pairs, tokens, width)
    corrupt = ablation.outputs(model, batch.corrupt)
    total = clean.new_zeros(())
    for point in points:
        between = corrupt[0] + point * (clean[0] - corrupt[0])  # writer 0 is the embedding
        total = total + reader_gradients(model, batch, between)
    return first_order(clean, corrupt, total / len(points))


def first_order(clean: Tensor, corrupt: Tensor, gradients: Tensor) -> Tensor:
    """(writers, readers): each writer's change, times each reader's gradient."""
    return upcast(corrupt - clean).flatten(1) @ upcast(gradients).flatten(1).T


@torch.enable_grad()
def reader_gradients(model: Any, batch: Batch, start: Tensor) -> Tensor:
    """(readers, pairs, tokens, width): ∂loss/∂input, when the stream starts as `start`.

    The model runs as usual, with one input for all of a block's heads. Each head's gradient is
    then taken back alone, through its own part of the projection and the norm.
    """
    blocks, final_norm = architectures.parts(model)
    seen: dict[nn.Module, Tensor] = {}  # each norm's input, and each projection's output

    def begin(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return start.detach().requires_grad_(), *inputs[1:]

    def keep(norm: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        seen[norm] = inputs[0].clone()  # or it would get the skip connection's gradient too
        return seen[norm]

    linears = [projection.linear for block in blocks for projection in block.projections]
    whole = [*(block.mlp_norm for block in blocks), final_norm]  # each is one reader
    with ExitStack() as hooks:
        hooks.enter_context(blocks[0].whole.register_forward_pre_hook(begin))
        for norm in [*whole, *(block.attention_norm for block in blocks)]:
            hooks.enter_context(norm.register_forward_pre_hook(keep))
        for linear in linears:
            hooks.enter_context(linear.register_forward_hook(lambda m, _, z: seen.update({m: z})))
        inputs = {"input_ids": batch.clean, "use_cache": False}
        loss = batch.loss(logits_at(model, inputs, batch.where.flatten())).sum()
    wanted = [*linears, *whole]
    slopes = dict(zip(wanted, torch.autograd.grad(loss, [seen[m] for m in wanted]), strict=True))
    found = []
    for block in blocks:
        found += [_by_head(block, seen[block.attention_norm], slopes), slopes[block.mlp_norm][None]]
    return torch.cat([*found, slopes[final_norm][None]])


def _by_head(block: Block, stream: Tensor, slopes: dict[nn.Module, Tensor]) -> Tensor:
    """(the block's queries, keys and values, pairs, tokens, width)."""
    count = sum(len(projection.readers) for projection in block.projections)
    normed = stream.new_empty(count, *stream.shape)  # the gradient at the norm's output
    for projection in block.projections:
        weight = architectures.by_head(projection).detach()
        slope = slopes[projection.linear].unflatten(2, weight.shape[:2])
        normed[projection.readers] = torch.einsum("bthe,hed->hbtd", slope, weight).to(normed)
    copies = stream.detach().expand_as(normed).requires_grad_()
    return torch.autograd.grad(block.attention_norm(copies), copies, normed)[0]


def frozen(model: Any) -> Any:
    """A copy of all but the weights, which it shares and does not train."""
    # Weights that were loaded in inference mode cannot take part in a backward pass.
    shared = {
        id(p): nn.Parameter((p.clone() if p.is_inference() else p).detach(), requires_grad=False)
        for p in model.parameters()
    }
    return deepcopy(model, shared).eval()
