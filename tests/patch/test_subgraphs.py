"""Whole nodes, dangling edges, the search for a small circuit, and the export to networkx."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

from privlab import explorers, lm
from privlab.errors import InputError
from privlab.patch import Pair, Patch, Task, architectures, node_scores, prune, to_networkx
from privlab.patch.graph import Graph

ONE_FAMILY = pytest.mark.parametrize("tiny", ["llama"], indirect=True)


def edges_of(table):
    return list(zip(table["writer"], table["reader"], strict=True))


def test_ablating_an_mlp_whole_is_silencing_its_last_layer(tiny):
    with Patch.zero(tiny.model, ["m0"]).apply(tiny.model):
        patched = tiny.model(tiny.tokens).logits
    for weight in architectures.parts(tiny.model)[0][0].neurons_output.parameters():
        weight.data.zero_()
    torch.testing.assert_close(tiny.model(tiny.tokens).logits, patched, atol=1e-4, rtol=0)


@ONE_FAMILY
def test_a_heads_score_and_effect_are_those_of_its_whole_output(tiny):
    pair = Pair("so Cy saw", "so Bob saw", " Ann")
    task, mixed = Task(tiny.model, tiny.tokenizer, [pair]), []
    output = tiny.model.model.layers[0].self_attn.o_proj
    with output.register_forward_pre_hook(lambda _, given: mixed.append(given[0].detach())):
        tiny.model(torch.tensor([tiny.llm.prompt(pair.corrupt)]))

    def loss(share):
        def blend(_, given):
            return given[0] + share * (mixed[0] - given[0]) * (torch.arange(64) // 16 == 2)

        with output.register_forward_pre_hook(blend):
            return lm.nll(tiny.llm, [tiny.llm.example(pair.clean, pair.answer, end=False)])

    share = torch.zeros((), requires_grad=True)
    nodes = node_scores(task.eap())
    slope = torch.autograd.grad(loss(share), share)[0].item()
    assert nodes.set_index("node")["score"]["a0.h2"] == pytest.approx(slope, rel=1e-4)
    assert nodes["score"].abs().is_monotonic_decreasing
    for named in (["a0.h2"], nodes[nodes["node"] == "a0.h2"]):
        assert task.effect(named) == pytest.approx((loss(1) - loss(0)).item(), abs=1e-6)


@ONE_FAMILY
def test_pruning_leaves_the_paths_from_the_embeddings_to_the_logits(tiny):
    # Heads 2 and 3 share the key a0.k1.
    path = [("embed", "a0.k1"), ("a0.h3", "m1"), ("m1", "logits")]
    unfed, unheard = [("a0.h1", "m1"), ("m0", "logits")], [("embed", "a1.q0"), ("a0.h2", "a1.v0")]
    assert edges_of(prune(tiny.model, [*unfed, *path, *unheard])) == path
    assert prune(tiny.model, path[1:]).empty
    assert prune(tiny.model, []).empty


def test_pruning_changes_no_circuits_faithfulness(tiny):
    scores, dropped = tiny.task.eap(), 0
    for seed in range(4):
        circuit = scores.sample(frac=0.2, random_state=seed)
        pruned = prune(tiny.model, circuit)
        dropped += len(circuit) - len(pruned)
        assert list(pruned) == ["writer", "reader", "score"]
        expected = tiny.task.faithfulness(circuit)
        assert tiny.task.faithfulness(pruned) == pytest.approx(expected, abs=1e-4)
    assert dropped


@ONE_FAMILY
@pytest.mark.parametrize("wanted", [0.5, 0.9, 1])
def test_the_smallest_circuit_is_faithful_enough_and_no_longer_without_its_last_edge(tiny, wanted):
    scores = tiny.task.eap_ig()
    circuit = tiny.task.smallest_circuit(scores, wanted)
    assert tiny.task.faithfulness(circuit) >= wanted - 1e-4
    stronger = scores[scores["score"].abs() > circuit["score"].abs().min()]
    assert tiny.task.faithfulness(stronger) < wanted
    assert len(prune(tiny.model, circuit)) == len(circuit)
    nodes = tiny.task.smallest_circuit(node_scores(scores), wanted)
    assert tiny.task.faithfulness(nodes) >= wanted - 1e-4 > tiny.task.faithfulness(nodes[:-1])


@ONE_FAMILY
def test_a_search_that_cannot_succeed_says_why(tiny):
    scores = tiny.task.eap()
    with pytest.raises(InputError, match=r"only -?0\.000"):
        tiny.task.smallest_circuit(scores[scores["writer"] != "embed"])
    with pytest.raises(InputError, match="faithfulness"):
        tiny.task.smallest_circuit(scores, 90)
    with pytest.raises(InputError, match="finite"):
        tiny.task.smallest_circuit(scores.assign(score=np.nan))


@ONE_FAMILY
def test_the_interval_of_faithfulness_narrows_with_the_pairs(tiny):
    def loss(logits, pair):  # lower after every clean prompt than after its twin
        usual = tiny.model(torch.tensor([tiny.llm.prompt(pair.clean)])).logits[0, -1]
        return (logits[0] - usual).square().mean()

    pairs, circuit = [pair[:2] for pair in tiny.pairs], tiny.task.eap()[::2]
    few, many = (
        Task(tiny.model, tiny.tokenizer, pairs * times, loss).faithfulness_interval(circuit)
        for times in (2, 8)
    )
    assert few.value == pytest.approx(
        Task(tiny.model, tiny.tokenizer, pairs, loss).faithfulness(circuit)
    )
    assert few.low < many.low < many.value < many.high < few.high
    assert (few.n, many.n) == (6, 24)


@ONE_FAMILY
def test_the_export_has_an_edge_to_each_head_that_shares_a_key(tiny):
    rows = [("embed", "a0.k1", 0.5), ("embed", "a0.q3", 0.25), ("a0.h3", "logits", -1.0)]
    graph = to_networkx(tiny.model, pd.DataFrame(rows, columns=["writer", "reader", "score"]))
    assert sorted(graph.edges(keys=True, data="score")) == [
        ("a0.h3", "logits", "logits", -1.0),
        ("embed", "a0.h2", "a0.k1", 0.5),
        ("embed", "a0.h3", "a0.k1", 0.5),
        ("embed", "a0.h3", "a0.q3", 0.25),
    ]
    assert graph.nodes["a0.h2"] == {"kind": "head", "layer": 0}
    assert nx.shortest_path(graph, "embed", "logits") == ["embed", "a0.h3", "logits"]
    assert list(to_networkx(tiny.model, ["m1"]).edges()) == [("m1", "logits")]


@ONE_FAMILY
def test_a_patched_model_is_not_scored(tiny):
    with Patch.zero(tiny.model, ["m0"]).apply(tiny.model):
        for call in (tiny.task.eap_ig, lambda: tiny.task.faithfulness(["embed"])):
            with pytest.raises(InputError, match="patched already"):
                call()


@ONE_FAMILY
def test_the_explorer_shows_nodes_as_their_edges(tiny):
    for nodes in (["a1.h0"], pd.DataFrame({"node": ["a1.h0"], "score": [2.0]})):
        shown = explorers.circuit(nodes, tiny.model).evaluate("cut")["edges"]
        assert sorted(shown) == [["a1.h0", "logits"], ["a1.h0", "m1"]]


def test_a_parallel_blocks_mlp_has_no_edge_from_its_own_heads():
    with pytest.raises(InputError, match="no edge"):
        Graph(2, 4, 4, parallel=True).locate([("a0.h1", "m0")])
    assert Graph(2, 4, 4).joined.sum() - Graph(2, 4, 4, parallel=True).joined.sum() == 8
