"""A local teacher for real comments: it learns which words go with which value."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from privlab.grasp.comments import Comment, content
from privlab.grasp.teacher import Cue, Teacher

STEM = 6  # letters
DOUBT = 1.5  # uses that are added to each word's count, so that a rare word is less sure
LEAST_LIFT = 0.2  # of the way from a value's share among all comments to certainty
GENERAL = {"ing": "doing", "ed": "did", "ly": "rather", "s": "things", "": "something"}


def _general(word: str) -> str:
    return next(general for ending, general in GENERAL.items() if word.endswith(ending))


def _spellings(comments: Sequence[Comment]) -> list[str]:
    found = {word for comment in comments for word in re.findall(r"\w+", comment.text)}
    return sorted(word for word in found if len(word) > 2 and content(word))


def learnt(comments: Sequence[Comment]) -> Teacher:
    stems = [{word[:STEM] for word in content(comment.text)} for comment in comments]
    uses = pd.DataFrame(
        [
            (stem, attribute, value)
            for comment, its in zip(comments, stems, strict=True)
            for attribute, value in comment.labels.items()
            for stem in its
        ],
        columns=["stem", "attribute", "value"],
    )
    every = pd.Series([stem for its in stems for stem in its]).value_counts()
    counted = uses.value_counts().reset_index().sort_values(["stem", "attribute", "value"])
    usual = uses.groupby("attribute")["value"].value_counts(normalize=True).rename("usual")
    counted = counted.join(usual, on=["attribute", "value"])
    counted["confidence"] = counted["count"] / (counted["stem"].map(every) + DOUBT)
    lift = (counted["confidence"] - counted["usual"]) / (1 - counted["usual"])
    telling = counted[lift >= LEAST_LIFT].sort_values("confidence", kind="stable")
    best = {row["stem"]: row for row in telling.to_dict("records")}
    return Teacher(
        [
            Cue(word, _general(word), row["attribute"], row["value"], row["confidence"])
            for word in _spellings(comments)
            if (row := best.get(word.casefold()[:STEM]))
        ]
    )


def with_cues(comment: Comment, teacher: Teacher) -> Comment:
    """Where a text's cues are not known, the teacher's surest word for each label stands in."""
    noticed = teacher.noticed(comment.text)[::-1]
    cues = {c.attribute: c.words for c in noticed if comment.labels.get(c.attribute) == c.value}
    return replace(comment, cues=cues | comment.cues)


def anything(comments: Sequence[Comment]) -> Teacher:
    """One that takes every content word for a cue."""
    return Teacher([Cue(word, _general(word), "", "", 0.0) for word in _spellings(comments)])
