"""The comments of a run, split by author, with the local teacher that goes with them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from privlab.data.text import checksum, words
from privlab.errors import InputError, option
from privlab.grasp import examples
from privlab.grasp.comments import Comment, content
from privlab.grasp.inputs import MAX_VALUES
from privlab.grasp.roles import NONE
from privlab.grasp.teacher import Teacher, generalizer_for, learn_lexicon
from privlab.studies.grasp import forum, synthpai
from privlab.tables import Reading, Table, levels, listed, read_table

TEST_SHARE, VALIDATION_SHARE = 0.3, 0.1  # of real authors
MIN_TESTED, MIN_TAUGHT = 5, 8  # authors and texts, for each attribute
MIN_TEXTS = 100  # of a user's table
LONGEST_WORD = 15  # bytes, on average: or a text with few spaces could overrun the model
BLANK = (NONE, "unknown")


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
    generalizer: Teacher  # notices whatever could be made general, cue or not
    marked: bool = True  # the cues are known, and not just the teacher's guess
    thorough: Teacher | None = None  # knows every cue in `train`, and nothing else
    azure: dict[str, str] = field(default_factory=dict)  # recorded masked copies, by text
    phrases: list[forum.Phrase] = field(default_factory=list)  # the invented ones in `train`
    notes: list[str] = field(default_factory=list)

    def checksum(self) -> str:
        return checksum((self.train, self.validation, self.test))

    def familiarity(self, cue: str) -> str:
        """Whether the local teacher knows all of a cue, or misses some, or training lacks some."""
        for history, teacher in {"known": self.teacher, "missed": self.generalizer}.items():
            noticed = " ".join(each.words for each in teacher.noticed(cue))
            if set(content(cue)) <= set(content(noticed)):
                return history
        return "new"


def invented(counts: Counts, teacher_knows: float, seed: int) -> Corpus:
    rng = np.random.default_rng(seed)
    usual, *unseen = forum.stocks(rng)
    well_read = forum.Stock(usual.frames, forum.PHRASES)
    stocks = zip(Counts._fields, counts, [usual, *unseen, well_read], strict=True)
    train, validation, test, background = (forum.comments(n, part, s, rng) for part, n, s in stocks)
    teacher = forum.teacher(usual.phrases, teacher_knows, rng)
    generalizer, thorough = forum.teacher_of(usual.phrases), forum.teacher(usual.phrases, 1.0, rng)
    parts = train, validation, test, background, teacher, generalizer
    return Corpus(forum.NAME, forum.VALUES, *parts, thorough=thorough, phrases=usual.phrases)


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
    shuffled = examples.shuffled(comments, rng)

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
        enough = len(tested) >= MIN_TESTED and len(taught) >= MIN_TAUGHT
        if not (enough and varied and validation):
            raise InputError(f"{name}: too few authors have a {attribute!r} to split them up")
    telling = [comment for comment in known if comment.labels][: counts.train]
    silent = [comment for comment in known if not comment.labels][: len(telling)]
    if (used := len(telling) + len(silent)) < len(known):
        notes = [*notes, f"The model trains on {used:,} of its authors' {len(known):,} texts."]
    train = [*telling, *silent, *common]
    # Given as much weight as the texts, it helps an attacker with authors unlike any that it knows.
    background = telling + [*common] * max(len(telling) // max(len(common), 1), 1)
    local, generalizer = learn_lexicon(train), generalizer_for(train)
    marked = any(comment.cues for comment in telling)
    harmless = [comment for comment in part(TEST_SHARE, held_out) if not comment.labels]
    validation = validation[: counts.validation] + harmless[: counts.validation // 4]
    train, validation, test = ([*map(local.marked, some)] for some in (train, validation, test))
    parts = train, validation, test, background
    return Corpus(name, values, *parts, local, generalizer, marked, notes=notes)


def of_synthpai(marked: pd.DataFrame, counts: Counts, seed: int) -> Corpus:
    comments, common = synthpai.comments(marked), synthpai.common_knowledge()
    note = "An encoder chose the comments that tell of their author's job, and marked their cues."
    made = real("SynthPAI", comments, [note], counts, seed, common)
    return replace(made, azure=dict(zip(marked["text"], marked["masked"], strict=True)))


def _values(table: Table, cells: pd.Series, notes: list[str]) -> pd.Series:
    """In lower case, so that "Nurse" and "nurse" are one value. Blank where there is none."""
    if cells.name in table.nested:
        remedy = f"list the attributes with {option('attributes')}"
        raise table.fault(f"it holds lists or objects; {remedy}", role=str(cells.name))
    usual = levels.merged(Counter(cells.tolist()), levels.DOUBTFUL)
    values = cells.map(usual).fillna("").astype("str").str.casefold()
    values = values.where(~values.isin(BLANK), "")
    if not 2 <= (count := values[values != ""].nunique()) <= MAX_VALUES:
        raise table.fault(
            f"column {cells.name!r} has {count} different values, and an attribute needs "
            f"2 to {MAX_VALUES}; group them, or list the attributes with {option('attributes')}"
        )
    marks = ", ".join(map(repr, sorted(set(cells[values == ""]) - {""})))
    blanks = f" ({marks} is none)" if marks else ""
    notes.append(f"{cells.name}: an attribute of {count} values{blanks}.")
    return values


def states(text: str, value: str) -> bool:
    """Whether the text has one of the value's own words, or a longer form of one."""
    return any(word.startswith(tuple(words(value))) for word in words(text))


def read_own(
    path: Path, attributes: str, max_words: int, how: Reading | str = ""
) -> tuple[list[Comment], list[str]]:
    """The comments in a user's table, and what they should know about how it was read."""
    table = read_table(path, ["text"], ["author"], how, spoken=["text"])
    cells = table.cells.map(lambda cell: " ".join(cell.split()))
    text, author = str(table.texts("text").name), table.roles.get("author")
    named = [table.column(name) for name in listed(attributes)]
    if not (named := [name for name in named or cells if name not in (text, author)]):
        raise table.fault(f"besides {text!r}, there must be a column for each attribute")

    length, max_bytes = cells[text].str.split().str.len(), LONGEST_WORD * max_words
    long = (length > max_words) | (cells[text].str.encode("utf-8").str.len() > max_bytes)
    reasons = {
        "have no text": length == 0,
        f"have over {max_words} words or {max_bytes} bytes (see {option('max_words')})": long,
        "repeat an earlier text": cells[text].duplicated() & (length > 0) & ~long,
    }
    usable, notes = table.usable(reasons)
    table.require_enough(len(cells := cells[usable]), MIN_TEXTS, "usable texts", "text", notes)
    notes = [*table.notes, *table.unused(*named), *notes]
    if not author:
        notes.append("There is no column 'author', so each row counts as an author of its own.")
    elif (blank := cells[author] == "").any():
        raise table.fault("the cell is empty", blank.idxmax(), "author")

    by_name = sorted((name.casefold(), name) for name in set(named))
    values = pd.DataFrame({plain: _values(table, cells[name], notes) for plain, name in by_name})
    authors = cells[author].str.casefold() if author else cells[text]
    comments = []
    for said, by, row in zip(cells[text], authors, values.to_dict("records"), strict=True):
        labels = {str(attribute): value for attribute, value in row.items() if value}
        hard = bool(labels) and not any(states(said, value) for value in labels.values())
        comments.append(Comment(said, by, labels, hard=hard))
    return comments, notes
