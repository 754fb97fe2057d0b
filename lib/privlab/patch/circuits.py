"""From edge scores to the edges to cut. A table of scores has a column for each kind of value."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from privlab import lm
from privlab.patch import Pair, Task
from privlab.patch.graph import Graph

Edge = tuple[str, str]


def task(llm: lm.LanguageModel, weights: lm.Weights, pairs: Sequence[Pair]) -> Task:
    llm.set_weights(weights)
    return Task(llm.network, llm.tokenizer, pairs)


def scored(
    llm: lm.LanguageModel, pairs: Mapping[str, Sequence[Pair]], plain: bool = False
) -> pd.DataFrame:
    """A row for each edge, and a column for each set of pairs. By EAP-IG, or by `plain` EAP."""
    tasks = {name: Task(llm.network, llm.tokenizer, each) for name, each in pairs.items()}
    found = {name: each.eap() if plain else each.eap_ig() for name, each in tasks.items()}
    return pd.DataFrame({n: t.set_index(["writer", "reader"])["score"] for n, t in found.items()})


def attribute(
    llm: lm.LanguageModel,
    weights: lm.Weights,
    pairs: Mapping[str, Sequence[Pair]],
    plain: bool = False,
) -> pd.DataFrame:
    llm.set_weights(weights)
    return scored(llm, pairs, plain)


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


def heads_reading(reader: str, graph: Graph) -> list[str]:
    """Under grouped-query attention, several heads read one key or value."""
    layer, _, slot = reader.partition(".")
    if not slot:
        return []
    group = 1 if slot[0] == "q" else graph.heads // graph.key_heads
    return [f"{layer}.h{int(slot[1:]) * group + i}" for i in range(group)]


def official_heads(scores: pd.DataFrame, percentile: float, most: int, graph: Graph) -> list[str]:
    """The official code's rule: whole heads, and the union of each kind's `most` strongest."""
    size = scores.abs()
    strong = size.where(size >= np.percentile(size, percentile), 0)  # one threshold for all kinds
    incoming = strong.groupby("reader").sum()
    incoming["head"] = [heads_reading(reader, graph) for reader in incoming.index]
    heads = incoming.explode("head").groupby("head").sum()
    best = {h for kind in scores for h in heads[kind][heads[kind] > 0].nlargest(most).index}
    return sorted(head for head in best if not head.startswith("a0."))


def leaving(writers: Sequence[str], scores: pd.DataFrame) -> list[Edge]:
    """To cut all of these edges is to ablate the writers whole."""
    return [edge for edge in scores.index if edge[0] in writers]


def head_influence(scores: pd.DataFrame) -> pd.DataFrame:
    """By head, the sum of its outgoing scores: an estimate of corrupting its whole output."""
    return from_heads(scores).groupby("writer", sort=False).sum()


def jaccard(first: Sequence[object], second: Sequence[object]) -> float:
    either = {*first, *second}
    return len(set(first) & set(second)) / len(either) if either else float("nan")


def overlaps(first: pd.DataFrame, second: pd.DataFrame, percentile: float) -> pd.DataFrame:
    """Jaccard's index between each circuit of `first` (a column) and each of `second` (a row)."""
    ones, others = ({k: top(table[k], percentile) for k in table} for table in (first, second))
    return pd.DataFrame({a: {b: jaccard(ones[a], others[b]) for b in others} for a in ones})


def random_edges(edges: Sequence[Edge], among: pd.DataFrame, seed: int) -> list[Edge]:
    """As many, from anywhere."""
    chosen = np.random.default_rng(seed).choice(len(among), len(edges), replace=False)
    return list(among.index[np.sort(chosen)])


def matched_random_edges(edges: Sequence[Edge], among: pd.DataFrame, seed: int) -> list[Edge]:
    """Each reader loses as many edges, from random writers of the same sort: heads or not."""
    rng, found = np.random.default_rng(seed), []
    slots = pd.Series([(reader, writer[0] == "a") for writer, reader in edges], dtype=object)
    for (reader, is_head), count in slots.value_counts(sort=False).items():
        options = [e for e in among.index if e[1] == reader and (e[0][0] == "a") == is_head]
        found += [options[i] for i in rng.choice(len(options), count, replace=False)]
    return found
