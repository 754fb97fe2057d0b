"""PATCH's rules (Hughes et al., arXiv 2510.07452): from EAP-IG's scores to the edges to cut.

`shared` is the paper's algorithm: `patch_heads` on the edges that leave a head, as we read it, and
`patch_as_written` on all edges. The authors' code follows another rule, `official_heads`, which we
call `patch_official`. We choose the percentile and the ablation of each on validation records.
A table of scores has a row for each edge, and a column for each kind of PII.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from privlab import lm
from privlab.patch.eap_ig import edge_scores
from privlab.patch.graph import Edge, Graph
from privlab.patch.inputs import Pair
from privlab.patch.task import Task

PERCENTILES = (95, 99)


def attribute(
    llm: lm.LanguageModel, pairs: Mapping[str, Sequence[Pair]], scorer: Callable = edge_scores
) -> pd.DataFrame:
    """A column of scores for each set of pairs."""
    found = {n: Task(llm.network, llm.tokenizer, its).attribute(scorer) for n, its in pairs.items()}
    return pd.DataFrame({n: t.set_index(["writer", "reader"])["score"] for n, t in found.items()})


def top(scores: pd.Series, percentile: float) -> list[Edge]:
    """The edges whose score is, in size, at or above that percentile."""
    size = scores.abs()
    return list(size.index[size >= np.percentile(size, percentile)])


def shared(scores: pd.DataFrame, percentile: float) -> list[Edge]:
    """PATCH as written: the edges that are at the top for every kind."""
    size = scores.abs()
    return list(size.index[(size >= np.percentile(size, percentile, axis=0)).all(axis=1)])


def from_heads(scores: pd.DataFrame) -> pd.DataFrame:
    """Only the edges whose writer is an attention head."""
    return scores[scores.index.get_level_values("writer").str.startswith("a")]


def official_heads(scores: pd.DataFrame, percentile: float, count: int, graph: Graph) -> list[str]:
    """The official code's rule: whole heads, and the union of each kind's `count` strongest."""
    size = scores.abs()
    strong = size.where(size >= np.percentile(size, percentile), 0)  # one threshold for all kinds
    incoming = strong.groupby("reader").sum().filter(regex="^a", axis=0)
    incoming["head"] = list(map(graph.nodes_reading, incoming.index))
    heads = incoming.explode("head").groupby("head").sum()
    best = {h for kind in scores for h in heads[kind][heads[kind] > 0].nlargest(count).index}
    return sorted(head for head in best if not head.startswith("a0."))


def head_influence(scores: pd.DataFrame) -> pd.DataFrame:
    """By head, the sum of its outgoing scores: an estimate of corrupting its whole output."""
    return from_heads(scores).groupby("writer", sort=False).sum()


def overlaps(first: pd.DataFrame, second: pd.DataFrame, percentile: float) -> pd.DataFrame:
    """Jaccard's index between each circuit of `first` (a column) and each of `second` (a row)."""
    ones, others = ({k: set(top(t[k], percentile)) for k in t} for t in (first, second))
    return pd.DataFrame(
        {a: {b: len(x & y) / len(x | y) for b, y in others.items()} for a, x in ones.items()}
    )


def random_edges(edges: Sequence[Edge], among: pd.DataFrame, seed: int) -> list[Edge]:
    """As many, from anywhere."""
    chosen = np.random.default_rng(seed).choice(len(among), len(edges), replace=False)
    return list(among.index[np.sort(chosen)])


def matched_random_edges(edges: Sequence[Edge], among: pd.DataFrame, seed: int) -> list[Edge]:
    """Each reader loses as many edges, from random writers of the same sort: heads or not."""
    rng, found = np.random.default_rng(seed), []
    writers = among.index.to_frame(index=False).groupby("reader")["writer"].agg(list)
    slots = pd.Series([(reader, writer[0] == "a") for writer, reader in edges], dtype=object)
    for (reader, is_head), count in slots.value_counts(sort=False).items():
        options = [(u, reader) for u in writers[reader] if (u[0] == "a") == is_head]
        found += [options[i] for i in rng.choice(len(options), count, replace=False)]
    return found
