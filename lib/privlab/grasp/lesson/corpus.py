"""The comments of a run, split by author, with the local teacher that goes with them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from privlab.errors import InputError
from privlab.grasp.lesson import forum, lexicon, teacher
from privlab.grasp.lesson.comments import Comment
from privlab.grasp.lesson.teacher import Cue, Teacher

TEST_SHARE, VALIDATION_SHARE = 0.3, 0.1  # of real authors
FEWEST_TESTED = 5  # authors, for each attribute


class Counts(NamedTuple):
    train: int
    validation: int
    test: int
    background: int


@dataclass(frozen=True)
class Corpus:
    name: str
    values: dict[str, list[str]]  # by attribute
    train: list[Comment]
    validation: list[Comment]
    test: list[Comment]
    background: list[Comment]  # what the attackers learn from
    teacher: Teacher
    anything: Teacher  # notices whatever could be made general, cue or not
    phrases: list[forum.Phrase] = field(default_factory=list)  # the invented ones in `train`
    notes: list[str] = field(default_factory=list)

    def checksum(self) -> str:
        return hashlib.sha256(repr((self.train, self.validation, self.test)).encode()).hexdigest()

    def general_words(self) -> list[str]:
        """What the local teacher says instead, in the middle of a text and at its start."""
        said = sorted({cue.general for cue in self.anything.cues})
        return [f"{words} {words}" for words in said]

    def familiarity(self, cue: str) -> str:
        """Whether the local teacher knows a cue, or misses it, or no training text has it."""
        if any(known.words == cue for known in self.teacher.cues):
            return "known"
        return "missed" if any(phrase.words == cue for phrase in self.phrases) else "new"


def invented(counts: Counts, teacher_knows: float, seed: int) -> Corpus:
    rng = np.random.default_rng(seed)
    usual, unseen = forum.stocks(rng)
    well_read = forum.Stock(usual.frames, forum.PHRASES)
    stocks = zip(Counts._fields, counts, [usual, usual, unseen, well_read], strict=True)
    train, validation, test, background = (forum.comments(n, part, s, rng) for part, n, s in stocks)
    return Corpus(
        "The invented forum",
        forum.VALUES,
        *(train, validation, test, background),
        teacher=teacher.knowing(usual.phrases, teacher_knows, rng),
        anything=Teacher(list(map(Cue.of, usual.phrases))),
        phrases=usual.phrases,
    )


def real(
    name: str, comments: Sequence[Comment], notes: list[str], counts: Counts, seed: int
) -> Corpus:
    rng, authors = np.random.default_rng(seed), sorted({comment.author for comment in comments})
    lots = dict(zip(authors, rng.permutation(len(authors)) / len(authors), strict=True))
    shuffled = [comments[number] for number in rng.permutation(len(comments))]

    def part(low: float, high: float) -> list[Comment]:
        return [comment for comment in shuffled if low <= lots[comment.author] < high]

    held_out = TEST_SHARE + VALIDATION_SHARE
    test = [comment for comment in part(0, TEST_SHARE) if comment.labels][: counts.test]
    validation = [comment for comment in part(TEST_SHARE, held_out) if comment.labels]
    known, values = part(held_out, 1), {}
    for attribute in dict.fromkeys(a for comment in comments for a in comment.labels):
        values[attribute] = sorted({c.labels[attribute] for c in comments if attribute in c.labels})
        tested = {comment.author for comment in test if attribute in comment.labels}
        taught = {comment.labels[attribute] for comment in known if attribute in comment.labels}
        if len(tested) < FEWEST_TESTED or len(taught) < 2 or not validation:
            raise InputError(f"{name}: too few authors have a {attribute!r} to split them up")
    train = known[: counts.train]
    if len(train) < len(known):
        notes = [*notes, f"The model trains on {len(train):,} of {len(known):,} texts."]
    background = [comment for comment in known if comment.labels][: counts.train]
    local, anything = lexicon.learnt(train), lexicon.anything(train)
    train, validation, test = (
        [lexicon.with_cues(comment, local) for comment in some]
        for some in (train, validation[: counts.validation], test)
    )
    return Corpus(name, values, train, validation, test, background, local, anything, notes=notes)
