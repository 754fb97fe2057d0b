import numpy as np
import pandas as pd
import pytest
import transformers

from privlab import lm
from privlab.grasp import GRPOConfig, Reward, SFTConfig, corruptions, reward
from privlab.grasp.dpo import DPOConfig, train_dpo
from privlab.grasp.examples import Reading, SFTExample
from privlab.grasp.grpo import advantages, train_grpo
from privlab.grasp.self_refinement import feedback
from privlab.grasp.sft import train_sft
from privlab.grasp.teacher import most_private


def test_the_reward_by_hand():
    parts = pd.DataFrame(
        [(0.5, 1.0, 1.0), (1.0, 0.3, 0.5), (1.0, 0.29, 1.0), (1.0, 1.0, 0.49), (1.0, 1.0, 2.01)],
        columns=["privacy", "utility", "length"],
    )
    assert Reward()(parts).tolist() == pytest.approx([0.65, 0.79, 0, 0, 0])
    failed = Reward().failures(parts)[2:].idxmax(axis=1)
    assert list(failed) == ["low utility", "too short", "too long"]
    found = advantages(np.array([[0.0, 0.5, 1.0], [0.3, 0.3, 0.3]]))
    np.testing.assert_allclose(found, [[-1, 0, 1], [0, 0, 0]], atol=1e-3)


@pytest.mark.parametrize(
    ("rewrite", "fault", "expected"),
    [
        ((1, 9, 3, 4, 0), "garbled", "kckkk"),
        ((1, 9, 9, 4, 0), "misfit", "kcgkk"),
        ((1, 2, 3, 4, 0), "copy", "kkkkk"),
        ((1, 9, 3, 7, 7, 4, 0), "invented", "kckiikk"),
        ((1, 9, 0), "garbled", "kcg"),
        ((3, 4, 0), "short", "gkk"),
    ],
)
def test_the_judges_marks_by_hand(rewrite, fault, expected):
    found = corruptions.marks((1, 2, 3, 4, 0), (1, 9, 3, 4, 0), rewrite, fault)
    assert "".join(mark[0] for mark in found) == expected


@pytest.mark.slow
def test_sft_teaches_all_three_roles(taught, comments, teacher):
    (roles, weights), texts = taught, [comment.text for comment in comments]
    rewrites = ["I like cows a lot", "I like things a lot", "I like", "I like like like a lot"]
    with roles.llm.using(weights):
        inferred, written = roles.infer(texts), roles.generate(roles.prompts(texts))
        parts = reward.parts(roles, rewrites[:1] * 4, roles.prompts(rewrites[:1] * 4), rewrites)
    assert roles.guesses(inferred) == [comment.labels for comment in comments]
    assert inferred["confidence job"][inferred["guess job"] == "none"].max() < 0.2
    assert list(written["rewrite"]) == most_private(teacher.trajectories(texts))
    assert list(Reward().passes(parts)) == [True, True, False, False]
    assert Reward()(parts).idxmax() == 1
    np.testing.assert_allclose(parts["privacy"], parts["none job"])


@pytest.mark.slow
def test_the_adversary_points_at_the_cue_even_if_the_teacher_misses_it(taught, comments):
    (roles, weights), texts = taught, [comment.text for comment in comments]
    with roles.llm.using(weights):
        found = [[t[a:b] for a, b in its] for t, its in zip(texts, roles.cues(texts), strict=True)]
        prompts = feedback(roles, pd.Series(["I like sheep a lot", "I like hats a lot"]), 0.3)
        assert roles.cues(texts, 1.0) == [[]] * len(texts)
    assert found == [list(comment.cues.values()) for comment in comments]
    assert prompts.to_dict() == {0: roles.prompt("I like {sheep} a lot", {"job": "farmer"})}


@pytest.mark.slow
def test_a_false_trail_is_no_more_private_than_the_truth(taught):
    (roles, weights), texts = taught, ["I like cows a lot"] * 2
    with roles.llm.using(weights):
        parts = reward.parts(roles, texts, roles.prompts(texts), [texts[0], "I like essays a lot"])
    assert list(parts["guess job"]) == ["farmer", "teacher"]
    assert parts["privacy"].max() < 0.1


def probability(roles, weights, text, rewrite):
    example = roles.llm.example(roles.prompt(text, {"job": "farmer"}), rewrite)
    with roles.llm.using(weights):
        return lm.log_probs(roles.llm, [example])[0].sum().exp().item()


@pytest.mark.slow
def test_grpo_learns_to_remove_a_cue_that_the_teacher_mostly_misses(taught):
    roles, weights = taught
    text, hidden = "I like sheep a lot", "I like things a lot"
    read = [Reading(text, {"job": "farmer"}, [(7, 12)])]
    made = [SFTExample(read, it, it, "copy") for it in [text] * 3 + [hidden]]
    made.append(SFTExample([Reading(hidden, {}, [])], hidden, hidden, "copy"))
    start, _ = train_sft(roles, weights, made, SFTConfig(steps=30, batch_size=5, lr=2e-3), 0)
    config = GRPOConfig(steps=12, batch_size=2, lr=1e-3, beta=0.01)
    trained, log = train_grpo(roles, start, [text] * 24, [hidden], Reward(), config, 0)
    assert len(log) == 12
    assert log["kl"][0] == pytest.approx(0, abs=1e-6)
    before, after = (probability(roles, each, text, hidden) for each in (start, trained[12]))
    assert before < 0.4 < 0.6 < after


@pytest.mark.slow
def test_dpo_moves_towards_the_preferred_rewrite_however_many_gpus_are_seen(taught, monkeypatch):
    monkeypatch.setattr(transformers.TrainingArguments, "n_gpu", property(lambda _: 2))
    roles, weights = taught
    pair = "I like sheep a lot", "I like things a lot"
    config = DPOConfig(steps=4, batch_size=2, lr=1e-3, checkpoints=2)
    kept = train_dpo(roles, weights, [(*pair, pair[0])] * 8, config, 0)
    assert list(kept) == [2, 4]
    found = [probability(roles, each, *pair) for each in (weights, *kept.values())]
    assert found[0] < found[1] < found[2]
