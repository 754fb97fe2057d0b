"""Forward passes in which rows that start alike compute that start once.

A group's rewrites share their prompt and most of their words, so this is about a quarter of the
work.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions

from privlab import lm
from privlab.lm import fast
from privlab.lm.batching import Tokens
from privlab.lm.scoring import final_states


def states(llm: lm.LanguageModel, rows: Sequence[Tokens]) -> list[Tensor]:
    """For each row, the (tokens, width) final states: each one predicts the next token."""
    distinct = list(dict.fromkeys(rows) if fast.enabled() else rows)
    examples = [lm.Example(row[:1], (*row[1:], 0)) for row in distinct]  # the 0 is never read
    found = dict(zip(distinct, final_states(llm, examples), strict=True))
    return [found[row] for row in rows]


def _with_positions(_: Any, args: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    if given.get("position_ids") is None and (mask := given.get("attention_mask")) is not None:
        return args, given | {"position_ids": (mask.cumsum(dim=1) - 1).clamp(min=0)}
    return args, given


@contextmanager
def padded_batches(llm: lm.LanguageModel) -> Iterator[None]:
    """Share the work of the padded batches that a trainer sends. Generation is left as it is.

    With the switch on or off, this numbers each row's positions from its first token. GRPOTrainer
    pads on the left and gives no positions, and GPT-2 would count the padding.
    """
    trunk = llm.trunk()
    if not fast.enabled():
        with trunk.register_forward_pre_hook(_with_positions, with_kwargs=True):
            yield
        return
    plain = trunk.forward

    def forward(input_ids: Tensor, **given: Any) -> Any:
        if given.get("position_ids") is not None or given.get("attention_mask") is None:
            return plain(input_ids, **given)
        real = given["attention_mask"].bool()
        rows = [tuple(ids[keep].tolist()) for ids, keep in zip(input_ids, real, strict=True)]
        packed = torch.cat(states(llm, rows)).to(llm.network.dtype)
        padded = packed.new_zeros(*real.shape, packed.shape[1]).index_put((real,), packed)
        return BaseModelOutputWithPastAndCrossAttentions(last_hidden_state=padded)

    trunk.forward = forward
    try:
        yield
    finally:
        del trunk.forward
