import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from privlab.errors import InputError
from privlab.grasp.comments import content
from privlab.lm import encoders
from privlab.studies.grasp import datasets, synthpai
from privlab.studies.grasp.datasets import Counts

TRADES = {"Night Nurse": "ward", "part-time chef": "oven", "farmer": "barn"}


@pytest.fixture
def files(tmp_path):
    """In the benchmark's layout. Each author has three telling comments of twenty."""
    people, profiles = [], {}
    for number in range(60):
        job, name = list(TRADES)[number % 3], f"user{number}"
        texts = [f" busy {TRADES[job]}  x{number}y{n}" for n in range(2)]
        texts += [f"as a {job.split()[-1].lower()}s go x{number}"]
        texts += [f"nice day x{number}y{n}" for n in range(17)] + ["long " * 31]
        people.append({"username": name, "comments": [{"text": text} for text in texts]})
        profiles[f"pers{number}"] = {"username": name, "occupation": job, "age": 29 + number % 2}
        profiles[f"pers{number}"]["city_country"] = "Lima, Peru"
    lines = "\n".join(map(json.dumps, people))
    contents = lines, lines.replace("ward", "****"), json.dumps(profiles)
    for number, text in enumerate(contents):
        (tmp_path / str(number)).write_text(text)
    return [tmp_path / str(number) for number in range(3)]


@pytest.fixture
def by_keywords(monkeypatch):
    def embed(_, texts):
        trades = ("ward", "nurse"), ("oven", "chef")
        return {t: np.array([float(a in t or b in t) for a, b in trades]) for t in texts}

    monkeypatch.setattr(encoders, "embed", embed)


@pytest.mark.parametrize(
    ("job", "group"),
    [
        ("software engineer", "technology"),
        ("retired engineer", "engineering"),
        ("history professor", "education"),
        ("architect", "engineering"),  # which has the letters "it"
        ("farmer", ""),
    ],
)
def test_a_job_is_in_the_first_group_that_lists_a_whole_word_of_it(job, group):
    assert synthpai.group_of(job) == group


def test_comments_near_their_authors_job_are_labelled_and_their_cues_marked(files, by_keywords):
    table = synthpai.read(files, 30)
    assert len(table) == 40 * 20, "neither farmers nor long comments"
    marked = synthpai.marked(table, None)
    telling = [comment for comment in synthpai.comments(marked) if comment.labels]
    assert {(c.labels["job"], c.cues["job"], c.hard) for c in telling} == {
        ("health", "ward", True),
        ("health", "nurses", False),
        ("service", "oven", True),
        ("service", "chefs", False),
    }
    data = datasets.of_synthpai(marked, Counts(100, 10, 100, 0), 0)
    assert data.azure["busy ward x0y0"] == "busy **** x0y0"
    assert not {c.author for c in data.test} & {c.author for c in data.train + data.background}
    tested = data.profiles.query("tested")
    assert set(tested["author"]) == {c.author for c in data.test + data.harmless}
    assert not set(tested["author"]) & {c.author for c in data.train + data.validation}
    assert set(tested["age"] + " " + tested["place"]) == {
        "young Latin America",
        "middle-aged Latin America",
    }


def test_comments_that_neither_tell_nor_are_silent_are_neither(files, monkeypatch):
    table = synthpai.read(files, 30)

    def in_order(_, texts, jobs):
        distinct = list(dict.fromkeys(texts))
        return pd.DataFrame(dict.fromkeys(jobs, range(len(distinct))), distinct)

    monkeypatch.setattr(synthpai, "closeness", in_order)
    marked = synthpai.marked(table, None)
    assert list(marked.index[marked["cues"] != ""]) == list(range(680, 800))
    assert list(marked.index[marked["harmless"]]) == list(range(480))


def test_too_low_a_limit_on_words_is_refused(files):
    with pytest.raises(InputError, match="raise max_words"):
        synthpai.read(files, 2)


@pytest.mark.skipif(
    not Path(os.environ.get("PRIVLAB_DATA", "absent"), "synthpai").is_dir(),
    reason="PRIVLAB_DATA has no copy of SynthPAI",
)
def test_the_published_masks_line_up_with_their_comments():
    table = synthpai.read(synthpai.files(), 30)
    assert len(table) > 6000
    for text, masked in zip(table["text"], table["masked"], strict=True):
        assert all(word in text.casefold() for word in content(masked))
