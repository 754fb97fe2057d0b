import contextlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from privlab.errors import InputError
from privlab.grasp.comments import Comment
from privlab.grasp.teacher import most_private
from privlab.studies.grasp import datasets, fluency, forum, settings, unseen
from privlab.studies.grasp.datasets import Counts

EXAMPLE = Path(__file__).parents[3] / "data" / "example_comments.csv"
COUNTS = Counts(train=600, validation=20, test=300, background=50)


@pytest.mark.parametrize("seed", range(3))
def test_the_forum_holds_out_authors_sentences_and_cues(seed):
    stocks = forum.stocks(np.random.default_rng(seed))
    for part, whole in zip(zip(*stocks, strict=True), forum.WHOLE[:3], strict=False):
        assert sorted(sentence for its in part for sentence in its) == sorted(set(whole))
    data = datasets.invented(COUNTS, 0.5, seed)
    assert not {c.author for c in data.train} & {c.author for c in data.test + data.harmless}
    trained, tested = (
        {cue.words for c in part for cue in data.script[c.text]} for part in (data.train, data.test)
    )
    assert len(tested & set(stocks[0].unseen)) > 2 * len(trained & set(stocks[0].unseen))


@pytest.mark.parametrize("seed", range(3))
def test_the_thorough_teacher_removes_every_cue_and_a_blind_one_only_statements(seed):
    data = datasets.invented(COUNTS, 0.0, seed)
    texts = [comment.text for comment in data.test]
    thorough, blind = (
        forum.ScriptedTeacher(data.script, knows).trajectories(texts)
        for knows in (forum.EVERY_VALUE, data.knows)
    )
    for comment, whole, some in zip(data.test, thorough, blind, strict=True):
        assert not set("[]{}>") & set(comment.text + whole[-1].text)
        assert not whole[-1].inferred
        assert {a: value for a, (value, _) in whole[0].inferred.items()} == comment.labels
        assert (len(some) == 1) == comment.hard
    assert np.mean(list(map(fluency.gains_placeholder, texts, most_private(thorough)))) < 0.03


def test_the_unseen_posts_are_not_the_forums():
    written = json.dumps(forum.WORDS, ensure_ascii=False).casefold()
    assert not [post for post in unseen.POSTS if post["text"].casefold()[:-1] in written]
    assert unseen.is_hidden("ICU, charting, night shift", "a long shift at work")
    assert not unseen.is_hidden("ICU, charting", "a long shift in the icu")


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
