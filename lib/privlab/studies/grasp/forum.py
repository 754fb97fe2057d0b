"""An invented forum, whose posts state or hint at their authors' job, age and place.

A post is made with its cues marked, as in "I was [grading essays>catching up on work>job]", and so
comes with the words that give each attribute away, and with what to say instead.
"""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

from numpy.random import Generator

from privlab import folders
from privlab.data.text import words
from privlab.grasp.comments import ENGLISH, Comment
from privlab.grasp.teacher import Cue, ListTeacher, Trajectory

NAME = "The invented forum"
WORDS = folders.word_lists("forum")
VALUES = {attribute: list(values) for attribute, values in WORDS["cues"].items()}
EVERY_VALUE = [value for values in VALUES.values() for value in values]
BODIES = {"frames": 0.6, "posts": 0.2, "ordinary": 0.2}  # the chance of each kind of sentence
CUE, STATEMENT, ASIDE, CASUAL, ODD = 0.6, 0.3, 0.25, 0.3, 0.7  # chances
SHARES = {"job": 0.5, "age": 0.22, "place": 0.28}  # of the cues; there are most jobs to learn
HELD_OUT = 8  # one in so many sentences goes to validation, one to test, and one cue to both
POSTS_PER_AUTHOR = 4
DIRECT, INDIRECT = 1.0, 0.7  # a teacher's confidence
TENSES = {"did": 0, "doing": 1}
THIS_YEAR = 2025
SIGN_OFFS = (" lol", " haha", " tbh", " 😅", " 😂", "...", "!", "", "")
MARKED = re.compile(r"\[([^>\]]*)>([^>\]]*)>(\w+)(!?)\]")  # "!" marks a statement
Truth = dict[str, str]


class Stock(NamedTuple):
    """What one part of the corpus may be made of."""

    frames: list[str]
    posts: list[str]
    ordinary: list[str]
    unseen: Collection[str] = ()  # cues that it must do without
    odd: float = 0.0  # the chance of any noun for a harmless one, or "rare" would mean "a cue"


class Post(NamedTuple):
    comment: Comment
    cues: list[Cue]


WHOLE = Stock(WORDS["frames"], list(chain(*WORDS["posts"].values())), WORDS["ordinary"])


def stocks(rng: Generator) -> tuple[Stock, Stock, Stock]:
    """For training, validation and test. Each has its own sentences; training lacks some cues."""

    def parts(listed: Sequence[str]) -> tuple[list[str], ...]:
        mixed, cut = [listed[i] for i in rng.permutation(len(listed))], len(listed) // HELD_OUT
        return mixed[2 * cut :], mixed[cut : 2 * cut], mixed[:cut]

    lists = [it for values in WORDS["cues"].values() for k in values.values() for it in k.values()]
    drawn = {cue for listed in lists for cue in listed if rng.random() < 1 / HELD_OUT}
    unseen = drawn - {listed[0] for listed in lists}  # no list may be left empty
    train, validation, test = zip(*map(parts, WHOLE[:3]), strict=True)
    return Stock(*train)._replace(unseen=unseen, odd=ODD), Stock(*validation), Stock(*test)


def _pick(options: Sequence[Any], rng: Generator) -> Any:
    return options[int(rng.integers(len(options)))]


def _attribute(among: Collection[str], rng: Generator) -> str:
    weights = [SHARES[attribute] for attribute in among]
    return str(rng.choice(list(among), p=[weight / sum(weights) for weight in weights]))


@cache
def _nouns() -> list[str]:
    """Common nouns, by TextBlob's lexicon, that are in none of the cues."""
    from textblob.en import lexicon, spelling  # slow to import

    taken = {*words(json.dumps([WORDS["cues"], WORDS["posts"]])), *ENGLISH["occupations"]}
    nouns = (word for word, tag in lexicon.items() if tag == "NN" and word.islower())
    return sorted(it for it in nouns if spelling.get(it, 0) > 1 and len(it) > 3 and it not in taken)


def _inflected(phrase: str, slot: str) -> str:
    verb, gap, rest = phrase.partition(" ")
    return WORDS["verbs"][verb][TENSES[slot]] + gap + rest if slot in TENSES else phrase


def _filled(slot: str, truth: Truth, stock: Stock, rng: Generator) -> str:
    """One gap of a frame: with a cue to the author's attributes, or with a harmless phrase."""
    kind = {"do": "activity", "where": "place"}.get(slot, "activity" if slot in TENSES else slot)
    options: dict[str, list[tuple[str, str]]] = {}
    for attribute, value in truth.items():
        for name, listed in WORDS["cues"][attribute][value].items():
            fills, general = WORDS["kinds"].get(name, ("", ""))
            if fills == kind and (usable := [it for it in listed if it not in stock.unseen]):
                options.setdefault(attribute, []).extend((it, general) for it in usable)
    at = "at " * (slot == "where")
    if not options or rng.random() > CUE:
        if kind in ("thing", "topic", "food") and rng.random() < stock.odd:
            return f"{_pick(['the', 'my'], rng)} {_pick(_nouns(), rng)}"
        return at + _inflected(_pick(WORDS["neutral"][kind], rng), slot)
    cue, general = _pick(options[attribute := _attribute(options, rng)], rng)
    within = _pick([at, "in "], rng) if at and attribute == "job" else at
    return f"[{within}{_inflected(cue, slot)}>{at}{_inflected(general, slot)}>{attribute}]"


