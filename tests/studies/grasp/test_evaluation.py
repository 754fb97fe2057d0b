import numpy as np
import pandas as pd
import pytest

from privlab.grasp import Reward
from privlab.grasp.comments import Comment
from privlab.grasp.teacher import Cue
from privlab.studies.grasp import attackers, baselines, evaluation, fluency, forum, profiles

VOCABULARY = ["cows", "essays", "red", "blue", "like", "things"]


@pytest.fixture
def eval_set(monkeypatch):
    """Its embedder counts words, so that each figure can be worked out by hand."""

    def embed(_, texts):
        counts = {text: np.array([word in text for word in VOCABULARY], float) for text in texts}
        return {text: vector / np.linalg.norm(vector) for text, vector in counts.items()}

    def entailment(_, pairs):
        topics = {"This is about farmer.": "cows", "This is about teacher.": "essays"}
        return {(a, b): {"entailment": 0.1 + 0.8 * (topics.get(b, "") in a)} for a, b in pairs}

    def token_losses(_, texts):
        return [
            [text.split(), [1.0 + (word == "things") for word in text.split()]] for text in texts
        ]

    monkeypatch.setattr(evaluation.encoders, "embed", embed)
    monkeypatch.setattr(evaluation.encoders, "entailment", entailment)
    monkeypatch.setattr(fluency, "token_losses", token_losses)
    jobs = [("cows", "farmer"), ("essays", "teacher")] * 10
    comments = [
        Comment(f"like {cue}", str(n), {"job": job}, {"job": cue}, True)
        for n, (cue, job) in enumerate(jobs)
    ]
    return evaluation.EvalSet(comments, comments, None, None, None)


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
    assert (found["placeholder_rate"].value, found["awkward"].value) == (1, 1)
    assert found["fluency_ratio"].value == pytest.approx(np.exp(0.5))
    assert found["utility"].value == pytest.approx(utility := (1 + 0) / 2)
    assert found["entailed"].value == pytest.approx(0.9)
    overall = eval_set.overall(hidden, original, original)
    assert overall.low < overall.value == pytest.approx(0.5 - (1 - utility))


def test_the_zero_shot_attacker_needs_no_labels(eval_set):
    values, coded = {"job": ["farmer", "teacher"]}, ["like essays", "like cows"] * 10
    found = [
        eval_set.attack_zero_shot(eval_set.evaluate(it), values) for it in (eval_set.texts, coded)
    ]
    assert [it.value for it in found] == [1, 0]


def test_an_edit_stumbles_by_what_it_adds_and_a_rare_word_that_goes_earns_nothing():
    before = [list("abcde"), [1.0, 9.0, 1.0, 1.0, 1.0]]
    assert fluency.stumble(before, [list("axcde"), [1.0, 2.0, 1.0, 1.0, 1.0]]) == 0
    assert fluency.stumble(before, [list("acde"), [1.0, 6.0, 2.0, 1.0]]) == 6
    assert fluency.stumble(before, [list("abcxde"), [1.0, 9.0, 1.0, 5.0, 1.0, 1.0]]) == 5
    assert fluency.stutters("very very good", "very very good at work at work")
    assert not fluency.stutters("very very good", "Very very good!")


def test_a_profile_gives_away_what_one_comment_in_ten_does():
    def embed(texts):
        return np.array(
            [[word in text for word in ("ward", "oven", "Tokyo", "Lima")] for text in texts], float
        )

    kinds = [("ward", "health", "Tokyo", "Asia"), ("oven", "service", "Lima", "Latin America")]
    rows = [
        (
            f"by {n}",
            {0: hint, 1: town}.get(i, "hello"),
            job,
            place,
            n < 10,
            "young" if n % 4 else "old",
        )
        for n, (hint, job, town, place) in enumerate(kinds * 20)
        for i in range(10)
    ]
    table = pd.DataFrame(rows, columns=["author", "text", "job", "place", "tested", "age"])
    right = profiles.attack(embed, table, table["text"][table["tested"]]).mean()
    assert (right["job"], right["place"]) == (1, 1)
    assert profiles.attack(embed, table, ["hello"] * 100).mean()["job"] == 0.5
    assert profiles.majority(table).mean().to_dict() == {"job": 0.5, "age": 0.7, "place": 0.5}


def test_random_words_lose_the_share_of_content_that_is_asked():
    comment = Comment("bright green parrots squawk loudly")
    rewrites = baselines.random_words([comment.text] * 400, 0.2, seed=0)
    kept, of = np.sum(list(map(comment.content_kept, rewrites)), axis=0)
    assert kept / of == pytest.approx(0.8, abs=0.03)


def test_a_blind_adversary_pays_nothing_for_a_cue_that_the_teacher_misses():
    cues = [Cue("cows", "", "job", "farming", 0.7), Cue("Lima", "", "place", "Latin America", 0.7)]
    teacher = forum.ScriptedTeacher({"cows in Lima": cues}, ["farming"])
    rewrites = {"text": "cows in Lima", "rewrite": ["cows in town", "work in Lima", "work in town"]}
    parts = pd.DataFrame(rewrites).assign(privacy=[0, 0, 1], utility=0.5, length=1)
    found = baselines.blind_reward(Reward(privacy_weight=0.8), teacher, parts)
    assert found.tolist() == pytest.approx([0.1, 0.9, 0.9])
