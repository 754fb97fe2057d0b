"""Edge scores, against exact patching and losses worked out from plain forward passes."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from tokenizers.normalizers import Prepend

from privlab.errors import InputError
from privlab.patch import Pair, Task, ablation, eap_ig, task
from privlab.studies.patch import evaluation
from privlab.suite import notebooks, studies


def loss_by_hand(tiny, pair, prompt):
    llm = tiny.llm
    start, answer = llm.prompt(prompt), llm.encode(pair.answer)
    logp = tiny.model(torch.tensor([start + answer])).logits[0, len(start) - 1 :].log_softmax(1)
    if pair.wrong:
        return (logp[0, llm.encode(pair.wrong)[0]] - logp[0, answer[0]]).item()
    if answer:
        return -sum(logp[i, token].item() for i, token in enumerate(answer))
    clean = tiny.model(torch.tensor([llm.prompt(pair.clean)])).logits[0, -1].log_softmax(0)
    return torch.nn.functional.kl_div(logp[0], clean, reduction="sum", log_target=True).item()


def gap(tiny, pairs):
    return np.mean(
        [loss_by_hand(tiny, p, p.corrupt) - loss_by_hand(tiny, p, p.clean) for p in pairs]
    )


@pytest.mark.slow
@pytest.mark.parametrize("which", [1, 2, 3], ids=["answer", "logit difference", "KL"])
def test_the_embeddings_scores_add_up_to_the_whole_gap(tiny, which):
    """Integrated gradients are complete: the error falls as one over the steps."""
    pairs = [[*tiny.pairs, Pair(*tiny.pairs[1][:2])][which]]
    task, whole = Task(tiny.model, tiny.tokenizer, pairs), gap(tiny, pairs)
    coarse, fine = (task.eap_ig(m).query("writer == 'embed'")["score"].sum() for m in (30, 60))
    assert 2 * fine - coarse == pytest.approx(whole, rel=0.05)
    assert task.effect(task.eap_ig(1)) == pytest.approx(whole, abs=1e-4)


@pytest.mark.slow
def test_scores_converge_to_exact_patching_as_the_corruption_shrinks(tiny):
    pair, errors = Pair("so Cy saw", "so Bob saw", " Ann"), {}
    rows = tiny.model.get_input_embeddings().weight.data
    (cy,), (bob,) = map(tiny.llm.encode, [" Cy", " Bob"])
    away = rows[bob] - rows[cy]
    for size in (0.1, 0.01):
        rows[bob] = rows[cy] + size * away
        task = Task(tiny.model, tiny.tokenizer, [pair])
        edges = task.eap()[["writer", "reader"]].to_numpy()
        exact = np.array([task.effect([edge]) for edge in edges])
        for name, scores in [("eap", task.eap()), ("eap_ig", task.eap_ig())]:
            errors[name, size] = np.linalg.norm(scores["score"] - exact) / np.linalg.norm(exact)
    for name in ("eap", "eap_ig"):
        assert errors[name, 0.01] < min(errors[name, 0.1] / 5, 0.05)


def test_faithfulness_runs_from_no_edge_to_all(tiny):
    scores = tiny.task.eap()
    assert tiny.task.faithfulness([]) == pytest.approx(0, abs=1e-4)
    assert tiny.task.faithfulness(scores) == pytest.approx(1)
    lost = tiny.task.effect(scores[::2]) / gap(tiny, tiny.pairs)
    assert tiny.task.faithfulness(scores[1::2]) == pytest.approx(1 - lost, abs=1e-4)


def test_batching_changes_nothing_and_the_model_is_left_as_it_was(tiny, monkeypatch):
    before, layout = tiny.model(tiny.tokens).logits, str(tiny.model)
    together = tiny.task.eap_ig(2)["score"]
    monkeypatch.setattr(task, "NUMBERS_PER_PASS", 1)
    with torch.no_grad():
        np.testing.assert_allclose(tiny.task.eap_ig(2)["score"], together, atol=1e-4)
    assert torch.equal(tiny.model(tiny.tokens).logits, before)
    assert str(tiny.model) == layout
    assert all(p.requires_grad and p.grad is None for p in tiny.model.parameters())


def test_a_users_own_loss(tiny):
    def doubled(logits, pair):
        right, wrong = (tiny.llm.encode(text)[0] for text in pair[2:])
        return 2 * (logits[0, wrong] - logits[0, right])

    usual, own = (Task(tiny.model, tiny.tokenizer, tiny.pairs[2:], f) for f in (None, doubled))
    np.testing.assert_allclose(own.eap()["score"], 2 * usual.eap()["score"], atol=1e-5)


@pytest.mark.parametrize("tiny", ["gpt2"], indirect=True)
@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([], "at least one"),
        (["so", "Cy"], r"pairs\[0\] must be texts"),
        ([("so Cy", "so Bob"), ("so Cy", "so Cy saw")], r"pairs\[1\].*not 2 and 3 tokens"),
        ([("", "")], "empty"),
        ([("so Cy", "so Bob", " saw Ann", " Cy")], "one token"),
        ([("so" + " Cy" * 2000,) * 2], "longer than"),
    ],
)
def test_bad_pairs_are_named(tiny, pairs, message):
    with pytest.raises(InputError, match=message):
        Task(tiny.model, tiny.tokenizer, pairs)


def test_plain_eap_refuses_a_loss_that_would_score_every_edge_zero(tiny):
    with pytest.raises(InputError, match="KL has no gradient"):
        Task(tiny.model, tiny.tokenizer, [tiny.pairs[0][:2]]).eap()


def test_an_answer_gains_no_space_from_a_tokenizer_that_prefixes_one(tiny):
    tiny.tokenizer.backend_tokenizer.normalizer = Prepend(" ")  # as SentencePiece does
    assert len(tiny.llm.encode(" Bob")) == 2
    rows = set()

    def loss(logits, pair):
        rows.add(len(logits))
        return logits.sum()

    Task(tiny.model, tiny.tokenizer, [Pair("so Cy saw", "so Bob saw", " Bob")], loss).eap()
    assert rows == {1}


def test_the_lessons_own_functions_agree_with_the_library(tiny):
    """Its patching goes through TransformerLens, and so is an oracle for the library's hooks."""
    cells = {
        "partial": partial,
        "outputs": ablation.outputs,
        "reader_gradients": eap_ig.reader_gradients,
    }
    for source in notebooks.code(studies.find("patch").notebook):
        if re.match(r"def (patched_input|patch_edge|first_order|eap_ig)\(", source):
            exec(source.partition("\ncheck(")[0], cells)
    scores = tiny.task.eap_ig()
    pd.testing.assert_frame_equal(tiny.task.attribute(cells["eap_ig"]), scores)
    edges = [
        ("embed", "a0.q1"),
        ("a0.h2", "a1.k0"),
        ("m0", "a1.v0"),
        ("a0.h1", "m1"),
        ("m1", "logits"),
    ]
    exact = evaluation.exact_effects(tiny.llm, tiny.pairs, edges, cells["patch_edge"])
    assert exact == pytest.approx([tiny.task.effect([edge]) for edge in edges], abs=1e-4)
