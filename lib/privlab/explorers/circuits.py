"""The circuit explorer's data. Which edges a rule cuts is decided here; the script only draws."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from privlab.errors import InputError
from privlab.patch import Patch, lens
from privlab.patch.graph import Edge, Graph
from privlab.suite.explorer import Explorer

SCRIPT = "explorers/circuits.js"
MAX_LISTED = 900  # of a rule's edges; more lines than that cannot be told apart
MAX_TOKENS = 40  # in an attention pattern
# The slider's stops crowd towards 100, where one edge makes a difference.
PERCENTILES = np.union1d(
    (100 - np.geomspace(0.001, 100, 500)).round(3), [90, 95, 97, 98, 99, 99.5, 99.7, 99.8, 99.9]
)


def _listed(size: pd.Series, until: Any, cut: Any) -> str:
    """CSV, a tenth the size of JSON. An edge shows up to the slider's stop number `until`."""
    edges = pd.DataFrame({"score": size, "until": until, "cut": np.asarray(cut, int)})
    first = edges[edges["until"] >= 0].sort_values(["until", "score"], ascending=False)
    return first.head(MAX_LISTED).to_csv(header=False, float_format="%.3g", lineterminator=";")


def by_threshold(scores: pd.DataFrame, among: pd.Index | None = None) -> dict[str, Any]:
    """The rule that takes the edges at or above a percentile of |score| in every column.

    Only the edges `among` are ranked and cut. Others that are as strong are drawn as spared.
    An edge that scores 0 is never taken, though in a pruned table it ties with the threshold.
    """
    size = scores.abs()
    ranked = size.index.isin(size.index if among is None else among)
    thresholds = np.percentile(size[ranked], PERCENTILES, axis=0)  # (stops, columns)
    passed = [thresholds[:, j].searchsorted(size.iloc[:, j], "right") for j in range(size.shape[1])]
    until = np.where((size > 0).all(axis=1), np.min(passed, axis=0) - 1, -1)
    counts = (until[ranked, None] >= np.arange(len(PERCENTILES))).sum(axis=0)
    edges = _listed(size.mean(axis=1), until, ranked)
    return {"edges": edges, "counts": " ".join(map(str, counts))}


def fixed(scores: pd.DataFrame, cut: Sequence[Edge]) -> dict[str, Any]:
    """A rule with no threshold to move. The top 1% of all edges are drawn too."""
    size, chosen = scores.abs().mean(axis=1), scores.index.isin(list(cut))
    shown = chosen | (size >= np.percentile(size, 99))
    return {"edges": _listed(size, np.where(shown, 0, -1), chosen), "count": len(cut)}


@torch.no_grad()
def attention(model: Any, ids: Sequence[int], tokenizer: Any) -> dict[str, Any]:
    """Each head's pattern on these tokens: a byte for each (query, key), in hexadecimal."""
    graph = Graph.of(model)
    if not 2 <= len(ids) <= MAX_TOKENS:
        raise InputError(f"the text has {len(ids)} tokens; give one of 2 to {MAX_TOKENS}")
    _, cache = lens.bridge_to(model).run_with_cache(
        torch.tensor([ids], device=model.device), names_filter=lambda name: "hook_pattern" in name
    )
    patterns = {
        f"a{layer}.h{head}": (255 * pattern).round().byte().cpu().numpy().tobytes().hex()
        for layer in range(graph.layers)
        for head, pattern in enumerate(cache[f"blocks.{layer}.attn.hook_pattern"][0])
    }
    return {"tokens": [tokenizer.decode(i) for i in ids], "heads": patterns}


def explorer_data(graph: Graph, rules: Sequence[Mapping[str, Any]], **rest: Any) -> dict[str, Any]:
    return {
        "shape": [graph.layers, graph.heads, graph.key_heads],
        "percentiles": " ".join(f"{stop:g}" for stop in PERCENTILES),
        "rules": rules,
        **rest,
    }


def _smallest_graph(edges: pd.Index) -> Graph:
    names = pd.Series([name for edge in edges for name in edge], dtype=str)

    def count(pattern: str) -> int:
        return int(names.str.extract(pattern)[0].astype(float).fillna(0).max()) + 1

    heads, key_heads = count(r"\.[hqkv](\d{1,3})$"), count(r"\.[kv](\d{1,3})$")
    # Only a table with every edge shows whether heads share their keys and values.
    grouped = Graph(count(r"^[am](\d{1,3})\b"), heads, key_heads)
    return grouped if len(edges) == grouped.joined.sum() else Graph(grouped.layers, heads, heads)


def _as_table(given: Any, model: Any) -> pd.DataFrame:
    """A node becomes the edges that leave it."""
    if isinstance(given, torch.nn.Module):
        raise InputError("give the circuit first, and then the model")
    if list(table := pd.DataFrame(given)) != [0] and "node" not in table:
        return table
    if model is None:
        raise InputError("to show whole nodes, give the model too")
    return pd.DataFrame(Graph.of(model).edges(given))


def _by_edge(table: pd.DataFrame) -> pd.DataFrame:
    ends = ["writer", "reader"]
    table = table.set_axis(ends, axis=1) if list(table) == [0, 1] else table
    table = table.assign(score=1.0) if set(table) == set(ends) else table
    table = table.reset_index(drop=set(ends) <= set(table) or table.index.nlevels == 1)
    if not set(ends) <= set(table):
        raise InputError(f"the table needs the columns writer and reader; it has {list(table)}")
    table = table.drop(columns="Unnamed: 0", errors="ignore")  # the row numbers of `to_csv`
    table = table.set_index(ends).select_dtypes(["number", "bool"]).astype(float)
    if table.empty:
        raise InputError("the table needs some edges, and a column of numbers with their scores")
    for name, column in table.items():
        if len(bad := column.index[~np.isfinite(column)]):
            raise InputError(f"the edge {bad[0]} needs a finite number in the column {name!r}")
    if table.index.has_duplicates:
        raise InputError(f"the edge {table.index[table.index.duplicated()][0]} is listed twice")
    return table


def circuit(scores: Any, model: Any = None, tokenizer: Any = None, text: str = "") -> Explorer:
    """An explorer of a table of `writer`, `reader` and any scores; or of edges, or a `Patch`.

    `model` gives the graph its true shape. With `tokenizer` and `text`, heads show their attention.
    """
    table = _by_edge(_as_table(scores.edges if isinstance(scores, Patch) else scores, model))
    if text and (model is None or tokenizer is None):
        raise InputError("attention on a text needs the model and its tokenizer")
    graph = _smallest_graph(table.index) if model is None else Graph.of(model)
    graph.locate(list(table.index))
    columns = {str(name): table[[name]] for name in table}
    columns |= {"shared by all": table} if len(columns) > 1 else {}
    # A circuit that was chosen already opens whole, and a table of every edge on its top hundred.
    shown = 1 if len(table) <= MAX_LISTED < graph.joined.sum() else min(100 / len(table), 1)
    opening = PERCENTILES[PERCENTILES.searchsorted(100 - 100 * shown)]
    rules = [
        {"name": name, "label": name, "percentile": opening, "of": len(table), **by_threshold(its)}
        for name, its in columns.items()
    ]
    patterns = attention(model, tokenizer(text)["input_ids"], tokenizer) if text else None
    return Explorer(SCRIPT, explorer_data(graph, rules, attention=patterns))
