"""A key-value cache that is written in place. The stock one copies itself twice for each token."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicLayer


class _InPlace(DynamicLayer):
    """`keys` and `values` are corners of two tensors of (rows, heads, positions, head width)."""

    def __init__(self, stock: Any, rows: int, more: int) -> None:
        super().__init__()
        self.lazy_initialization(stock.keys, stock.values)
        self.stores = [
            part.new_empty(rows, part.shape[1], part.shape[2] + more, part.shape[3])
            for part in (stock.keys, stock.values)
        ]
        self.update(stock.keys, stock.values)

    def update(
        self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        rows, start = len(key_states), self.get_seq_length()
        end = start + key_states.shape[2]
        keys, values = (store[:rows, :, :end] for store in self.stores)
        keys[:, :, start:], values[:, :, start:] = key_states, value_states
        self.keys, self.values = keys, values
        return keys, values

    def reorder_cache(self, beam_idx: Tensor) -> None:
        end = self.get_seq_length()
        moved = (beam_idx != torch.arange(len(beam_idx), device=beam_idx.device)).nonzero()[:, 0]
        for store in self.stores:
            store[moved, :, :end] = store[beam_idx[moved], :, :end]
        self.keys, self.values = (store[: len(beam_idx), :, :end] for store in self.stores)


def make_room(cache: Any, rows: int, more: int) -> None:
    """For up to `rows` rows, and `more` positions. Sliding and other special layers are left be."""
    for i, layer in enumerate(cache.layers):
        if type(layer) is DynamicLayer and layer.is_initialized:
            cache.layers[i] = _InPlace(layer, rows, more)


def settled(branches: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The (row, next token) pairs in the order that leaves the most rows where they are."""
    staying = {row: (row, token) for row, token in branches if row < len(branches)}
    moving = (branch for branch in branches if staying.get(branch[0]) != branch)
    return [staying.get(row) or next(moving) for row in range(len(branches))]
