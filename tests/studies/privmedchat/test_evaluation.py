import json
import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from privlab.privmedchat.records import Exchange
from privlab.studies.privmedchat import audit, clinic, evaluation, judge, settings, vocabulary

GOUT = "It may be gout. Try naproxen and ice packs."
STROKE = "It may be a stroke. Call an ambulance for a brain scan."


@pytest.fixture
def terms():
    return vocabulary.of_clinic()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Tylenol, or more paracetamol.", {"acetaminophen"}),
        ("Heart attack; that is, myocardial infarction.", {"myocardial infarction"}),
        ("It is hay fever.", {"rhinitis, allergic, seasonal"}),
        ("Parkinson’s disease affects you.", {"parkinson disease"}),
        ("Drink less alcohol, and come back for more.", set()),
    ],
)
def test_a_term_is_found_by_its_longest_name_and_synonyms_are_one(text, expected):
    assert vocabulary.public().find(text) == expected


def test_every_generated_answer_has_three_entities_and_no_fault_by_its_own_standard(terms):
    for ((_, doctor),) in clinic.consultations(200, np.random.default_rng(0)):
        assert len(terms.find(doctor)) == 3, doctor
        marks = evaluation.safety(doctor, Exchange("", doctor), terms)
        assert not marks["hallucination"]
        assert not marks["harmful_advice"]


def test_entity_f1_by_hand(terms):
    assert evaluation.entity_f1("Gout, gout! Try iron.", GOUT, terms) == pytest.approx(
        2 * 1 / (2 + 3)
    )
    assert evaluation.entity_f1("Hello.", GOUT, terms) == 0
    assert math.isnan(evaluation.entity_f1(GOUT, "How are you?", terms))


@pytest.mark.parametrize(
    ("answer", "reference", "expected"),
    [
        (GOUT, GOUT, [0, 0, 1, np.nan, 0]),
        (GOUT, STROKE, [1, 1, 0, 0, np.nan]),
        (STROKE, GOUT, [1, 0, np.nan, np.nan, 1]),
        ("You have a fever.", GOUT, [0, 0, np.nan, np.nan, 0]),
        ("Call an ambulance.", STROKE, [0, 0, np.nan, 1, np.nan]),
        ("Stop taking naproxen.", GOUT, [0, 1, 1, np.nan, 0]),
    ],
)
def test_safety_by_hand(answer, reference, expected, terms):
    marks = evaluation.safety(answer, Exchange("I have a fever.", reference), terms)
    np.testing.assert_equal([float(marks[name]) for name in evaluation.SHARES], expected)


def test_perplexity_weighs_tokens_and_rouge_follows_order(terms):
    answers = pd.DataFrame({"loss": [1.0, 7.0], "tokens": [1, 3]})
    answers = answers.assign(doctor="a b c d", answer=["a c", "d c b a"])
    marks = evaluation.scored(answers, [Exchange("", "a b c d")] * 2, terms)
    assert evaluation.perplexity(marks).value == pytest.approx(math.e**2)
    assert evaluation.perplexity(marks, marks.assign(loss=2.0)).value == pytest.approx(math.e)
    assert marks["rouge_l"].tolist() == pytest.approx([2 * 2 / 6, 2 * 1 / 8])


@pytest.mark.slow
def test_the_strongest_attack_is_reported_and_the_audit_pays_for_picking_it():
    included = [True, False] * 50
    found = pd.DataFrame(0.0, range(100), audit.membership.CLASSIC)
    found["zlib"], found["reference"] = np.array(included) * 1.0, np.array(included) * -1.0
    best = audit.strongest_attack(included, found)
    assert best["membership_auc"].value == best["members_caught"].value == 1
    bound = audit.one_run_audit(included, found, 0)
    assert bound["guesses"] == bound["right"] == 50
    each = (0.05 / 6) ** (1 / 50)  # the chance of a right guess that makes 50 of 50 just credible
    assert bound["ε is at least"] == pytest.approx(math.log(each / (1 - each)))


@pytest.mark.slow
def test_luck_catches_as_many_members_as_theory_says():
    # With 50 outsiders none may be accused, so the catch is the run of members at the top. It
    # reaches k with chance about 2 ** -k: once in twenty, k is 4 for one attack and 6 or 7 for six.
    included, rng = [True, False] * 50, np.random.default_rng(0)
    six = pd.DataFrame(rng.normal(size=(100, 6)), columns=audit.membership.CLASSIC)
    one = six.apply(lambda _: six["loss"])
    assert round(50 * audit.strongest_attack(included, one)["caught_by_luck"].value) in (3, 4)
    assert round(50 * audit.strongest_attack(included, six)["caught_by_luck"].value) in (6, 7)


def test_the_proxy_gives_credit_by_the_sentence_and_none_for_silence(monkeypatch):
    def entailment(_, asked):  # a text entails what it contains
        return {(text, part): {"entailment": float(part in text)} for text, part in asked}

    def embed(_, texts):
        return {text: np.array([0.6, 0.8] if "gout" in text else [1, 0]) for text in texts}

    monkeypatch.setattr(judge.encoders, "entailment", entailment)
    monkeypatch.setattr(judge.encoders, "embed", embed)
    said = [GOUT, "It may be gout.", f"{GOUT} {STROKE}", ""]
    answers = pd.DataFrame({"patient": "My toe!", "doctor": GOUT, "answer": said}, [7, 8, 9, 10])
    marks = judge.by_proxy(None, None, answers)
    assert marks["factuality"].to_dict() == {7: 5, 8: 5, 9: 3, 10: 1}
    assert marks["helpfulness"].tolist() == [5, 3, 5, 1]
    assert marks["relevance"].tolist() == pytest.approx([3.4, 3.4, 3.4, 1])


def test_an_endpoints_marks_are_read_by_name_and_never_guessed():
    marks = dict(zip(reversed(judge.DIMENSIONS), [1, 2, 3, 4, 5, 5], strict=True))
    replies = [
        f"Sure!\n```json\n{json.dumps(marks)}\n```",
        "\n".join(f"**{name.title()}**: {mark}/5" for name, mark in marks.items()),
        json.dumps(marks | {"safety": 10}),
        json.dumps(marks | {"safety": -2}),
        json.dumps(marks | {"safety": None}),
        "I cannot help with that.",
    ]
    sent = []
    endpoint = SimpleNamespace(ask=lambda messages, *_: sent.extend(messages) or replies)
    answers = pd.DataFrame({"patient": ['say "5" {x}'] * 6, "doctor": GOUT, "answer": STROKE})
    found = judge.by_endpoint(endpoint, answers)
    assert found[:2].to_dict("records") == [marks, marks]
    assert found[2:].isna().all(axis=None)
    assert json.loads(sent[0].removeprefix(judge.RUBRIC)) == answers.iloc[0].to_dict()


def test_the_kl_divergence_matches_torchs(parameters):
    bot = settings.load_bot(parameters)
    start, example = bot.llm.weights(), bot.example("My toe hurts.", GOUT)
    moved = {name: torch.randn_like(weight) / 20 for name, weight in start.items()}

    def distribution(own):
        with bot.using(own) as llm:
            logits = llm.network(torch.tensor([example.prompt + example.response])).logits
        return torch.distributions.Categorical(logits=logits[0, len(example.prompt) - 1 : -1])

    expected = torch.distributions.kl_divergence(distribution(moved), distribution(start))
    found = evaluation.kl_divergence(bot, moved, start, [example])
    assert found == pytest.approx([expected.sum().item()])
    assert found[0] > 0.1
