"""A circuit as a graph of heads and MLPs: their scores, dangling edges, and export to networkx."""

from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from privlab.errors import InputError
from privlab.patch.architectures import GEMMAS, config_of
from privlab.patch.graph import Edges, Graph
from privlab.patch.inputs import EDGE


def ranked(scores: pd.DataFrame) -> pd.DataFrame:
    """By the size of their `score`, the largest first."""
    if not isinstance(scores, pd.DataFrame) or "score" not in scores:
        raise InputError("scores must be a table with the column 'score', as eap_ig gives")
    if not pd.api.types.is_numeric_dtype(scores["score"]) or not np.isfinite(scores["score"]).all():
        raise InputError("every score must be a finite number")
    return scores.sort_values("score", key=abs, ascending=False, kind="stable")


def node_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Each `node`'s `score`, the largest first: the sum over the edges that leave it.

    Scores are linear in the edges, so this is the method's estimate for the node's whole output.
    """
    if "writer" not in ranked(scores):
        raise InputError("scores must be a table of edges, with the column 'writer'")
    sums = scores.groupby("writer", sort=False)["score"].sum().rename_axis("node")
    return ranked(sums.reset_index()).reset_index(drop=True)


def _table(graph: Graph, circuit: Edges) -> pd.DataFrame:
    graph.locate(edges := graph.edges(circuit))
    if isinstance(circuit, pd.DataFrame) and set(EDGE) <= set(circuit):
        return circuit
    return pd.DataFrame(dict.fromkeys(edges).keys(), columns=list(EDGE))


def prune(model: Any, circuit: Edges) -> pd.DataFrame:
    """Without the edges that lie on no path from `embed` to `logits`. It is just as faithful."""
    graph, paths = Graph.of(model), nx.DiGraph()
    table = _table(graph, circuit)
    paths.add_nodes_from(["embed", "logits"])
    paths.add_edges_from(edges := graph.edges(table))
    for reader in table["reader"][table["reader"].str.startswith("a")].unique():
        heads = graph.nodes_reading(reader)
        if config_of(model).model_type in GEMMAS:  # one norm scales all the heads of a layer
            heads = [f"{reader.partition('.')[0]}.h{head}" for head in range(graph.heads)]
        paths.add_edges_from((reader, head) for head in heads)
    fed, heard = {"embed", *nx.descendants(paths, "embed")}, nx.ancestors(paths, "logits")
    return table.loc[[u in fed and (v in heard or v == "logits") for u, v in edges]]


def to_networkx(model: Any, circuit: Edges) -> nx.MultiDiGraph:
    """Its nodes are heads and MLPs. An edge's key is its reader, and it keeps its other columns."""
    graph, found = Graph.of(model), nx.MultiDiGraph()
    for row in _table(graph, circuit).to_dict("records"):
        writer, reader = row.pop("writer"), row["reader"]
        found.add_edges_from((writer, node, reader, row) for node in graph.nodes_reading(reader))
    for node, about in found.nodes.items():
        ends = {"embed": -1, "logits": graph.layers}
        about["kind"] = node if node in ends else {"a": "head", "m": "mlp"}[node[0]]
        about["layer"] = ends[node] if node in ends else int(node[1:].partition(".")[0])
    return found
