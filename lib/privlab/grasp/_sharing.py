"""Forward passes in which rows that start alike compute that start once.

A group's rewrites share their prompt and most of their words, so this is about a quarter of the
work. The rows become a tree of tokens, in which each token attends to its ancestors alone.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions

from privlab import lm

Tokens = tuple[int, ...]
TREE_TOKENS = 320  # after which another tree starts, since attention costs their square


def _trees(rows: Sequence[Tokens]) -> Iterator[dict[Tokens, list[int]]]:
    """For each row of a tree, the numbers of its tokens' nodes."""
    nodes: dict[tuple[int, int], int] = {}  # by parent and token
    paths: dict[Tokens, list[int]] = {}
    for row in sorted(set(rows)):
        if len(nodes) >= TREE_TOKENS:
            yield paths
            nodes, paths = {}, {}
        path = [-1]
        for token in row:
            path.append(nodes.setdefault((path[-1], token), len(nodes)))
        paths[row] = path[1:]
    if paths:
        yield paths


def _states(
    llm: lm.LanguageModel, forward: Callable[..., Any], rows: Sequence[Tokens]
) -> list[Tensor]:
    found: dict[Tokens, Tensor] = {}
    dtype = llm.network.dtype
    for paths in _trees(rows):
        count = 1 + max(map(max, paths.values()))
        tokens, positions = torch.zeros(2, count, dtype=torch.long)
        unseen = torch.ones(count, count, dtype=torch.bool)
        for row, path in paths.items():
            at = torch.tensor(path)
            tokens[at], positions[at] = torch.tensor(row), torch.arange(len(row))
            unseen[at[:, None], at] = at[:, None] < at
        mask = torch.zeros(count, count, dtype=dtype).masked_fill(unseen, torch.finfo(dtype).min)
        with llm.computing():
            states = forward(
                input_ids=tokens[None].to(llm.device),
                position_ids=positions[None].to(llm.device),
                attention_mask=mask[None, None].to(llm.device),
                use_cache=False,
            ).last_hidden_state[0]
        found |= {row: states[path] for row, path in paths.items()}
    return [found[row] for row in rows]


def states(llm: lm.LanguageModel, rows: Sequence[Tokens]) -> list[Tensor]:
    """For each row, the (tokens, width) final states: each one predicts the next token."""
    return _states(llm, llm.trunk(), rows)


@contextmanager
def padded_batches(llm: lm.LanguageModel) -> Iterator[None]:
    """Share the work of the padded batches that a trainer sends. Generation is left as it is.

    This also numbers each row's positions from its first token. GRPOTrainer pads on the left and
    gives no positions, and GPT-2 would count the padding.
    """
    trunk = llm.trunk()
    plain = trunk.forward

    def forward(input_ids: Tensor, **given: Any) -> Any:
        if given.get("position_ids") is not None:
            return plain(input_ids, **given)
        real = given["attention_mask"].bool()
        rows = [tuple(ids[keep].tolist()) for ids, keep in zip(input_ids, real, strict=True)]
        packed = torch.cat(_states(llm, plain, rows))
        padded = packed.new_zeros(*real.shape, packed.shape[1]).index_put((real,), packed)
        return BaseModelOutputWithPastAndCrossAttentions(last_hidden_state=padded)

    trunk.forward = forward
    try:
        yield
    finally:
        del trunk.forward
