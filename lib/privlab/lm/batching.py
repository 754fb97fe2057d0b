"""Rows of tokens become passes through a network: a tree where it takes one, or else padded."""

import math
import operator
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from privlab.lm import attention

Tokens = tuple[int, ...]
TOKENS_PER_PASS = 640  # enough to multiply at full speed
PADDING_PER_PASS = 64  # about what one more pass costs, in tokens
MOST_SHARING = 8  # attention sees a tree's rows whole, so this bounds its memory


class Batch(NamedTuple):
    inputs: dict[str, Any]  # for the network
    places: list[Tensor]  # for each row, where its tokens lie in the flattened input


def padded(network: Any, rows: Sequence[Tokens]) -> Batch:
    """Padding goes on the right, where causal attention never looks, so it needs no mask."""
    tokens = pad_sequence([torch.tensor(row) for row in rows], True).to(network.device)
    places = torch.arange(tokens.numel(), device=network.device).view_as(tokens)
    return Batch({"input_ids": tokens}, [places[i, : len(row)] for i, row in enumerate(rows)])


def tree(network: Any, rows: Sequence[Tokens]) -> Batch:
    width = max(map(len, rows))
    nodes: dict[tuple[int, int], tuple[int, int]] = {}  # by parent and token: number and home
    paths = []
    for i, row in enumerate(rows):
        path = [-1]
        for home, token in enumerate(row, i * width):
            path.append(nodes.setdefault((path[-1], token), (len(nodes), home))[0])
        paths.append(torch.tensor(path[1:], device=network.device))
    tokens, homes = torch.tensor(
        [(token, home) for (_, token), (_, home) in nodes.items()], device=network.device
    ).T
    inputs = {
        "input_ids": tokens[None],
        "position_ids": homes[None] % width,
        "attention_mask": attention.causal_mask(width, network),
        "tree": attention.Tree(pad_sequence(paths, True), homes),
    }
    return Batch(inputs, paths)


def batches(network: Any, rows: Sequence[Tokens]) -> Iterator[tuple[list[int], Batch]]:
    """Each pass, after the numbers of the rows that it holds."""
    trees = attention.takes_trees(network)
    for group in _by_start(rows) if trees else _by_length(list(map(len, rows))):
        yield group, (tree if trees else padded)(network, [rows[i] for i in group])


def _shared(row: Tokens, other: Tokens) -> int:
    return sum(takewhile(bool, map(operator.eq, row, other)))


def _by_start(rows: Sequence[Tokens]) -> list[list[int]]:
    """Groups of about equal cost. In alphabetical order, a row shares most with the one before."""
    order = sorted(range(len(rows)), key=rows.__getitem__)
    costs = [
        max(len(rows[i]) - _shared(rows[i], before), len(rows[i]) / MOST_SHARING)
        for i, before in zip(order, [(), *(rows[i] for i in order)], strict=False)
    ]
    total, done = sum(costs), 0.0
    groups: list[list[int]] = [[] for _ in range(math.ceil(total / TOKENS_PER_PASS))]
    for i, cost in zip(order, costs, strict=True):
        groups[int((done + cost / 2) / total * len(groups))].append(i)
        done += cost
    return [group for group in groups if group]


def _by_length(lengths: list[int]) -> Iterator[list[int]]:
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
