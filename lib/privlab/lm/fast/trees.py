"""Rows of tokens as trees, in which a start that several rows share is computed once."""

import math
import operator
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from privlab.lm import batching
from privlab.lm.batching import Batch, Tokens
from privlab.lm.fast import attention

MAX_SHARING = 8  # attention sees a tree's rows whole, so this bounds its memory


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
    """Each pass, after the numbers of its rows. They are padded if the network takes no tree."""
    trees = attention.takes_trees(network)
    for group in _by_start(rows) if trees else batching.by_length(list(map(len, rows))):
        yield group, (tree if trees else batching.padded)(network, [rows[i] for i in group])


def _shared(row: Tokens, other: Tokens) -> int:
    return sum(takewhile(bool, map(operator.eq, row, other)))


def _by_start(rows: Sequence[Tokens]) -> list[list[int]]:
    """Groups of about equal cost. In alphabetical order, a row shares most with the one before."""
    order = sorted(range(len(rows)), key=rows.__getitem__)
    costs = [
        max(len(rows[i]) - _shared(rows[i], before), len(rows[i]) / MAX_SHARING)
        for i, before in zip(order, [(), *(rows[i] for i in order)], strict=False)
    ]
    total, done = sum(costs), 0.0
    groups: list[list[int]] = [[] for _ in range(math.ceil(total / batching.TOKENS_PER_PASS))]
    for i, cost in zip(order, costs, strict=True):
        groups[int((done + cost / 2) / total * len(groups))].append(i)
        done += cost
    return [group for group in groups if group]
