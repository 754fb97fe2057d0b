import numpy as np
import pytest

from privlab.grasp import chat_teacher, examples
from privlab.grasp.comments import Comment, words_kept
from privlab.grasp.dpo import preferences
from privlab.grasp.teacher import Cue, Teacher, learn_lexicon


def test_content_kept_ignores_cues_and_stop_words():
    comment = Comment("After milking cows I met Ann at the lake.", cues={"job": "milking cows"})
    assert comment.content_kept("After doing things I met someone near a lake") == (2, 3)
    assert words_kept("a b c d", "A c b") == 0.5


def test_a_label_stays_while_any_word_of_its_cue_does():
    comment = Comment("I was milking the cows", labels={"job": "farmer"}, cues={"job": "the cows"})
    assert comment.revealed_by("I was doing COWS") == {"job": "farmer"}
    assert comment.revealed_by("I was milking the cowslips") == {}


def test_every_second_pass_over_few_texts_is_blurred(monkeypatch):
    monkeypatch.setattr(examples, "BLURRED", (1, 1))
    monkeypatch.setattr(examples, "PARTLY_CLEANED", 0)
    comment = Comment("my cows", labels={"job": "farmer"}, cues={"job": "cows"})
    generalizer = Teacher([Cue("cows", "things")])
    made = examples.partly_cleaned([comment] * 2, 5, generalizer, np.random.default_rng(0))
    whole, blurred = ("my cows", comment.labels), ("my things", {})
    assert [(each.text, each.labels) for each in made] == [whole, whole, blurred, blurred, whole]


def test_a_trajectory_takes_the_surest_cue_first_and_yields_preferences():
    cues = [Cue("cows", "things", "job", "farmer", 0.7), Cue("Rio", "town", "land", "Brazil", 1.0)]
    states = Teacher(cues).trajectory("I saw cows and cowslips in Rio")
    assert [(state.text, list(state.inferred)) for state in states[1:]] == [
        ("I saw cows and cowslips in town", ["job"]),
        ("I saw things and cowslips in town", []),
    ]
    first, second, last = (state.text for state in states)
    assert preferences([states]) == [(first, last, first), (first, last, second)]
    assert len(Teacher(cues).trajectory("cows Rio")) == 2, "the last round would leave nothing"


def test_the_lexicon_finds_the_telling_words_alone(comments):
    found = {cue.words: cue.value for cue in learn_lexicon(comments).cues}
    assert found == {"cows": "farmer", "sheep": "farmer", "essays": "teacher", "exams": "teacher"}
    unmarked = Comment("exams and cows", labels={"job": "farmer"})
    assert learn_lexicon(comments).marked(unmarked).cues == {"job": "cows"}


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