def _body(truth: Truth, stock: Stock, rng: Generator) -> str:
    source = rng.choice(list(BODIES), p=list(BODIES.values()))
    attribute = _attribute(truth, rng)
    own = [post for post in WORDS["posts"][truth[attribute]] if post in stock.posts]
    if source == "posts" and own:
        return _pick(own, rng).replace("]", f">{attribute}]")
    if source == "ordinary":
        return _pick(stock.ordinary, rng)
    frame = _pick(stock.frames, rng)
    return re.sub(r"\{(\w+)\}", lambda slot: _filled(slot[1], truth, stock, rng), frame)


def _statement(truth: Truth, stock: Stock, rng: Generator) -> str:
    """One that says an attribute outright, with a gap `{rest}` unless it stands alone."""
    its = WORDS["cues"][attribute := _attribute(truth, rng)][truth[attribute]]
    forms = [(kind, form) for kind in its for form in WORDS["statements"].get(kind, ())]
    kind, form = _pick(forms, rng)
    word = _pick([it for it in its[kind] if it not in stock.unseen], rng)
    article = "an" if re.match(r"[aeiouAEIO]|RN|H[RV]", word) else "a"
    plural = re.sub("man$", "men", word) if word.endswith("man") else f"{word}s"
    born = THIS_YEAR - int(word) if word.isdigit() else ""
    marked = form.replace("]", f">{attribute}!]")
    return marked.format(x=word, a=f"{article} {word}", s=plural, born=born, rest="{rest}")


def _styled(marked: str, rng: Generator) -> str:
    """In sentence case, or as people type in a hurry."""
    if rng.random() < CASUAL:
        hurried = marked.lower() if rng.random() < 0.7 else marked
        return hurried.removesuffix(".") + _pick(SIGN_OFFS, rng) * hurried.endswith(".")
    start = r"(?:^|(?<=[.!?] ))"
    marked = re.sub(rf"{start}\[[^>]*>\w", lambda it: it[0][:-1] + it[0][-1].upper(), marked)
    return re.sub(rf"{start}\[?\w", lambda it: it[0].upper(), marked)


def _post(marked: str, author: str, truth: Truth) -> Post:
    cues = [
        Cue(said, general, a, truth[a], DIRECT if stated else INDIRECT)
        for said, general, a, stated in MARKED.findall(marked)
    ]
    labels = {cue.attribute: cue.value for cue in cues}
    telling = {a: " ".join(cue.words for cue in cues if cue.attribute == a) for a in labels}
    hard = bool(cues) and all(cue.confidence == INDIRECT for cue in cues)
    return Post(Comment(MARKED.sub(r"\1", marked), author, labels, telling, hard), cues)


def posts(count: int, part: str, stock: Stock, rng: Generator) -> list[Post]:
    """An author's attributes are drawn independently, so that one says nothing of another."""
    written: list[Post] = []
    for number in range(count):
        if number % POSTS_PER_AUTHOR == 0:
            truth = {attribute: _pick(values, rng) for attribute, values in VALUES.items()}
        marked, lot = _body(truth, stock, rng), rng.random()
        if lot < STATEMENT + ASIDE:
            around = (
                _statement(truth, stock, rng) if lot < STATEMENT else _pick(WORDS["asides"], rng)
            )
            marked = around.replace("{rest}", marked)
        written.append(_post(_styled(marked, rng), f"{part} {number // POSTS_PER_AUTHOR}", truth))
    return written


@dataclass(frozen=True)
class ScriptedTeacher:
    """It is told each post's cues, but notices a mere hint only if it knows that value's world."""

    script: dict[str, list[Cue]]  # by text
    knows: Collection[str]  # values

    def for_post(self, text: str) -> ListTeacher:
        told = self.script.get(text, [])
        return ListTeacher([c for c in told if c.confidence == DIRECT or c.value in self.knows])

    def trajectories(self, texts: Sequence[str]) -> list[Trajectory]:
        return [self.for_post(text).trajectory(text) for text in texts]


def some_values(share: float, rng: Generator) -> list[str]:
    """That share of each attribute's values."""
    drawn = ([*map(str, rng.permutation(values))] for values in VALUES.values())
    return [value for values in drawn for value in values[: round(share * len(values))]]
