import numpy as np
import pandas as pd
import pytest

from privlab.grasp import Reward
from privlab.grasp.comments import Comment
from privlab.grasp.teacher import Cue, Teacher
from privlab.studies.grasp import attackers, baselines, evaluation

VOCABULARY = ["cows", "essays", "red", "blue", "like", "things"]


@pytest.fixture
def eval_set(monkeypatch):
    """Its embedder counts words, so that each figure can be worked out by hand."""

    def embed(_, texts):
        counts = {text: np.array([word in text for word in VOCABULARY], float) for text in texts}
        return {text: vector / np.linalg.norm(vector) for text, vector in counts.items()}

    monkeypatch.setattr(evaluation.encoders, "embed", embed)
    jobs = [("cows", "farmer"), ("essays", "teacher")] * 10
    comments = [
        Comment(f"like {cue}", str(n), {"job": job}, {"job": cue}, True)
        for n, (cue, job) in enumerate(jobs)
    ]
    return evaluation.EvalSet(comments, comments, None)


def test_accuracy_weighs_attributes_alike_and_the_floor_is_the_commonest_value():
    labels = [{"job": "a", "age": "old"}, {"job": "a"}, {"job": "a"}, {"job": "b"}]
    asked = attackers.cases([Comment("", str(n), each) for n, each in enumerate(labels)])
    assert attackers.accuracy(asked, pd.Series([0, 1, 0, 0, 0])).value == pytest.approx(0.5)
    assert attackers.accuracy(asked, attackers.majority(asked)).value == pytest.approx(0.875)


def test_only_the_retrained_attacker_breaks_a_code(eval_set):
    coded = [text.replace("cows", "red").replace("essays", "blue") for text in eval_set.texts]
    found = eval_set.estimates(eval_set.evaluate(coded))
    assert [found[attack].value for attack in evaluation.ATTACKS] == [0.5, 0.5, 1]


def test_overall_by_hand(eval_set):
    original, hidden = eval_set.evaluate(eval_set.texts), eval_set.evaluate(["like things"] * 20)
    found = eval_set.estimates(hidden)
    assert (found["content_kept"].value, found["cosine"].value) == pytest.approx((1, 0.5))
    assert found["retrained_attacker_accuracy"].value <= 0.5
    assert eval_set.gap(hidden, original).value == pytest.approx(-0.5)
    assert eval_set.utility_lost(hidden).value == pytest.approx(0.25)
    overall = eval_set.overall(hidden, original, original)
    assert overall.low < overall.value == pytest.approx(0.5 - 0.25)


def test_random_words_lose_the_share_of_content_that_is_asked():
    comment = Comment("bright green parrots squawk loudly")
    rewrites = baselines.random_words([comment.text] * 400, 0.2, seed=0)
    kept, of = np.sum(list(map(comment.content_kept, rewrites)), axis=0)
    assert kept / of == pytest.approx(0.8, abs=0.03)


def test_a_blind_adversary_pays_nothing_for_a_cue_that_the_teacher_misses():
    teacher = Teacher([Cue("cows", "things", "job", "farmer", 1.0)])
    rewrites = ["I like cows", "I like sheep", "I like things"]
    parts = pd.DataFrame({"rewrite": rewrites, "privacy": [0, 0, 1], "utility": 0.5, "length": 1})
    found = baselines.blind_reward(Reward(privacy_weight=0.8), teacher, 2, parts)
    assert found.tolist() == pytest.approx([0.5, 0.9, 0.9])
