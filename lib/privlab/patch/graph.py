"""A transformer as a graph: what writes to the residual stream, what reads it, and the edges."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from privlab.errors import InputError
from privlab.patch.architectures import config_of, head_counts
from privlab.patch.inputs import Records, edges_in

Edge = tuple[str, str]  # a writer, and a reader
Edges: TypeAlias = Records


@dataclass(frozen=True)
class Graph:
    """Writers and readers are numbered in the order in which the model computes them."""

    layers: int
    heads: int
    key_heads: int  # fewer than `heads` under grouped-query attention
    parallel: bool = False  # as in GPT-NeoX, whose MLP does not hear the heads of its own block

    @classmethod
    def of(cls, model: Any) -> "Graph":
        config = config_of(model)
        parallel = config.model_type == "gpt_neox" and config.use_parallel_residual
        return cls(config.num_hidden_layers, *head_counts(config), parallel)

    @cached_property
    def writers(self) -> pd.Index:
        names = ["embed"]
        for layer in range(self.layers):
            names += [*(f"a{layer}.h{head}" for head in range(self.heads)), f"m{layer}"]
        return pd.Index(names)

    @cached_property
    def readers(self) -> pd.Index:
        names, counts = [], {"q": self.heads, "k": self.key_heads, "v": self.key_heads}
        for layer in range(self.layers):
            names += [f"a{layer}.{kind}{i}" for kind, count in counts.items() for i in range(count)]
            names.append(f"m{layer}")
        return pd.Index([*names, "logits"])

    @cached_property
    def joined(self) -> Tensor:
        """(writers, readers): whether the writer comes first, so that an edge joins them."""
        earlier = []  # for each reader, how many writers have written
        beside = 0 if self.parallel else self.heads
        for layer in range(self.layers):
            below = 1 + layer * (self.heads + 1)
            earlier += [below] * (self.heads + 2 * self.key_heads) + [below + beside]
        return torch.arange(len(self.writers))[:, None] < torch.tensor(
            [*earlier, len(self.writers)]
        )

    def table(self, scores: Tensor) -> pd.DataFrame:
        """A row for each edge, in the graph's order, from a (writers, readers) matrix."""
        rows, columns = self.joined.numpy().nonzero()
        return pd.DataFrame(
            {
                "writer": self.writers[rows],
                "reader": self.readers[columns],
                "score": scores.cpu().double().numpy()[rows, columns],
            }
        )

    def nodes_reading(self, reader: str) -> list[str]:
        """The head, MLP or logits that it belongs to. Several heads may share a key or a value."""
        layer, _, slot = reader.partition(".")
        if not slot:
            return [reader]
        group = 1 if slot[0] == "q" else self.heads // self.key_heads
        return [f"{layer}.h{int(slot[1:]) * group + i}" for i in range(group)]

    def edges(self, given: Edges) -> list[Edge]:
        """Each one by name. A writer alone stands for all the edges that leave it."""
        found = []
        for part in edges_in(given):
            if not isinstance(part, str):
                found.append(part)
            elif part in self.writers:
                readers = self.readers[self.joined[self.writers.get_loc(part)].numpy()]
                found += [(part, reader) for reader in readers]
            else:
                raise InputError(
                    f"this model has no node {part!r}: give a writer, such as 'embed', 'a0.h1' or "
                    "'m0', or an edge as (writer, reader)"
                )
        return found

    def locate(self, edges: Edges) -> tuple[Tensor, Tensor]:
        """The numbers of the edges' writers, and of their readers."""
        named = self.edges(edges)
        rows = self.writers.get_indexer(pd.Index([writer for writer, _ in named]))
        columns = self.readers.get_indexer(pd.Index([reader for _, reader in named]))
        real = (rows >= 0) & (columns >= 0) & self.joined.numpy()[rows, columns]
        if not real.all():
            raise InputError(
                f"this model has no edge {named[np.argmin(real)]}: an edge joins a writer, such "
                "as 'embed', 'a0.h1' or 'm0', to a later reader, such as 'a1.q0', 'm1' or 'logits'"
            )
        return torch.from_numpy(rows), torch.from_numpy(columns)

    def mask(self, edges: Edges) -> Tensor:
        """(writers, readers): whether each edge is among `edges`."""
        return torch.zeros_like(self.joined).index_put(self.locate(edges), torch.tensor(True))
