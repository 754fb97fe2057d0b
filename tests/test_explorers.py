"""What the explorers' scripts compute, against the library. test_browser.py uses them."""

from dataclasses import asdict
from io import StringIO
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from privlab import dp, explorers, stats
from privlab.explorers.circuits import PERCENTILES
from privlab.grasp import Reward
from privlab.grasp.grpo import advantages
from privlab.patch import Patch
from privlab.patch.graph import Graph
from privlab.studies.compare.explorer import Chooser, Needs
from privlab.studies.grasp.explorer import rewards
from privlab.studies.patch.explorer import circuit_explorer
from privlab.studies.privmedchat.explorer import planner
from privlab.suite import results


def metrics(study):
    found = {}
    for it in results.reference(study)["metrics"]:
        found.setdefault(it["method"], {})[it["metric"]] = stats.exact(it["value"])
    return found


def random_scores(graph, columns=("score",)):
    table = graph.table(graph.joined.float())[["writer", "reader"]]
    rng = np.random.default_rng(0)
    size = rng.lognormal(0, 3, len(table))
    return table.assign(**{name: size * rng.normal(size=len(table)) for name in columns})


@pytest.mark.parametrize("seed", range(5))
def test_the_reward_explorer_ranks_as_grpo_would(seed):
    rng = np.random.default_rng(seed)
    group = pd.DataFrame(rng.random((8, 3)) * [1, 1, 2], columns=["privacy", "utility", "length"])
    weight, floor, shortest, longest = rng.uniform([0, 0, 0, 1.5], [1, 0.5, 0.5, 2])
    reward = Reward(privacy_weight=weight, floor=floor, shortest=shortest, longest=longest)
    shown = rewards({"g": group.assign(text="a", rewrite="b")}, Reward())
    ranked = pd.DataFrame(shown.evaluate("ranked", **asdict(reward)))
    expected = np.sort(np.asarray(reward(group)))[::-1]
    np.testing.assert_allclose(ranked["reward"], expected, atol=1e-4)
    np.testing.assert_allclose(ranked["advantage"], advantages(expected[None])[0], atol=1e-3)


def test_the_planner_opens_on_the_epsilon_of_the_claims():
    shown = planner(results.reference("privmedchat")["series"]["ledger"])
    claimed = metrics("privmedchat")["privmedchat"]["epsilon"].value
    assert shown.evaluate("spent")["total"] == pytest.approx(claimed, abs=0.015)


@pytest.mark.parametrize("seed", range(8))
def test_the_planner_agrees_with_the_accountant(seed):
    rng = np.random.default_rng(seed)
    stages = {
        name: (round(rng.uniform(0.6, 4), 2), rng.integers(1, 100) / 1e3, rng.integers(1, 2000))
        for name in "abc"
    }
    delta = 10.0 ** -rng.integers(4, 9)
    spent = planner({"records": 1000, "delta": delta, "stages": stages}).evaluate("spent")
    expected = dp.epsilon(list(stages.values()), delta)
    assert spent["total"] == pytest.approx(expected, abs=0.03, rel=0.01)


@pytest.mark.parametrize("seed", range(12))
def test_the_chooser_advises_as_the_notebooks_table_does(seed):
    rng, chooser = np.random.default_rng(seed), Chooser(metrics("compare"))
    weights = dict(zip(chooser.chance, rng.random(5) ** 3, strict=True))
    needs = Needs(*(rng.random(3) < 0.5).tolist(), rng.random() / 2, rng.random())
    settings = {f"weight {name}": it for name, it in weights.items()} | needs._asdict()
    assert chooser.explorer().evaluate("advice", **settings) == chooser.advice(weights, needs)


@pytest.mark.parametrize(
    ("rule", "method"),
    [
        (None, "patch_heads"),
        ("as_written", "patch_as_written"),
        ("patch_official", "patch_official"),
        ("patch_guarded", "patch_guarded"),
    ],
)
def test_the_circuit_explorer_opens_on_the_figures_of_the_table(rule, method):
    shown = circuit_explorer(results.reference("patch")["series"]["explorer"])
    settings, table = {"rule": rule} if rule else {}, metrics("patch")[method]
    assert shown.evaluate("cut", **settings)["count"] == table["edges"].value
    page = BeautifulSoup(shown.still(**settings), "html.parser")
    recall, ratio = (it.get_text() for it in page.select(".outcome b"))
    assert float(recall[:-1]) == pytest.approx(100 * table["recall"].value, abs=0.51)
    assert float(ratio[1:].replace(",", "")) == pytest.approx(table["perplexity_ratio"].value, 0.05)


@pytest.mark.parametrize("stop", [150, 220, 300, len(PERCENTILES) - 1])
def test_the_threshold_takes_the_edges_above_its_percentile(stop):
    scores = random_scores(Graph(6, 12, 12), ["a", "b"])
    size = scores.set_index(["writer", "reader"]).abs()
    above = size >= np.percentile(size, PERCENTILES[stop], axis=0)
    for rule, expected in {"a": above["a"], "shared by all": above.all(axis=1)}.items():
        cut = explorers.circuit(scores).evaluate("cut", rule=rule, stop=stop)
        assert set(map(tuple, cut["edges"])) == set(size.index[expected])
        assert cut["count"] == expected.sum()


def test_a_saved_mask_of_edges_opens_on_those_edges():
    table = random_scores(Graph(3, 4, 4)).assign(score=lambda it: it.index % 40 == 0)
    for form in (pd.read_csv(StringIO(table.to_csv())), table.set_index(["writer", "reader"])):
        cut = explorers.circuit(form).evaluate("cut")
        assert sorted(cut["edges"]) == sorted(table.query("score").iloc[:, :2].to_numpy().tolist())


def test_a_chosen_circuit_opens_whole_as_a_table_a_list_or_a_patch():
    table = random_scores(Graph(6, 12, 12)).sample(300, random_state=0)
    edges = list(zip(table["writer"], table["reader"], strict=True))
    for form in (
        table,
        edges,
        Patch.from_dict({"edges": edges, "means": {}, "model_checksum": ""}),
    ):
        assert set(map(tuple, explorers.circuit(form).evaluate("cut")["edges"])) == set(edges)


def test_a_deep_model_with_shared_keys_is_drawn_whole():
    scores = random_scores(Graph(30, 9, 3)).rename(columns={"score": "<b>mine</b>"})
    drawing = ElementTree.fromstring(explorers.circuit(scores).svg())
    assert len(drawing.findall(".//*[@data-node]")) == 30 * 10 + 2
    assert drawing.get("aria-label").startswith("<b>mine</b>: ")


def test_the_manuals_circuit_shows_the_embeddings_edge(documented, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(*documented("docs/explorers.md", "python"), namespace := {})
    assert 'data-ends="embed a0.h1"' in namespace["view"].svg()
    assert "data-explorer" in (tmp_path / "circuit.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("embed", "logits", np.nan)], "a finite number"),
        ([("embed", "logits", 1)] * 2, "listed twice"),
        ([("a1.h0", "a0.q0", 1)], "a1.h0"),
        ([("head 3", "logits", 1)], "head 3"),
    ],
)
def test_a_bad_table_of_scores_is_refused_by_cause(rows, message):
    with pytest.raises(ValueError, match=message):
        explorers.circuit(pd.DataFrame(rows, columns=["writer", "reader", "score"]))
