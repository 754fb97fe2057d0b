"""Generation in which texts that start alike share that work, and a finished one costs nothing.

The key-value cache is written in place. The stock one copies itself twice for each token.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from transformers.cache_utils import DynamicLayer

from privlab.lm.batching import Tokens
from privlab.lm.fast import attention, packing, trees
from privlab.lm.model import LanguageModel


class _InPlace(DynamicLayer):
    """`keys` and `values` are corners of two tensors of (rows, heads, positions, head width)."""

    def __init__(self, keys: Tensor, values: Tensor, rows: int, more: int) -> None:
        super().__init__()
        self.lazy_initialization(keys, values)
        self.stores = [
            part.new_empty(rows, part.shape[1], part.shape[2] + more, part.shape[3])
            for part in (keys, values)
        ]
        self.update(keys, values)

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


class Rows:
    """Texts that grow a token at a time. Each step returns their logits, or final `states`."""

    def __init__(self, model: LanguageModel, states: bool) -> None:
        self.model, self.states = model, states
        self.cache: Any = None

    def _run(self, inputs: dict[str, Any], places: Tensor) -> Tensor:
        def keep(_: Any, __: Any, output: Any) -> None:
            self.cache = output.past_key_values

        model, trunk = self.model, self.model.trunk()
        inputs |= {"past_key_values": self.cache, "use_cache": True}
        with (trunk if self.states else model.network).register_forward_hook(keep):
            if self.states:
                return trunk(**inputs).last_hidden_state.flatten(0, 1)[places]
            return model.logits(inputs, places)

    def start(self, prompts: list[tuple[int, ...]], max_rows: int, more: int) -> Tensor:
        """Read the prompts, and make room for `more` tokens. Rows are padded on the left."""
        left = partial(pad_sequence, batch_first=True, padding_side="left")
        network, device = self.model.network, self.model.device
        tokens = [torch.tensor(prompt, device=device) for prompt in prompts]
        self.mask = mask = left([torch.ones_like(row) for row in tokens])
        if shared := attention.takes_trees(network):
            inputs, paths = trees.tree(network, prompts)
            places = left(paths)
        else:
            positions = (mask.cumsum(dim=1) - 1).clamp(min=0)
            inputs = {"input_ids": left(tokens), "attention_mask": mask, "position_ids": positions}
            places = torch.arange(mask.numel(), device=device).view_as(mask)
        last = self._run(inputs, places[:, -1])
        for i, layer in enumerate(self.cache.layers):
            if type(layer) is DynamicLayer and layer.is_initialized:  # not a sliding one, say
                parts: list[Any] = [layer.keys, layer.values]
                keys, values = (
                    attention.in_rows(part, places) if shared else part for part in parts
                )
                self.cache.layers[i] = _InPlace(keys, values, max_rows, more)
        return last

    def extend(self, branches: Sequence[tuple[int, int]]) -> Tensor:
        """The new rows are these: each an old row, and its next token."""
        keep, tokens = torch.tensor(branches, device=self.model.device).T
        if keep.tolist() != list(range(len(self.mask))):
            self.cache.reorder_cache(keep)
        self.mask = pad(self.mask[keep], (0, 1), value=1)
        inputs = {
            "input_ids": tokens[:, None],
            "attention_mask": self.mask,
            "position_ids": self.mask.sum(dim=1, keepdim=True) - 1,
        }
        return self._run(inputs, torch.arange(len(keep), device=keep.device))


def settled(branches: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The (row, next token) pairs in the order that leaves the most rows where they are."""
    staying = {row: (row, token) for row, token in branches if row < len(branches)}
    moving = (branch for branch in branches if staying.get(branch[0]) != branch)
    return [staying.get(row) or next(moving) for row in range(len(branches))]


def decode(
    model: LanguageModel, prompts: Sequence[Tokens], steps: int, pick: Callable, states: bool
) -> list[Tokens]:
    """As `sampling.decode`."""
    with model.autocast(), packing.packed(model, len(prompts), steps):
        return _decode(Rows(model, states), prompts, steps, pick)


def _decode(rows: Rows, prompts: Sequence[Tokens], steps: int, pick: Callable) -> list[Tokens]:
    unique = {prompt: i for i, prompt in enumerate(dict.fromkeys(prompts))}
    ends = rows.model.end_tokens()
    last = rows.start(list(unique), len(prompts), steps)
    live = list(range(len(prompts)))  # the responses that have not ended
    places = [unique[prompt] for prompt in prompts]  # and each one's row in the network's batch
    responses: list[list[int]] = [[] for _ in prompts]
    for step in range(steps):
        going = {}  # by response: its row, and its next token
        tokens = pick(last, places, live, step).tolist()
        for i, place, token in zip(live, places, tokens, strict=True):
            responses[i].append(token)
            if token not in ends:
                going[i] = place, token
        if not going or step == steps - 1:
            break
        branches = settled(list(dict.fromkeys(going.values())))
        live, places = list(going), list(map(branches.index, going.values()))
        last = rows.extend(branches)
    return list(map(tuple, responses))
