"""The comments of a run, split by author."""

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
from privlab.grasp.comments import Comment
from privlab.grasp.inputs import MAX_VALUES
from privlab.grasp.roles import NONE
from privlab.grasp.teacher import Cue, most_private
from privlab.studies.grasp import forum, synthpai
from privlab.tables import Reading, Table, levels, listed, read_table

TEST_SHARE, VALIDATION_SHARE = 0.3, 0.1  # of real authors
MIN_TESTED, MIN_TAUGHT = 5, 8  # authors and texts, for each attribute
MIN_TEXTS = 100  # of a user's table
LONGEST_WORD = 15  # bytes, on average: or a text with few spaces could overrun the model
BLANK = (NONE, "unknown")


class Counts(NamedTuple):
    """Of comments, at most. Of real ones, so many that tell, and some harmless ones besides."""

    train: int
    validation: int
    test: int
    background: int
    studied: int = 1200  # of the generated ones, by each probe


@dataclass(frozen=True)
class Corpus:
    name: str
    values: dict[str, list[str]]  # by attribute
    train: list[Comment]  # for the teacher to rewrite, and the model to learn from
    studied: list[Comment]  # what the probes learn from: those whose labels are known
    validation: list[Comment]  # with cues and without; they set the probes' thresholds
    test: list[Comment]  # each gives something away
    harmless: list[Comment]  # by the test authors
    background: list[Comment]  # what the attackers learn from
    script: dict[str, list[Cue]] = field(default_factory=dict)  # the cues of each generated text
    knows: Sequence[str] = ()  # the values whose hints the scripted teacher notices
    marked: bool = True  # the cues are known, and not just the teacher's guess
    azure: dict[str, str] = field(default_factory=dict)  # recorded masked copies, by text
    profiles: pd.DataFrame = field(default_factory=pd.DataFrame)  # comments, with `tested` or not
    notes: list[str] = field(default_factory=list)

    def checksum(self) -> str:
        return checksum((self.train, self.validation, self.test))

    def with_posts(self, posts: Sequence[forum.Post], studied: int = 0) -> "Corpus":
        """With generated posts to train on. The probes study so many of them, as cleaned too."""
        comments = [post.comment for post in posts]
        script = self.script | {post.comment.text: post.cues for post in posts}
        teacher, some = forum.ScriptedTeacher(script, forum.EVERY_VALUE), comments[:studied]
        clean = examples.cleaned(some, most_private(teacher.trajectories([c.text for c in some])))
        more = self.studied + some + clean[::3]
        return replace(self, train=self.train + comments, studied=more, script=script)


def invented(counts: Counts, teacher_knows: float, seed: int) -> Corpus:
    rng = np.random.default_rng(seed)
    parts = zip(Counts._fields, counts, [*forum.stocks(rng), forum.WHOLE], strict=False)
    train, *others = (forum.posts(count, name, stock, rng) for name, count, stock in parts)
    validation, test, background = ([post.comment for post in part] for part in others)
    script = {post.comment.text: post.cues for part in others for post in part}
    split = [c for c in test if c.labels], [c for c in test if not c.labels]
    knows = forum.some_values(teacher_knows, rng)
    made = Corpus(forum.NAME, forum.VALUES, [], [], validation, *split, background, script, knows)
    return made.with_posts(train, counts.studied)


def _lots(authors: Sequence[str], rng: np.random.Generator) -> dict[str, float]:
    distinct = sorted(set(authors))
    return dict(zip(distinct, rng.permutation(len(distinct)) / len(distinct), strict=True))


def real(
    name: str, comments: Sequence[Comment], notes: list[str], counts: Counts, seed: int
) -> Corpus:
    """A comment without a label is taken to be harmless."""
    rng = np.random.default_rng(seed)
    lots, shuffled = _lots([c.author for c in comments], rng), examples.shuffled(comments, rng)

    def part(low: float, high: float, telling: bool) -> list[Comment]:
        return [c for c in shuffled if low <= lots[c.author] < high and bool(c.labels) == telling]

    held_out = TEST_SHARE + VALIDATION_SHARE
    test, validation = part(0, TEST_SHARE, True)[: counts.test], part(TEST_SHARE, held_out, True)
    known, silent, values = part(held_out, 1, True), part(held_out, 1, False), {}
    for attribute in dict.fromkeys(a for comment in comments for a in comment.labels):
        values[attribute] = sorted({c.labels[attribute] for c in comments if attribute in c.labels})
        tested = {comment.author for comment in test if attribute in comment.labels}
        taught = [(c.author, c.labels[attribute]) for c in known if attribute in c.labels]
        varied = all(len(set(column)) > 1 for column in zip(*taught, strict=True))
        enough = len(tested) >= MIN_TESTED and len(taught) >= MIN_TAUGHT
        if not (enough and varied and validation):
            raise InputError(f"{name}: too few authors have a {attribute!r} to split them up")
    telling = known[: counts.train]
    train = telling + silent[: 3 * len(telling)]
    if len(train) < (every := len(known + silent)):
        notes = [*notes, f"The model learns the labels of {len(train):,} of {every:,} texts."]
    validation = (
        validation[: counts.validation] + part(TEST_SHARE, held_out, False)[: counts.validation]
    )
    parts = train, train, validation, test, part(0, TEST_SHARE, False)[: counts.test], telling
    return Corpus(name, values, *parts, marked=any(c.cues for c in telling), notes=notes)


def of_synthpai(table: pd.DataFrame, counts: Counts, seed: int) -> Corpus:
    """Generated posts are added, since few of its comments state a job, an age or a place."""
    is_known = (table["cues"] != "") | table["harmless"]
    note = "An encoder chose the comments that tell of their author's job, and marked their cues."
    made = real("SynthPAI", synthpai.comments(table[is_known]), [note], counts, seed)
    lots = table["author"].map(
        _lots([*table["author"][is_known]], rng := np.random.default_rng(seed))
    )
    # The teacher needs no label, so it also rewrites the comments that may or may not tell.
    unsure = synthpai.comments(table[~is_known & (lots >= TEST_SHARE + VALIDATION_SHARE)])
    common = synthpai.common_knowledge()
    made = replace(
        made,
        values=forum.VALUES,
        train=made.train + unsure[: counts.train],
        # Given as much weight as the texts, it helps an attacker with authors unlike any it knows.
        background=made.background + common * max(len(made.background) // len(common), 1),
        azure=dict(zip(table["text"], table["masked"], strict=True)),
        profiles=table.assign(job=table["group"], tested=lots < TEST_SHARE),
    )
    return made.with_posts(forum.posts(counts.train, "generated", forum.WHOLE, rng), counts.studied)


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
