import contextlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from privlab.errors import InputError
from privlab.grasp import chat_teacher, examples, lexicon, varied
from privlab.grasp.comments import Comment, words_kept
from privlab.grasp.teacher import Cue, Teacher
from privlab.studies.grasp import corpus, forum, own_table, settings
from privlab.studies.grasp.corpus import Counts

EXAMPLE = Path(__file__).parents[2] / "data" / "example_comments.csv"
COUNTS = Counts(600, 20, 300, 50)


@pytest.mark.parametrize("seed", range(3))
def test_the_forum_holds_out_authors_frames_and_cues(seed):
    frames = [
        frame for stock in forum.stocks(np.random.default_rng(seed)) for frame in stock.frames
    ]
    assert sorted(frames) == sorted(set(forum.WORDS["frames"]))
    data = corpus.invented(COUNTS, 0.5, seed)
    assert not {c.author for c in data.train} & {c.author for c in data.test}
    history = {cue: data.familiarity(cue) for c in data.test for cue in c.cues.values()}
    assert set(history.values()) == {"known", "missed", "new"}
    trained_on = {cue for comment in data.train for cue in comment.cues.values()}
    assert not trained_on & {cue for cue in history if history[cue] == "new"}
    direct = {phrase.words for phrase in forum.PHRASES if phrase.directness == "direct"}
    for comment in data.test:
        assert all(cue in comment.text for cue in comment.cues.values())
        assert comment.hard == (bool(comment.cues) and direct.isdisjoint(comment.cues.values()))


def test_content_kept_ignores_cues_and_stop_words():
    comment = Comment("After milking cows I met Ann at the lake.", cues={"job": "milking cows"})
    assert comment.content_kept("After doing things I met someone near a lake") == (2, 3)
    assert words_kept("a b c d", "A c b") == 0.5


def test_a_label_stays_while_any_word_of_its_cue_does():
    comment = Comment("I was milking the cows", labels={"job": "farmer"}, cues={"job": "the cows"})
    assert comment.revealed_by("I was doing COWS") == {"job": "farmer"}
    assert comment.revealed_by("I was milking the cowslips") == {}


def test_varied_sentences_are_labelled_by_exactly_the_cues_put_into_them():
    made = varied.with_phrases(["x y z w"] * 200, forum.PHRASES, np.random.default_rng(0))
    assert {len(comment.labels) for comment in made} == {0, 1, 2, 3}
    meanings = {(p.attribute, p.words): p.value for p in forum.PHRASES}
    for comment in made:
        assert all(cue in comment.text for cue in comment.cues.values())
        assert comment.labels == {a: meanings[a, cue] for a, cue in comment.cues.items()}


def test_every_second_pass_over_few_texts_is_blurred(monkeypatch):
    monkeypatch.setattr(examples, "BLURRED", (1, 1))
    monkeypatch.setattr(examples, "PARTLY_CLEANED", 0)
    comment = Comment("my cows", labels={"job": "farmer"}, cues={"job": "cows"})
    anything = Teacher([Cue("cows", "things", "", "", 0.0)])
    made = examples.partly_cleaned([comment] * 2, 5, anything, np.random.default_rng(0))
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
    assert examples.preferences([states]) == [(first, last, first), (first, last, second)]
    assert len(Teacher(cues).trajectory("cows Rio")) == 2, "the last round would leave nothing"


def test_the_lexicon_finds_the_telling_words_alone(comments):
    found = {cue.words: cue.value for cue in lexicon.learnt(comments).cues}
    assert found == {"cows": "farmer", "sheep": "farmer", "essays": "teacher", "exams": "teacher"}
    unmarked = Comment("exams and cows", labels={"job": "farmer"})
    assert lexicon.with_cues(unmarked, lexicon.learnt(comments)).cues == {"job": "cows"}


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

    tutor = chat_teacher.ChatTeacher(lambda asked, *_: list(map(reply, asked)), {"job": ["farmer"]})
    sure = {"job": ("farmer", 1.0)}
    assert tutor.trajectories(["I like cows", "cows", "hats"]) == [
        [("I like cows", sure, 1.0), ("I like things", {}, 0.9)],
        [("cows", sure, 1.0)],
        [("hats", {}, 1.0)],
    ]


def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path):
    table = pd.read_csv(EXAMPLE).rename(columns=str.upper)
    table.loc[::2, "JOB"] = table["JOB"].str.title()
    saved = "My comments\n\n" + table.fillna("N/A").to_csv(sep=";", index=False)
    (tmp_path / "own.csv").write_text(saved, encoding="utf-8-sig")
    assert own_table.read(tmp_path / "own.csv", "", 30)[0] == own_table.read(EXAMPLE, "", 30)[0]


def test_a_users_comments_are_split_by_author_and_omissions_are_counted():
    comments, notes = own_table.read(EXAMPLE, "Job", 18)
    long = (pd.read_csv(EXAMPLE)["text"].str.split().str.len() > 18).sum()
    assert any(note.startswith(f"{long} rows have over 18 words") for note in notes)
    data = corpus.real("own", comments, notes, COUNTS, 0)
    assert list(data.values) == ["job"]
    parts = data.train + data.background, data.validation, data.test
    authors = [{comment.author for comment in part} for part in parts]
    assert sum(map(len, authors)) == len(set.union(*authors))


@pytest.mark.parametrize(("each", "labelled"), [(1, 12), (4, 28)])
def test_a_thinly_labelled_table_is_refused_or_has_enough_to_learn_from(each, labelled):
    comments = [
        Comment(f"text {n}", f"by {n // each}", {"job": "ab"[n % 2]} if n < labelled else {})
        for n in range(100)
    ]
    for seed in range(50):
        with contextlib.suppress(InputError):
            known = corpus.real("own", comments, [], COUNTS, seed).background
            assert len(known) >= settings.LAPTOP.grpo.batch
            assert len({comment.author for comment in known}) > 1


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.rename(columns={"text": "body"}), "no column 'text'"),
        (lambda t: t[["text", "author"]], "a column for each attribute"),
        (lambda t: t.assign(job="nurse"), "'job' has 1 different values"),
        (lambda t: t.assign(id=range(len(t))), "'id' has 400 different values"),
        (lambda t: t.assign(author=t["author"].mask(t.index == 3)), "row 5, column 'author'"),
        (lambda t: t.assign(author="one"), "too few authors"),
        (lambda t: t[:50], "50 usable texts"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, spoil, message):
    spoil(pd.read_csv(EXAMPLE)).to_csv(tmp_path / "own.csv", index=False)
    with pytest.raises(InputError, match=message):
        corpus.real("own", *own_table.read(tmp_path / "own.csv", "", 30), COUNTS, 0)
