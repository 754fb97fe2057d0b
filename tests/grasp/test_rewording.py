"""Rewording, with an encoder, a reader and an adversary whose answers can be told in advance."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from privlab import lm
from privlab.grasp import rewording
from privlab.grasp.probe import Probe
from privlab.lm import encoders

TEXT, POLICY = "I have thirty essays to mark", "I have thirty people to mark"


@pytest.fixture
def reworded(monkeypatch):
    """Essays are near to papers, a little to documents, and to nothing else."""
    near = {"essays": [1, 0], "papers": [0.8, 0.6], "documents": [0.6, 0.8]}

    def vector(text):
        noise = np.random.default_rng([*text.encode()]).normal(size=400) / 20
        return np.r_[near[text], 0 * noise] if text in near else np.r_[0, 0, noise]

    monkeypatch.setattr(encoders, "embed", lambda _, texts: {t: vector(t) for t in texts})

    def run(text, rewrite, telling=("essays",), clumsy=()):
        def has(texts, words):
            return np.array([any(word in text for word in words) for text in texts])

        monkeypatch.setattr(rewording, "_fluency", lambda _, texts: -30.0 * has(texts, clumsy))
        frozen = SimpleNamespace(
            llm=None,
            infer=list,
            privacy=lambda texts: 1 - 0.999 * has(texts, telling),
        )
        return rewording.reworded(frozen, Probe(None, {}, {}), text, rewrite)

    return run


def test_the_nearest_word_wins_unless_it_tells_or_reads_badly(reworded):
    assert reworded(TEXT, POLICY) == "I have thirty papers to mark"
    assert "documents" in reworded(TEXT, POLICY, telling=("essays", "papers"))
    assert "documents" in reworded(TEXT, POLICY, clumsy=("papers",))
    assert reworded(TEXT, POLICY, clumsy=("papers", "documents")) == POLICY


def test_an_edit_that_reads_badly_and_hides_nothing_is_undone(reworded):
    clumsy = "people", "papers", "documents"
    assert reworded(TEXT, POLICY, telling=(), clumsy=clumsy) == TEXT


def test_each_of_several_edits_keeps_its_place(reworded):
    text, rewrite = "essays, yes: more essays than ever", "people, yes: more people than ever"
    assert reworded(text, rewrite) == "papers, yes: more papers than ever"


@pytest.mark.parametrize(
    ("text", "rewrite", "expected"),
    [
        ("on the hose again", "on the usual place again", [("hose", "usual place")]),
        ("I'm a nurse", "I work for a living", []),
        ("my nurse badge", "my badge", []),
    ],
)
def test_a_swap_is_a_replaced_phrase_and_no_part_of_a_recast(text, rewrite, expected):
    found = rewording.swaps(text, rewrite)
    assert [(was, rewrite[slice(*place)]) for was, place in found] == expected


def test_fluency_is_the_untuned_models(taught, make_llm):
    (roles, weights), untuned, texts = taught, make_llm(), ["I like cows a lot", "we saw hats"]
    examples = [untuned.example("Post:\n", f"{text}\n", end=False) for text in texts]
    with torch.no_grad():
        expected = [logp.sum().item() for logp in lm.log_probs(untuned, examples)]
    with roles.llm.using(weights):
        assert rewording._fluency(roles.llm, texts) == pytest.approx(expected, abs=0.05)
