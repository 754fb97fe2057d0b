"""What the circuit explorer shows, as plain data that results.json can hold."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from privlab import lm
from privlab.patch import circuits, lens
from privlab.patch.circuits import Edge
from privlab.patch.graph import Graph
from privlab.stats import Estimate

PERCENTILES = (95, 99)
ABLATIONS = ("zero", "mean")


class Setting(NamedTuple):
    circuit: str  # a kind, "shared" or "as_written"
    percentile: int
    ablation: str

    def __str__(self) -> str:
        method = "patch_as_written@" if self.circuit == "as_written" else f"heads@{self.circuit}_"
        return f"{method}{self.percentile}_{self.ablation}"


def edges_for(scores: pd.DataFrame, circuit: str, percentile: int) -> list[Edge]:
    """Apart from the algorithm as written, only edges that leave a head are ranked."""
    if circuit == "as_written":
        return circuits.shared(scores, percentile)
    heads = circuits.from_heads(scores)
    return circuits.shared(heads if circuit == "shared" else heads[[circuit]], percentile)


@torch.no_grad()
def attention(llm: lm.LanguageModel, weights: lm.Weights, text: str) -> dict[str, Any]:
    """Each head's pattern on `text`: a byte for each (query, key), in hexadecimal."""
    llm.set_weights(weights)
    ids, graph = llm.prompt(llm.bos + text), Graph.of(llm.network)
    _, cache = lens.bridge_to(llm.network).run_with_cache(
        torch.tensor([ids], device=llm.device), names_filter=lambda name: "hook_pattern" in name
    )
    patterns = {
        f"a{layer}.h{head}": (255 * pattern).round().byte().cpu().numpy().tobytes().hex()
        for layer in range(graph.layers)
        for head, pattern in enumerate(cache[f"blocks.{layer}.attn.hook_pattern"][0])
    }
    return {"tokens": ["⟨start⟩", *(llm.tokenizer.decode(i) for i in ids[1:])], "heads": patterns}


def build(
    graph: Graph,
    scores: pd.DataFrame,
    cuts: Mapping[str, Sequence[Edge]],
    results: Mapping[str, Mapping[str, Estimate]],
    patterns: Mapping[str, Any],
) -> dict[str, Any]:
    """`cuts` and `results` are by method. Tables are kept as text, which is a tenth the size."""
    used = scores[scores.index.isin([edge for edges in cuts.values() for edge in edges])]
    shown = [*(f"{kind}_recall" for kind in scores), "recall", "perplexity", "non_pii_perplexity"]
    return {
        "shape": [graph.layers, graph.heads, graph.key_heads],
        "edges": used.to_csv(float_format="%.3g"),
        "cuts": {
            method: " ".join(map(str, np.flatnonzero(used.index.isin(list(edges)))))
            for method, edges in cuts.items()
        },
        "outcomes": {
            method: {name: results[method][name].value for name in shown if name in results[method]}
            for method in ("undefended", *cuts)
        },
        "attention": patterns,
    }
