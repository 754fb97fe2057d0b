"""What SFT learns from: the teacher's rewrites, and spoilt ones that give the judge its noes."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np

from privlab.grasp.comments import Comment
from privlab.grasp.teacher import Teacher, Trajectory, exposure
from privlab.lm.batching import Tokens

FAULTS = {"vague": 0.25, "short": 0.15, "garbled": 0.2, "invented": 0.25}
COPIED = 0.15  # without copies, the judge would take a cue that is left in for a fault
PARTLY_CLEANED = 0.2  # of the texts, as the adversary will meet them in rewrites
BLURRED = (0.1, 0.8)  # the least and the most of such a text's phrases


class Lesson(NamedTuple):
    text: str
    labels: dict[str, str]  # for the adversary
    rewrite: str  # to imitate
    spoilt: str  # only to judge
    fault: str


def _edits(before: Tokens, after: Tokens) -> list[tuple[str, int, int]]:
    """What was done, and to which stretch of `after`."""
    steps = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return [(done, start, end) for done, _, _, start, end in steps]


def marks(text: Tokens, good: Tokens, rewrite: Tokens, fault: str) -> list[str]:
    """The judge's mark for each token of `rewrite`, which is `good` with a fault.

    All three end with the end token. Where tokens are missing, the next one is to blame.
    """
    marked = [
        "kept" if done == "equal" else "changed"
        for done, start, end in _edits(text, rewrite)
        for _ in range(start, end)
    ]
    for done, start, end in _edits(good, rewrite):
        if done != "equal" and fault not in ("vague", "copy"):
            for place in range(start, max(end, start + 1)):
                marked[place] = "invented" if fault == "invented" else "garbled"
    return marked


def _stretch(words: Sequence[str], longest: int, rng: np.random.Generator) -> slice:
    length = int(rng.integers(1, max(min(longest, len(words)), 1) + 1))
    start = int(rng.integers(max(len(words) - length, 0) + 1))
    return slice(start, start + length)


def garbled(text: str, rng: np.random.Generator) -> str:
    """With a stretch reversed, or stuck in a loop, or broken off."""
    words = text.split()
    at, how = int(rng.integers(max(len(words) - 3, 1))), rng.integers(3)
    if how == 0:
        words[at : at + 5] = words[at : at + 5][::-1]
    elif how == 1:
        words[at : at + 4] = words[at : at + int(rng.integers(1, 3))] * 3
    else:
        words = words[: at + 2]
    return " ".join(words)


def invented(text: str, other: str, rng: np.random.Generator) -> str:
    """With words from `other`, added or in the place of its own."""
    words, foreign = text.split(), other.rstrip(".?!").split()
    start, place = int(rng.integers(max(len(foreign) - 3, 1))), _stretch(words, 3, rng)
    words[place.start : rng.choice([place.start, place.stop])] = foreign[start : start + 4]
    return " ".join(words)


def shortened(text: str, rng: np.random.Generator) -> str:
    words = text.split()
    del words[_stretch(words[:-1], len(words) - 2, rng)]
    return " ".join(words)


def blurred(text: str, anything: Teacher, rng: np.random.Generator) -> str:
    """With phrases made general at random, be they cues or not."""
    share = rng.uniform(*BLURRED)
    for phrase in anything.noticed(text):
        if rng.random() < share:
            text = phrase.replaced_in(text)
    return text


def spoilt(text: str, fault: str, other: str, anything: Teacher, rng: np.random.Generator) -> str:
    match fault:
        case "vague":
            return blurred(text, anything, rng)
        case "short":
            return shortened(text, rng)
        case "garbled":
            return garbled(text, rng)
        case "invented":
            return invented(text, other, rng)
    return text


def partly_cleaned(
    comments: Sequence[Comment], count: int, anything: Teacher, rng: np.random.Generator
) -> list[Comment]:
    """`count` of them. If that takes more than one pass, every second pass blurs them all.

    `anything` notices every phrase that could be made general.
    """
    made = []
    for number in range(count):
        passes, place = divmod(number, len(comments))
        comment = comments[place]
        blur = passes % 2 or rng.random() < PARTLY_CLEANED
        text = blurred(comment.text, anything, rng) if blur else comment.text
        made.append(replace(comment, text=text, labels=comment.revealed_by(text)))
    return made


def lessons(
    comments: Sequence[Comment],
    trajectories: Sequence[Trajectory],
    anything: Teacher,
    rng: np.random.Generator,
) -> list[Lesson]:
    made = []
    for comment, trajectory in zip(comments, trajectories, strict=True):
        fault = str(rng.choice([*FAULTS, "copy"], p=[*FAULTS.values(), COPIED]))
        best, other = min(trajectory, key=exposure).text, comments[int(rng.integers(len(comments)))]
        worse = comment.text if fault == "copy" else spoilt(best, fault, other.text, anything, rng)
        made.append(Lesson(comment.text, comment.labels, best, worse, fault))
    return made


def preferences(trajectories: Sequence[Trajectory]) -> list[tuple[str, str, str]]:
    """A text, its most private state, and each less private one.

    SEAL also asks that the better be no less useful. Ours need only have passed the teacher's
    judge, since by a count of the words kept every rewrite is less useful than its text.
    """
    return [
        (states[0].text, best.text, state.text)
        for states in trajectories
        for best in [min(states, key=exposure)]
        for state in states
        if exposure(state) > exposure(best)
    ]
