"""A set of cut edges that belongs to one model, and its file."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor

from privlab.errors import InputError
from privlab.lm.fast.trees import batches
from privlab.lm.model import LanguageModel
from privlab.patch import wiring
from privlab.patch.given import edges_in, texts_in
from privlab.patch.graph import Edges, Graph

FORMAT = 1
_PATCHED: WeakSet[Any] = WeakSet()


@dataclass(frozen=True)
class Patch:
    """Edges to cut. Make one with `zero`, `mean` or `load`."""

    edges: tuple[tuple[str, str], ...]
    _checksum: str = field(repr=False)
    _means: Mapping[str, list[float]] = field(repr=False)  # by writer; empty for zero ablation

    @classmethod
    def zero(cls, model: Any, edges: Edges) -> "Patch":
        """Each edge's reader no longer hears its writer."""
        named = tuple(dict.fromkeys(edges_in(edges)))
        Graph.of(model).mask(named)
        return cls(named, checksum(model), {})

    @classmethod
    def mean(cls, model: Any, edges: Edges, tokenizer: Any, texts: Iterable[str]) -> "Patch":
        """Each edge's reader hears its writer's mean output on `texts`, whatever the input."""
        bare, llm = cls.zero(model, edges), LanguageModel(model, tokenizer, "")
        if model.training:
            raise InputError("call model.eval() first: dropout would blur the means")
        room = model.config.max_position_embeddings
        rows = [llm.prompt(text)[:room] for text in texts_in(texts)]
        means = dict(zip(Graph.of(model).writers, mean_outputs(model, rows), strict=True))
        return cls(bare.edges, bare._checksum, {u: means[u].tolist() for u, _ in bare.edges})

    def apply(self, model: Any) -> ExitStack:
        """Cut the edges, until the result is closed or its `with` block ends. No weight changes."""
        graph = Graph.of(model)
        if checksum(model) != self._checksum:
            raise InputError("this patch was made for another model: the weights differ")
        if model in _PATCHED:
            raise InputError("this model is patched already; remove that patch first")
        means = None
        if self._means:
            zeros = [0.0] * model.config.hidden_size
            rows = [self._means.get(writer, zeros) for writer in graph.writers]
            means = torch.tensor(rows, dtype=model.dtype, device=model.device)
        hooks = wiring.ablating(model, graph.mask(self.edges), means)
        _PATCHED.add(model)
        hooks.callback(_PATCHED.discard, model)
        return hooks

    def save(self, path: str | Path) -> None:
        content = {"format": FORMAT, "model_checksum": self._checksum}
        content |= {"edges": self.edges, "means": self._means}
        Path(path).write_text(json.dumps(content) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: str | Path) -> "Patch":
        try:
            content = json.loads(Path(path).read_bytes())
            if (found := content["format"]) == FORMAT:
                edges, means = tuple(edges_in(content["edges"])), dict(content["means"])
                if means and (lacking := {writer for writer, _ in edges} - set(means)):
                    raise ValueError(f"it has no mean for {min(lacking)}")
                return cls(edges, content["model_checksum"], means)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not a patch: {type(error).__name__}: {error}") from None
        raise InputError(f"{path} has format {found!r}; this privlab reads {FORMAT}")


def checksum(model: Any) -> str:
    """Of the weights below the output layer, rounded to bf16 so that either precision matches."""
    digest = hashlib.sha256()
    for _, weight in sorted(model.base_model.named_parameters()):
        rounded = weight.detach().to("cpu", torch.bfloat16).contiguous()
        digest.update(rounded.view(torch.uint8).numpy().data)
    return digest.hexdigest()


def mean_outputs(model: Any, rows: Sequence[Sequence[int]]) -> Tensor:
    """(writers, width). Each text's first position is left out: its outputs are huge outliers."""
    if not (count := sum(max(len(row) - 1, 0) for row in rows)):
        raise InputError("mean ablation needs a text of at least two tokens")
    total = sum(
        wiring.summed(model, inputs, torch.cat([its[1:] for its in places]))
        for _, (inputs, places) in batches(model, [tuple(row) for row in rows if len(row) > 1])
    )
    return torch.as_tensor(total / count)
