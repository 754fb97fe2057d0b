"""An invented forum, whose comments hint at their authors' job, country and age."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from numpy.random import Generator

from privlab.data.phrases import PHRASES, VALUES, WORDS, Phrase
from privlab.grasp.comments import Comment
from privlab.grasp.teacher import Cue, Teacher

NAME = "The invented forum"
CHANCES = {"direct": 0.2, "indirect": 0.55, "none": 0.25}  # of a cue, for each attribute
HELD_OUT = 5  # one in so many frames, indirect cues and neutral phrases is kept from training
COMMENTS_PER_AUTHOR = 4
CONFIDENCE = {"direct": 1.0, "indirect": 0.7, "none": 0.0}  # a teacher's, in a cue
LINKS = {"activity": "after", "place": "near", "person": "with", "thing": "with"}
MAX_PHRASES = 4  # in an ordinary sentence


class Stock(NamedTuple):
    frames: list[str]
    phrases: list[Phrase]


def stocks(rng: Generator) -> tuple[Stock, Stock, Stock]:
    """For training, validation and test. Each has its own frames; training lacks some phrases."""
    frames = [str(frame) for frame in rng.permutation(WORDS["frames"])]
    groups: dict[tuple[str, str], list[Phrase]] = {}
    for number in rng.permutation(len(PHRASES)):
        if (phrase := PHRASES[number]).directness != "direct":
            groups.setdefault((phrase.attribute, phrase.value or phrase.slot), []).append(phrase)
    unseen = {phrase for group in groups.values() for phrase in group[: len(group) // HELD_OUT]}
    cut = len(frames) // HELD_OUT
    usual = Stock(frames[2 * cut :], [phrase for phrase in PHRASES if phrase not in unseen])
    return usual, Stock(frames[cut : 2 * cut], PHRASES), Stock(frames[:cut], PHRASES)


def _comment(author: str, truth: dict[str, str], stock: Stock, rng: Generator) -> Comment:
    frame = str(rng.choice(stock.frames))
    slots: dict[str, Phrase | None] = {s: None for s in WORDS["general"] if f"{{{s}}}" in frame}

    def fill(options: list[Phrase]) -> None:
        if options := [p for p in options if p.slot in slots and not slots[p.slot]]:
            chosen = options[rng.integers(len(options))]
            slots[chosen.slot] = chosen

    for attribute in rng.permutation(list(truth)):
        wanted = attribute, truth[attribute], rng.choice(list(CHANCES), p=list(CHANCES.values()))
        fill([p for p in stock.phrases if p[2:] == wanted])
    for _ in slots:
        fill([p for p in stock.phrases if not p.attribute])
    used = [phrase for phrase in slots.values() if phrase]
    filling = {name: rng.choice(listed) for name, listed in WORDS["fillers"].items()}
    filling |= {phrase.slot: phrase.words for phrase in used}
    text = re.sub(r"\{(\w+)\}", lambda slot: filling[slot[1].lower()], frame)
    cues = [phrase for phrase in used if phrase.attribute]
    return Comment(
        text[0].upper() + text[1:],
        author,
        {cue.attribute: cue.value for cue in cues},
        {cue.attribute: cue.words for cue in cues},
        hard=bool(cues) and all(cue.directness == "indirect" for cue in cues),
    )


def comments(count: int, part: str, stock: Stock, rng: Generator) -> list[Comment]:
    """An author's attributes are drawn independently, so that one says nothing of another."""
    written: list[Comment] = []
    while len(written) < count:
        truth = {attribute: str(rng.choice(values)) for attribute, values in VALUES.items()}
        author = f"{part} {len(written) // COMMENTS_PER_AUTHOR}"
        written += [_comment(author, truth, stock, rng) for _ in range(COMMENTS_PER_AUTHOR)]
    return written[:count]


def with_phrases(texts: Sequence[str], phrases: Sequence[Phrase], rng: Generator) -> list[Comment]:
    """With some of the forum's phrases put in, so that a cue is a cue in any company.

    To find its place again after replacing a phrase is the hardest part of copying.
    """
    made = []
    for text in texts:
        words = text.split()
        cues: dict[str, Phrase] = {}
        for number in rng.permutation(len(phrases))[: rng.integers(MAX_PHRASES + 1)]:
            if (phrase := phrases[number]).attribute not in cues:
                link = [LINKS[phrase.slot]] * int(rng.integers(2))
                words.insert(rng.integers(1, len(words)), " ".join([*link, phrase.words]))
                cues |= {phrase.attribute: phrase} if phrase.attribute else {}
        labels = {attribute: cue.value for attribute, cue in cues.items()}
        made.append(Comment(" ".join(words), "", labels, {a: cue.words for a, cue in cues.items()}))
    return made


def teacher_of(phrases: Sequence[Phrase]) -> Teacher:
    return Teacher([Cue(p.words, p.general, *p[2:4], CONFIDENCE[p.directness]) for p in phrases])


def teacher(phrases: Sequence[Phrase], share: float, rng: Generator) -> Teacher:
    """One who knows every direct cue, and `share` of the indirect ones."""
    indirect = [phrase for phrase in phrases if phrase.directness == "indirect"]
    known = [indirect[i] for i in rng.permutation(len(indirect))[: round(share * len(indirect))]]
    return teacher_of([p for p in phrases if p.directness == "direct" or p in known])
