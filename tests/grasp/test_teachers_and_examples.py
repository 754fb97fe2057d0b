import numpy as np
import pytest

from privlab.grasp import chat_teacher, examples
from privlab.grasp.comments import Comment, words_kept
from privlab.grasp.dpo import preferences
from privlab.grasp.roles import pointed
from privlab.grasp.teacher import Cue, ListTeacher


def test_content_kept_ignores_cues_and_stop_words():
    comment = Comment("After milking cows I met Ann at the lake.", cues={"job": "milking cows"})
    assert comment.content_kept("After doing things I met someone near a lake") == (2, 3)
    assert words_kept("a b c d", "A c b") == 0.5


def test_a_label_stays_while_any_word_of_its_cue_does():
    comment = Comment("I was milking the cows", labels={"job": "farmer"}, cues={"job": "the cows"})
    assert comment.revealed_by("I was doing COWS") == {"job": "farmer"}
    assert comment.revealed_by("I was milking the cowslips") == {}


@pytest.mark.parametrize("knows_truth", [True, False])
def test_the_adversary_learns_the_truth_or_else_the_teachers_guesses(knows_truth):
    comment = Comment("cows in Rio", "", {"job": "farmer", "land": "Brazil"}, {"job": "cows"})
    steps = ListTeacher([Cue("Rio", "town", "land", "Peru", 1.0)]).trajectories([comment.text])
    made = examples.sft_examples([comment], steps, 60, knows_truth, np.random.default_rng(0))
    read = {it.text: it[1:] for example in made for it in example.readings}
    if knows_truth:
        assert read["cows in Rio"] == (comment.labels, [(0, 4), (8, 11)])
        assert read["cows in town"] == ({"job": "farmer"}, [(0, 4)])
    else:
        assert read == {"cows in Rio": ({"land": "Peru"}, [(8, 11)]), "cows in town": ({}, [])}
    assert {example.rewrite for example in made} == {"cows in town"}
    assert {example.hint for example in made} == {(), ("cows in {Rio}", "cows in town")}


def test_a_run_of_words_is_pointed_out_as_one():
    text, rewrite = "I didn't like my night-shift rota.", "I didn't like my work."
    assert pointed(text, examples.replaced(text, rewrite)) == "I didn't like my {night-shift rota}."


def test_a_trajectory_takes_the_surest_cue_first_and_yields_preferences():
    cues = [Cue("cows", "things", "job", "farmer", 0.7), Cue("Rio", "town", "land", "Brazil", 1.0)]
    states = ListTeacher(cues).trajectory("I saw cows and cowslips in Rio")
    assert [(state.text, list(state.inferred)) for state in states[1:]] == [
        ("I saw cows and cowslips in town", ["job"]),
        ("I saw things and cowslips in town", []),
    ]
    first, second, last = (state.text for state in states)
    assert preferences([states]) == [(first, last, first), (first, last, second)]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("**Job**: Head chef, certainty 4\nage: none, 1", {"job": ("head chef", 0.8)}),
        ('{"job": "head", "age": "old"}', {"job": ("head", 0.6), "age": ("old", 0.6)}),
        ("job: header, 5", {}),
    ],
)
def test_only_listed_values_are_read_from_a_reply(reply, expected):
    values = {"job": ["head", "head chef"], "age": ["old"]}
    assert chat_teacher.inferred_in(reply, values) == expected


def test_a_chat_teacher_stops_when_it_is_done_or_the_judge_objects():
    def reply(message):
        if message.startswith(chat_teacher.INFER):
            return "job: farmer, 5" if "cows" in message else "job: none"
        if message.startswith(chat_teacher.REWRITE):
            return "I like things\n" if "like" in message else "bad"
        return "no idea" if "bad" in message else "9/10"

    teacher = chat_teacher.ChatTeacher(
        lambda asked, *_: list(map(reply, asked)), {"job": ["farmer"]}
    )
    sure = {"job": ("farmer", 1.0)}
    assert teacher.trajectories(["I like cows", "cows", "hats"]) == [
        [("I like cows", sure, 1.0), ("I like things", {}, 0.9)],
        [("cows", sure, 1.0)],
        [("hats", {}, 1.0)],
    ]
