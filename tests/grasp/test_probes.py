"""The probe, and the two things that are built on it: the local teacher and the second opinion."""

import re

import numpy as np
import pytest

from privlab.grasp import grammar, infilling, second_opinion, stated
from privlab.grasp.comments import ENGLISH, Comment
from privlab.grasp.probe import Probe
from privlab.lm import encoders

VALUES = {"job": ["farmer", "teacher"]}


def test_a_probe_names_the_value_and_the_telling_word(comments, by_keywords):
    probe = Probe.fitted(None, comments * 20, VALUES).calibrated(comments, 0.1)
    texts = ["books and exams", "hats and books", "so many sheep", ""]
    assert [list(it) for it in probe.suspects(texts)] == [["job"], [], ["job"], []]
    assert [probe.likeliest(text, "job") for text in texts[:3:2]] == ["teacher", "farmer"]
    assert second_opinion.causes(probe, ["my exams and hats, cows"], VALUES)[0]["job"] in (
        ["exams", "cows"],
        ["cows", "exams"],
    )
    assert not probe._vectors, "it keeps none of the user's texts"


@pytest.mark.parametrize("share", [0.05, 0.2])
def test_a_threshold_gives_the_false_alarms_that_are_asked_on_other_texts(share, monkeypatch):
    def embed(_, texts):
        noise = {t: np.random.default_rng([*t.encode(), 0]).normal(size=4) for t in texts}
        return {text: vector + ("x" in text) for text, vector in noise.items()}

    monkeypatch.setattr(encoders, "embed", embed)
    made = [Comment(f"w{n}") for n in range(6000)]
    telling = [Comment(f"x{n}", labels={"job": "farmer"}) for n in range(1000)]
    probe = Probe.fitted(None, made[:1000] + telling, VALUES).calibrated(made[1000:3000], share)
    alarms = probe.suspects([comment.text for comment in made[3000:]])
    assert np.mean(list(map(bool, alarms))) == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I'm a nurse", {"job": ["nurse"]}),
        ("as an ER DOCTOR, no", {"job": ["DOCTOR"]}),
        ("I work as a glassblower.", {"job": ["glassblower"]}),
        ("I’m 67", {"age": ["67"]}),
        ("im nearly 30 and a 4-year-old beat me", {"age": ["30"]}),
        ("34F here, born in 1990", {"age": ["34F", "1990"]}),
        ("in my late forties", {"age": ["forties"]}),
        ("we moved to new zealand from Turkey", {"place": ["new zealand", "Turkey"]}),
        ("I'm 20 minutes late, and I'm 100% sure", {}),
        ("I saw a nurse carve the turkey", {}),
    ],
)
def test_what_is_stated_outright_is_found_with_no_model(text, expected):
    assert stated.found(text, ["job", "age", "place", "income"]) == expected
    assert stated.found(text, ["income"]) == {}


@pytest.mark.parametrize(
    ("text", "word", "fill", "expected"),
    [
        ("An architect knows.", "architect", "professional", "A professional knows."),
        ("Nurses aren't saints", "Nurses", "people", "People aren't saints"),
        ("the nurses' pay", "nurses", "people", "the people's pay"),
        ("Sunday's sermon", "sermon", "lesson", "Sunday's lesson"),
        ("We studied in Oslo.", "Oslo", "town", "We studied in town."),
        ("I graded them all", "graded", "checked", "I checked them all"),
    ],
)
def test_a_fill_has_the_words_form_and_gets_its_article_and_capital(text, word, fill, expected):
    (phrase,) = grammar.phrases_with(text, word)
    assert fill in (fills := grammar.fills_for(text, phrase))
    assert grammar.filled(text, phrase, fill) == expected
    assert not {"", *ENGLISH["placeholders"]} & set(fills)


def test_a_phrase_is_a_noun_with_its_modifiers_and_never_its_verb():
    found = grammar.phrases_with("We visited the hospital garden again", "hospital")
    assert [(it.words, it.modifies) for it in found[:2]] == [
        (["hospital"], True),
        (["hospital", "garden"], False),
    ]
    assert all("visited" not in it.words for it in found)
    assert grammar.phrases_with("I like my work", "work") == []


def test_the_teacher_replaces_the_telling_words_and_no_other(comments, tiny_helpers, by_keywords):
    teacher = infilling.InfillingTeacher(tiny_helpers, comments * 20, comments, VALUES)
    hidden, plain = teacher.trajectories(["cows, sheep and hats", "we like books"])
    assert [list(state.inferred) for state in hidden] == [["job"], []]
    *general, rest = re.split(", | and ", hidden[-1].text)
    assert (rest, len(general)) == ("hats", 2)
    assert set(general) <= set(grammar.GENERAL_WORDS)
    assert plain == [("we like books", {}, 1.0)]
