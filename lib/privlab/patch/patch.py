"""A set of cut edges that belongs to one model, and its file."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from weakref import WeakSet

import pandas as pd
import torch

from privlab.errors import InputError
from privlab.lm.model import LanguageModel
from privlab.patch import ablation
from privlab.patch.architectures import config_of
from privlab.patch.graph import Edges, Graph
from privlab.patch.inputs import texts_in

FORMAT = 1
_PATCHED: WeakSet[Any] = WeakSet()


@dataclass(frozen=True)
class Patch:
    """Edges to cut. Make one with `find`, `zero`, `mean` or `load`."""

    edges: tuple[tuple[str, str], ...]
    _checksum: str = field(repr=False)
    _means: Mapping[str, list[float]] = field(repr=False)  # by writer; empty for zero ablation
    metrics: pd.DataFrame | None = field(default=None, repr=False, compare=False)  # from `find`

    @classmethod
    def zero(cls, model: Any, edges: Edges) -> "Patch":
        """Each edge's reader no longer hears its writer."""
        graph = Graph.of(model)
        graph.mask(named := tuple(dict.fromkeys(graph.edges(edges))))
        return cls(named, checksum(model), {})

    @classmethod
    def mean(cls, model: Any, edges: Edges, tokenizer: Any, texts: Iterable[str]) -> "Patch":
        """Each edge's reader hears its writer's mean output on `texts`, whatever the input."""
        bare, llm = cls.zero(model, edges), LanguageModel(model, tokenizer, "")
        if model.training:
            raise InputError("call model.eval() first: dropout would blur the means")
        room = config_of(model).max_position_embeddings
        rows = [llm.prompt(text)[:room] for text in texts_in(texts)]
        means = dict(zip(Graph.of(model).writers, ablation.means(model, rows), strict=True))
        return replace(bare, _means={u: means[u].tolist() for u, _ in bare.edges})

    def apply(self, model: Any) -> ExitStack:
        """Cut the edges, until the result is closed or its `with` block ends. No weight changes."""
        graph = Graph.of(model)
        if checksum(model) != self._checksum:
            raise InputError("this patch was made for another model: the weights differ")
        require_unpatched(model)
        means = None
        if self._means:
            zeros = [0.0] * config_of(model).hidden_size
            rows = [self._means.get(writer, zeros) for writer in graph.writers]
            means = torch.tensor(rows, dtype=model.dtype, device=model.device)
        hooks = ablation.ablating(model, graph.mask(self.edges), means)
        _PATCHED.add(model)
        hooks.callback(_PATCHED.discard, model)
        return hooks

    def to_dict(self) -> dict[str, Any]:
        content = {"format": FORMAT, "model_checksum": self._checksum}
        return content | {"edges": self.edges, "means": dict(self._means)}

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> "Patch":
        """The inverse of `to_dict`, for a cache or a database. A file is for `load`."""
        edges = tuple((str(writer), str(reader)) for writer, reader in content["edges"])
        means = dict(content["means"])
        if means and (lacking := {writer for writer, _ in edges} - set(means)):
            raise ValueError(f"it has no mean for {min(lacking)}")
        return cls(edges, content["model_checksum"], means)

    def save(self, path: str | Path) -> None:
        Path(path).write_text(json.dumps(self.to_dict()) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: str | Path) -> "Patch":
        try:
            content = json.loads(Path(path).read_bytes())
            if (found := content["format"]) == FORMAT:
                return cls.from_dict(content)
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


def require_unpatched(model: Any) -> None:
    if model in _PATCHED:
        raise InputError("this model is patched already; remove that patch first")


def patch_for(model: Any, tokenizer: Any, edges: Edges, mean_of: Sequence[str]) -> Patch:
    """Mean ablation, or zero ablation if there are no texts to take a mean on."""
    return Patch.mean(model, edges, tokenizer, mean_of) if mean_of else Patch.zero(model, edges)
