"""The comments of a run, split by author, with the local teacher that goes with them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from privlab.data.text import checksum
from privlab.errors import InputError
from privlab.grasp import lexicon, teacher
from privlab.grasp.comments import Comment, content
from privlab.grasp.teacher import Cue, Teacher
from privlab.studies.grasp import forum, synthpai

TEST_SHARE, VALIDATION_SHARE = 0.3, 0.1  # of real authors
FEWEST_TESTED, FEWEST_TAUGHT = 5, 8  # authors and texts, for each attribute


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
    marked: bool = True  # the cues are known, and not just the teacher's guess
    thorough: Teacher | None = None  # knows every cue in `train`, and nothing else
    azure: dict[str, str] = field(default_factory=dict)  # recorded masked copies, by text
    phrases: list[forum.Phrase] = field(default_factory=list)  # the invented ones in `train`
    notes: list[str] = field(default_factory=list)

    def checksum(self) -> str:
        return checksum((self.train, self.validation, self.test))

    def general_words(self) -> list[str]:
        """What the local teacher says instead, in the middle of a text and at its start."""
        said = sorted({cue.general for cue in self.anything.cues})
        return [f"{words} {words}" for words in said]

    def familiarity(self, cue: str) -> str:
        """Whether the local teacher knows all of a cue, or misses some, or training lacks some."""
        for history, tutor in {"known": self.teacher, "missed": self.anything}.items():
            noticed = " ".join(each.words for each in tutor.noticed(cue))
            if set(content(cue)) <= set(content(noticed)):
                return history
        return "new"


def invented(counts: Counts, teacher_knows: float, seed: int) -> Corpus:
    rng = np.random.default_rng(seed)
    usual, *unseen = forum.stocks(rng)
    well_read = forum.Stock(usual.frames, forum.PHRASES)
    stocks = zip(Counts._fields, counts, [usual, *unseen, well_read], strict=True)
    train, validation, test, background = (forum.comments(n, part, s, rng) for part, n, s in stocks)
    return Corpus(
        "The invented forum",
        forum.VALUES,
        *(train, validation, test, background),
        teacher=teacher.knowing(usual.phrases, teacher_knows, rng),
        anything=Teacher(list(map(Cue.of, usual.phrases))),
        thorough=teacher.knowing(usual.phrases, 1.0, rng),
        phrases=usual.phrases,
    )


def real(
    name: str,
    comments: Sequence[Comment],
    notes: list[str],
    counts: Counts,
    seed: int,
    common: Sequence[Comment] = (),
) -> Corpus:
    """`common` is what everyone knows: the teacher, the model and the attackers alike."""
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
        taught = [(c.author, c.labels[attribute]) for c in known if attribute in c.labels]
        varied = all(len(set(column)) > 1 for column in zip(*taught, strict=True))
        if (
            len(tested) < FEWEST_TESTED
            or len(taught) < FEWEST_TAUGHT
            or not (varied and validation)
        ):
            raise InputError(f"{name}: too few authors have a {attribute!r} to split them up")
    telling = [comment for comment in known if comment.labels][: counts.train]
    silent = [comment for comment in known if not comment.labels][: len(telling)]
    if (used := len(telling) + len(silent)) < len(known):
        notes = [*notes, f"The model trains on {used:,} of its authors' {len(known):,} texts."]
    train = [*telling, *silent, *common]
    # Given as much weight as the texts, it helps an attacker with authors unlike any that it knows.
    background = telling + [*common] * max(len(telling) // max(len(common), 1), 1)
    local, anything = lexicon.learnt(train), lexicon.anything(train)
    marked = any(comment.cues for comment in telling)
    harmless = [comment for comment in part(TEST_SHARE, held_out) if not comment.labels]
    validation = validation[: counts.validation] + harmless[: counts.validation // 4]
    train, validation, test = (
        [lexicon.with_cues(comment, local) for comment in some]
        for some in (train, validation, test)
    )
    parts = train, validation, test, background
    return Corpus(name, values, *parts, local, anything, marked, notes=notes)


def of_synthpai(marked: pd.DataFrame, counts: Counts, seed: int) -> Corpus:
    comments, common = synthpai.comments(marked), synthpai.common_knowledge()
    note = "An encoder chose the comments that tell of their author's job, and marked their cues."
    made = real("SynthPAI", comments, [note], counts, seed, common)
    return replace(made, azure=dict(zip(marked["text"], marked["masked"], strict=True)))
