import numpy as np
import pandas as pd
import pytest
import torch

from privlab import lm
from privlab.grasp import examples, reward, trainers
from privlab.grasp.reward import Reward, advantages
from privlab.grasp.teacher import SameEyes
from privlab.lm import batching
from privlab.lm.fast import prefix_sharing
from privlab.lm.fast.vocab_pruning import narrowed
from privlab.studies.grasp import checks
from privlab.studies.grasp.settings import Recipe


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_shared_passes_give_plain_states_and_gradients(make_roles, architecture, monkeypatch):
    monkeypatch.setattr(batching, "TOKENS_PER_PASS", 12)
    llm, rng = make_roles(architecture).llm, np.random.default_rng(0)
    llm.set_weights({name: 0.1 * torch.randn_like(w) for name, w in llm.weights().items()})
    rows = [tuple(rng.integers(1, 3, rng.integers(1, 9)).tolist()) for _ in range(30)]
    plain = [llm.trunk()(torch.tensor([row])).last_hidden_state[0] for row in rows]
    shared = prefix_sharing.states(llm, rows)
    torch.testing.assert_close(shared, plain, atol=1e-5, rtol=0)
    slopes = [
        torch.autograd.grad(torch.cat(states).sin().sum(), list(llm.trainable().values()))
        for states in (shared, plain)
    ]
    torch.testing.assert_close(*slopes, atol=1e-3, rtol=1e-3)


def test_padding_on_either_side_changes_no_logit(make_roles):
    llm, ids = make_roles().llm, torch.tensor([[0, 0, 5, 6, 7], [5, 6, 8, 0, 0]])
    with prefix_sharing.padded_batches(llm):
        logits = llm.network(input_ids=ids, attention_mask=(ids > 0).long()).logits
    alone = llm.network(input_ids=torch.tensor([[5, 6, 7], [5, 6, 8]])).logits
    torch.testing.assert_close(logits[ids > 0], alone.flatten(0, 1))


@pytest.mark.parametrize("opens_with_a_token", [False, True])
def test_a_narrowed_model_scores_its_texts_as_the_whole_one(make_roles, opens_with_a_token):
    llm, text = make_roles().llm, "we saw cows\n job"
    if opens_with_a_token:
        llm.tokenizer.bos_token, llm.tokenizer.add_bos_token = llm.tokenizer.eos_token, True
    assert len(llm.prompt(text)) == len(llm.encode(text)) + opens_with_a_token
    small = narrowed(llm, [text])
    assert len(small.tokenizer) < len(llm.tokenizer)
    assert small.tokenizer.tokenize(text) == llm.tokenizer.tokenize(text)
    ids = [torch.tensor([each.prompt(text)]) for each in (small, llm)]
    narrow, whole = small.network(ids[0]).logits, llm.network(ids[1]).logits
    torch.testing.assert_close(narrow[..., ids[0][0]], whole[..., ids[1][0]])


def test_the_reward_by_hand():
    parts = pd.DataFrame(
        [(0.5, 1.0, 1.0), (1.0, 0.3, 0.5), (1.0, 0.29, 1.0), (1.0, 1.0, 0.49), (1.0, 1.0, 2.01)],
        columns=["privacy", "utility", "length"],
    )
    assert Reward().of(parts).tolist() == pytest.approx([0.65, 0.79, 0, 0, 0])
    failed = Reward().failures(parts)[2:].idxmax(axis=1)
    assert list(failed) == ["low utility", "too short", "too long"]
    found = advantages(np.array([[0.0, 0.5, 1.0], [0.3, 0.3, 0.3]]))
    np.testing.assert_allclose(found, [[-1, 0, 1], [0, 0, 0]], atol=1e-3)


def test_a_blind_adversary_pays_nothing_for_a_cue_that_the_teacher_misses(tutor):
    rewrites = ["I like cows", "I like sheep", "I like things"]
    parts = pd.DataFrame({"rewrite": rewrites, "privacy": [0, 0, 1], "utility": 0.5, "length": 1})
    assert SameEyes(Reward(0.8), tutor, 2).of(parts).tolist() == pytest.approx([0.5, 0.9, 0.9])


@pytest.mark.parametrize(
    ("rewrite", "fault", "expected"),
    [
        ((1, 9, 3, 4, 0), "garbled", "kckkk"),
        ((1, 9, 9, 4, 0), "vague", "kcckk"),
        ((1, 9, 3, 7, 7, 4, 0), "invented", "kckiikk"),
        ((1, 9, 0), "garbled", "kcg"),
        ((3, 4, 0), "short", "gkk"),
    ],
)
def test_the_judges_marks_by_hand(rewrite, fault, expected):
    found = examples.marks((1, 2, 3, 4, 0), (1, 9, 3, 4, 0), rewrite, fault)
    assert "".join(mark[0] for mark in found) == expected


def test_sft_teaches_all_three_roles(taught, comments, tutor):
    roles, weights = taught
    answers, texts = checks.adversary(roles, weights, comments), [c.text for c in comments]
    assert (answers["guess"] == answers["truth"]).all()
    assert answers["confidence"][answers["truth"] == "none"].max() < 0.2
    written = roles.rewrite(roles.briefs(texts))
    assert list(written["rewrite"]) == [states[-1].text for states in tutor.trajectories(texts)]

    rewrites = ["I like cows a lot", "I like things a lot", "I like", "I like like like a lot"]
    parts = checks.scored(roles, weights, rewrites[:1] * 4, rewrites)
    assert list(Reward().passes(parts)) == [True, True, False, False]
    assert Reward().of(parts).idxmax() == 1


def test_a_false_trail_is_no_more_private_than_the_truth(taught):
    roles, weights = taught
    roles.llm.set_weights(weights)
    texts = ["I like cows a lot"] * 2
    parts = reward.parts(roles, texts, roles.briefs(texts), [texts[0], "I like essays a lot"])
    assert list(parts["guess job"]) == ["farmer", "teacher"]
    assert parts["privacy"].max() < 0.1


def chance(roles, weights, text, rewrite):
    roles.llm.set_weights(weights)
    example = roles.llm.example(roles.brief(text, {"job": "farmer"}), rewrite)
    return lm.log_probs(roles.llm, [example])[0].sum().exp().item()


def test_grpo_learns_to_remove_a_cue_that_the_teacher_mostly_misses(taught):
    roles, weights = taught
    text, hidden = "I like sheep a lot", "I like things a lot"
    lessons = [
        examples.Lesson(text, {"job": "farmer"}, rewrite, hidden, "vague")
        for rewrite in (text, text, text, hidden)
    ]
    lessons.append(examples.Lesson(hidden, {}, hidden, hidden, "copy"))
    start, _ = trainers.sft(roles, weights, lessons, Recipe(30, 5, 2e-3), 0)
    recipe = Recipe(12, 2, 1e-3, beta=0.01)
    trained, log = trainers.grpo(roles, start, [text] * 24, [hidden], Reward(), recipe, 0)
    assert len(log) == 12
    assert log["kl"][0] == pytest.approx(0, abs=1e-6)
    assert chance(roles, start, text, hidden) < 0.4 < 0.6 < chance(roles, trained, text, hidden)


def test_dpo_moves_towards_the_preferred_rewrite(taught):
    roles, weights = taught
    pair = "I like sheep a lot", "I like things a lot"
    kept = trainers.dpo(roles, weights, [(*pair, pair[0])] * 8, Recipe(4, 2, 1e-3, 0.1), 0, 2)
    assert list(kept) == [2, 4]
    chances = [chance(roles, each, *pair) for each in (weights, *kept.values())]
    assert chances[0] < chances[1] < chances[2]
