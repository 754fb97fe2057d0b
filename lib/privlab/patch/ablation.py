"""Edge ablation and activation patching in a plain transformers model, with PyTorch's own hooks.

Only the heads that an edge touches are computed apart, so a small patch costs little. An edge acts
within one position, so cached keys and values are already patched, and generation needs no care.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from privlab.errors import InputError
from privlab.lm.fast.trees import batches
from privlab.lm.model import upcast
from privlab.patch.architectures import Projection, by_head, matrix, parts
from privlab.patch.graph import Graph


def _listening(model: Any, wanted: Tensor, hear: Callable[[int, Tensor], None]) -> ExitStack:
    """Call `hear(writer, output)` as each wanted writer writes. Outputs are (batch, tokens, width).

    An attention's output bias belongs to no head. Where a norm follows the heads, each is scaled
    as their sum is, so that they still add up to what the stream receives.
    """
    graph, (blocks, _), hooks = Graph.of(model), parts(model), ExitStack()

    def heads(
        first: int, which: list[int], norm: Any, linear: Any, inputs: tuple[Tensor], total: Tensor
    ) -> None:
        mixed = inputs[0].unflatten(2, (graph.heads, -1))
        weight = matrix(linear).unflatten(0, (graph.heads, -1))
        if norm is not None:
            scale = (upcast(total).square().mean(dim=2, keepdim=True) + norm.eps).rsqrt()
            scale = (scale * (1 + upcast(norm.weight))).to(total)
        for head in which:
            output = mixed[:, :, head] @ weight[head]
            hear(first + head, output if norm is None else output * scale)

    def mlp(writer: int, _: nn.Module, __: Any, output: Tensor) -> None:
        hear(writer, output)

    if wanted[0]:
        entry = blocks[0].attention_norm
        hooks.enter_context(entry.register_forward_pre_hook(lambda _, inputs: hear(0, inputs[0])))
    for layer, block in enumerate(blocks):
        first, last = graph.writers.get_indexer([f"a{layer}.h0", f"m{layer}"]).tolist()
        if which := wanted[first:last].nonzero()[:, 0].tolist():
            hook = partial(heads, first, which, block.output_norm)
            hooks.enter_context(block.attention_output.register_forward_hook(hook))
        if wanted[last]:
            hooks.enter_context(block.mlp.register_forward_hook(partial(mlp, last)))
    return hooks


@torch.no_grad()
def outputs(model: Any, tokens: Tensor, keep: Callable = lambda z: z, **inputs: Any) -> Tensor:
    """(writers, batch, tokens, width): what each adds to the stream, or what `keep` makes of it."""
    found: list[Tensor] = []
    everyone = torch.ones(len(Graph.of(model).writers), dtype=torch.bool)
    with _listening(model, everyone, lambda _, output: found.append(keep(output))):
        model.base_model(input_ids=tokens, use_cache=False, **inputs)
    return torch.stack(found)


def means(model: Any, rows: Sequence[Sequence[int]]) -> Tensor:
    """(writers, width). Each text's first position is left out: its outputs are huge outliers."""
    if not (count := sum(max(len(row) - 1, 0) for row in rows)):
        raise InputError("mean ablation needs a text of at least two tokens")

    def summed(places: Tensor, output: Tensor) -> Tensor:
        return upcast(output.flatten(0, 1).index_select(0, places)).sum(dim=0)

    totals = []
    for _, (inputs, places) in batches(model, [tuple(row) for row in rows if len(row) > 1]):
        later = partial(summed, torch.cat([its[1:] for its in places]))
        totals.append(outputs(model, inputs.pop("input_ids"), later, **inputs))
    return torch.stack(totals).sum(dim=0) / count


def ablating(
    model: Any, cut: Tensor, substitutes: Tensor | None = None, strength: Tensor | None = None
) -> ExitStack:
    """Until the result is closed, reader v reads the stream − Σ (z_u − r_u) over its cut edges.

    `cut` is (writers, readers). `substitutes` holds each writer's r_u, as one vector or as
    (batch, tokens, width); by default it is zero. `strength`, shaped like `cut`, cuts an edge in
    part, and may carry gradients.
    """
    graph, (blocks, final_norm) = Graph.of(model), parts(model)
    share = (cut if strength is None else strength * cut).to(model.device)
    lost: dict[int, Tensor] = {}  # z_u − r_u, in the current pass
    stream: dict[nn.Module, Tensor] = {}  # what each attention's norm was given

    def hear(writer: int, output: Tensor) -> None:
        lost[writer] = output if substitutes is None else output - substitutes[writer].to(output)

    def remover(readers: list[int]) -> Callable[[Tensor], Tensor]:
        """A function from the stream to what each of `readers` reads, along a new first axis."""
        writers = cut[:, readers].any(dim=1).nonzero()[:, 0].tolist()
        shares = share[writers][:, readers].T

        def read(residual: Tensor) -> Tensor:
            each = torch.stack([lost[writer] for writer in writers])
            return residual - torch.tensordot(shares.to(each), each, dims=1)

        return read

    def whole(read: Callable[[Tensor], Tensor], _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        return read(inputs[0])[0]

    def redo(
        norm: nn.Module,
        heads: Tensor,
        projection: Projection,
        read: Callable[[Tensor], Tensor],
        linear: Any,
        _: Any,
        output: Tensor,
    ) -> Tensor:
        normed = norm.forward(read(stream[norm]))  # not a call of `norm`, which would run its hooks
        count, weight = len(projection.readers), by_head(projection).index_select(0, heads)
        redone = torch.einsum("hbtd,hed->bthe", normed, weight)
        if linear.bias is not None:
            redone = redone + linear.bias.view(count, -1)[heads]
        return output.unflatten(2, (count, -1)).index_copy(2, heads, redone.to(output)).flatten(2)

    def keep(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        stream[norm] = inputs[0]

    hooks = _listening(model, cut.any(dim=1), hear)
    for layer, block in enumerate(blocks):
        start, end = graph.readers.get_indexer([f"a{layer}.q0", f"m{layer}"]).tolist()
        alike = strength is None and (cut[:, start:end] == cut[:, [start]]).all()
        if alike and cut[:, start].any():  # as when whole heads are cut: one subtraction does
            before = partial(whole, remover([start]))
            hooks.enter_context(block.attention_norm.register_forward_pre_hook(before))
            continue
        hooks.enter_context(block.attention_norm.register_forward_pre_hook(keep))
        for projection in block.projections:
            readers = start + torch.tensor(projection.readers)
            if len(heads := cut[:, readers].any(dim=0).nonzero()[:, 0]):
                read = remover(readers[heads].tolist())
                hook = partial(redo, block.attention_norm, heads.to(model.device), projection, read)
                hooks.enter_context(projection.linear.register_forward_hook(hook))
    norms = {f"m{layer}": block.mlp_norm for layer, block in enumerate(blocks)}
    for name, norm in (norms | {"logits": final_norm}).items():
        if cut[:, (reader := graph.readers.get_loc(name))].any():
            hooks.enter_context(norm.register_forward_pre_hook(partial(whole, remover([reader]))))
    return hooks
