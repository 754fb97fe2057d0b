"""Rows of tokens become padded passes through a network."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

Tokens = tuple[int, ...]
TOKENS_PER_PASS = 640  # enough to multiply at full speed
PADDING_PER_PASS = 64  # about what one more pass costs, in tokens


class Batch(NamedTuple):
    inputs: dict[str, Any]  # for the network
    places: list[Tensor]  # for each row, where its tokens lie in the flattened input


def padded(network: Any, rows: Sequence[Tokens]) -> Batch:
    """Padding goes on the right, where causal attention never looks, so it needs no mask."""
    tokens = pad_sequence([torch.tensor(row) for row in rows], True).to(network.device)
    places = torch.arange(tokens.numel(), device=network.device).view_as(tokens)
    return Batch({"input_ids": tokens}, [places[i, : len(row)] for i, row in enumerate(rows)])


def by_length(lengths: list[int]) -> Iterator[list[int]]:
    """A new group starts where that is cheaper than padding."""
    group: list[int] = []
    for i in sorted(range(len(lengths)), key=lambda i: -lengths[i]):
        if group:
            width, waiting = lengths[group[0]], sum(n <= lengths[i] for n in lengths)
            too_wide = (width - lengths[i]) * waiting > 2 * PADDING_PER_PASS
            if too_wide or width * (len(group) + 1) > TOKENS_PER_PASS:
                yield group
                group = []
        group.append(i)
    if group:
        yield group
