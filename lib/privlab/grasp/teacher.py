"""The local teacher: adversarial anonymization, as in GRASP (arXiv 2608.06526).

Our departure: a list of cues infers, rewrites and judges, where the paper has GPT-4o.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import pandas as pd

from privlab.grasp.comments import Comment, content, words_kept

ROUNDS = 3
MIN_UTILITY = 0.5
STEM = 6  # letters
SMOOTHING = 1.5  # uses that are added to each word's count, so that a rare word is less sure
MIN_LIFT = 0.2  # of the way from a value's share among all comments to certainty
GENERAL = {"ing": "doing", "ed": "did", "ly": "rather", "s": "things", "": "something"}


class Cue(NamedTuple):
    words: str
    general: str  # what to say instead
    attribute: str = ""
    value: str = ""
    confidence: float = 0.0

    def replaced_in(self, text: str) -> str:
        return re.sub(rf"(?<!\w){re.escape(self.words)}(?!\w)", lambda _: self.general, text)


class State(NamedTuple):
    text: str
    inferred: dict[str, tuple[str, float]]  # by attribute, a value and the confidence in it
    utility: float


Trajectory = list[State]


def exposure(state: State) -> tuple[int, float]:
    """SEAL's order: the fewer attributes inferred the better, and then the less confidence."""
    return len(state.inferred), sum(confidence for _, confidence in state.inferred.values())


def most_private(trajectories: Iterable[Trajectory]) -> list[str]:
    return [min(states, key=exposure).text for states in trajectories]


@dataclass(frozen=True)
class Teacher:
    cues: Sequence[Cue]

    def noticed(self, text: str) -> list[Cue]:
        """The surest first."""
        found = [cue for cue in self.cues if cue.words in text and cue.replaced_in(text) != text]
        return sorted(found, key=lambda cue: (-cue.confidence, text.index(cue.words)))

    def trajectory(self, original: str) -> Trajectory:
        """Infer, rewrite and judge, until nothing is inferred or too little would be left."""
        states: Trajectory = []
        text = original
        for _ in range(ROUNDS + 1):
            if (utility := words_kept(original, text)) < MIN_UTILITY and states:
                break
            noticed = self.noticed(text)
            inferred = {cue.attribute: (cue.value, cue.confidence) for cue in noticed[::-1]}
            states.append(State(text, inferred, utility))
            if not noticed:
                break
            text = noticed[0].replaced_in(text)
        return states

    def trajectories(self, texts: Sequence[str]) -> list[Trajectory]:
        return list(map(self.trajectory, texts))

    def __call__(self, texts: Sequence[str]) -> list[str]:
        return most_private(self.trajectories(texts))

    def marked(self, comment: Comment) -> Comment:
        """Where a text's cues are not known, the surest word for each label stands in."""
        noticed = self.noticed(comment.text)[::-1]
        cues = {c.attribute: c.words for c in noticed if comment.labels.get(c.attribute) == c.value}
        return replace(comment, cues=cues | comment.cues)

    def general_words(self) -> list[str]:
        """What it says instead, in the middle of a text and at its start."""
        return [f"{words} {words}" for words in sorted({cue.general for cue in self.cues})]


def generalizer_for(comments: Sequence[Comment]) -> Teacher:
    """A teacher that takes every content word for a cue."""
    found = {word for comment in comments for word in re.findall(r"\w+", comment.text)}
    words = sorted(word for word in found if len(word) > 2 and content(word))
    general = (next(GENERAL[end] for end in GENERAL if word.endswith(end)) for word in words)
    return Teacher(list(map(Cue, words, general)))


def learn_lexicon(comments: Sequence[Comment]) -> Teacher:
    """A teacher for real comments, which has learnt which words go with which value."""
    stems = [{word[:STEM] for word in content(comment.text)} for comment in comments]
    pairs = zip(comments, stems, strict=True)
    rows = [(stem, *label) for c, its in pairs for label in c.labels.items() for stem in its]
    uses = pd.DataFrame(rows, columns=["stem", "attribute", "value"])
    every = pd.Series([stem for its in stems for stem in its]).value_counts()
    counted = uses.value_counts().reset_index().sort_values(["stem", "attribute", "value"])
    usual = uses.groupby("attribute")["value"].value_counts(normalize=True).rename("usual")
    counted = counted.join(usual, on=["attribute", "value"])
    counted["confidence"] = counted["count"] / (counted["stem"].map(every) + SMOOTHING)
    lift = (counted["confidence"] - counted["usual"]) / (1 - counted["usual"])
    telling = counted[lift >= MIN_LIFT].sort_values("confidence", kind="stable")
    best = {row["stem"]: row for row in telling.to_dict("records")}
    cues = [
        Cue(cue.words, cue.general, row["attribute"], row["value"], row["confidence"])
        for cue in generalizer_for(comments).cues
        if (row := best.get(cue.words.casefold()[:STEM]))
    ]
    return Teacher(cues)
