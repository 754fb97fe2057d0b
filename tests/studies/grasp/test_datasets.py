import contextlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from privlab.errors import InputError
from privlab.grasp.comments import Comment
from privlab.studies.grasp import datasets, forum, settings
from privlab.studies.grasp.datasets import Counts

EXAMPLE = Path(__file__).parents[3] / "data" / "example_comments.csv"
COUNTS = Counts(train=600, validation=20, test=300, background=50)


@pytest.mark.parametrize("seed", range(3))
def test_the_forum_holds_out_authors_frames_and_cues(seed):
    frames = [
        frame for stock in forum.stocks(np.random.default_rng(seed)) for frame in stock.frames
    ]
    assert sorted(frames) == sorted(set(forum.WORDS["frames"]))
    data = datasets.invented(COUNTS, 0.5, seed)
    assert not {c.author for c in data.train} & {c.author for c in data.test}
    history = {cue: data.familiarity(cue) for c in data.test for cue in c.cues.values()}
    assert set(history.values()) == {"known", "missed", "new"}
    trained_on = {cue for comment in data.train for cue in comment.cues.values()}
    assert not trained_on & {cue for cue in history if history[cue] == "new"}
    direct = {phrase.words for phrase in forum.PHRASES if phrase.directness == "direct"}
    for comment in data.test:
        assert all(cue in comment.text for cue in comment.cues.values())
        assert comment.hard == (bool(comment.cues) and direct.isdisjoint(comment.cues.values()))


def test_varied_sentences_are_labelled_by_exactly_the_cues_put_into_them():
    made = forum.with_phrases(["x y z w"] * 200, forum.PHRASES, np.random.default_rng(0))
    assert {len(comment.labels) for comment in made} == {0, 1, 2, 3}
    meanings = {(p.attribute, p.words): p.value for p in forum.PHRASES}
    for comment in made:
        assert all(cue in comment.text for cue in comment.cues.values())
        assert comment.labels == {a: meanings[a, cue] for a, cue in comment.cues.items()}


def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path):
    table = pd.read_csv(EXAMPLE).rename(columns=str.upper)
    table.loc[::2, "JOB"] = table["JOB"].str.title()
    saved = "My comments\n\n" + table.fillna("N/A").to_csv(sep=";", index=False)
    (tmp_path / "own.csv").write_text(saved, encoding="utf-8-sig")
    assert (
        datasets.read_own(tmp_path / "own.csv", "", 30)[0] == datasets.read_own(EXAMPLE, "", 30)[0]
    )


def test_a_users_comments_are_split_by_author_and_omissions_are_counted():
    comments, notes = datasets.read_own(EXAMPLE, "Job", 18)
    long = (pd.read_csv(EXAMPLE)["text"].str.split().str.len() > 18).sum()
    assert any(note.startswith(f"{long} rows have over 18 words") for note in notes)
    data = datasets.real("own", comments, notes, COUNTS, 0)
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
            known = datasets.real("own", comments, [], COUNTS, seed).background
            assert len(known) >= settings.LAPTOP.grpo.batch_size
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
        datasets.real("own", *datasets.read_own(tmp_path / "own.csv", "", 30), COUNTS, 0)
