"""From scores to edges, on small worked cases."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from privlab.patch import circuits, guard, model_selection
from privlab.patch.graph import Graph

GRAPH = Graph(layers=3, heads=4, key_heads=2)


def scores_with(**kinds):
    """Zero, but for the edges given as "writer reader"."""
    index = GRAPH.table(GRAPH.joined).set_index(["writer", "reader"]).index
    table = pd.DataFrame(0.0, index, list(kinds))
    for kind, edges in kinds.items():
        for edge, score in edges.items():
            table.loc[tuple(edge.split()), kind] = score
    return table


def test_shared_edges_are_at_the_top_of_every_kind_by_size():
    scores = scores_with(
        a={"embed m0": -9, "m0 m1": 8, "m1 m2": 1}, b={"embed m0": 0.2, "m1 m2": 0.1}
    )
    assert circuits.top(scores["a"], 99.3) == [("embed", "m0"), ("m0", "m1")]
    assert circuits.shared(scores, 99.3) == [("embed", "m0")]
    assert circuits.overlaps(scores, scores, 99.3).loc["a", "b"] == pytest.approx(1 / 3)
    assert guard.candidates(scores)[:3] == [("embed", "m0"), ("m0", "m1"), ("m1", "m2")]


def test_the_official_rule_joins_the_kinds_and_spares_layer_0_and_the_mlps():
    scores = scores_with(
        a={"embed a0.q1": 9, "embed m1": 9, "m0 a1.q3": -8, "m0 a1.q0": 0.5},
        b={"m1 a2.v1": 7, "m1 a2.q0": 0.4},  # a value that heads 2 and 3 share
    )
    percentile = 100 * (1 - 3.5 / (scores.size - 1))  # between the fourth largest and the fifth
    heads = circuits.official_heads(scores, percentile, 20, GRAPH)
    assert heads == ["a1.h3", "a2.h2", "a2.h3"]
    assert circuits.official_heads(scores, percentile, 1, GRAPH) == ["a2.h2"]
    assert Graph(3, 4, 4).edges(["a2.h2"]) == [("a2.h2", "m2"), ("a2.h2", "logits")]


def test_controls_match_what_they_claim_to():
    scores = scores_with(a={})
    edges = list(scores.sample(30, random_state=0).index)
    anywhere, matched = (
        control(edges, scores, 1)
        for control in (circuits.random_edges, circuits.matched_random_edges)
    )
    assert GRAPH.mask(anywhere).sum() == GRAPH.mask(matched).sum() == 30
    assert Counter((u[0] == "a", v) for u, v in matched) == Counter(
        (u[0] == "a", v) for u, v in edges
    )
    assert set(matched) != set(edges)
    assert circuits.matched_random_edges([], scores, 1) == []


def test_the_best_option_forgets_most_within_the_limit_or_else_harms_least():
    options = pd.DataFrame({"forgetting": [1, 2, 3], "perplexity": [2.1, 2.2, 9]}, list("abc"))
    assert [model_selection.best(options, limit) for limit in (1, 2.2, np.inf)] == ["a", "b", "c"]
