"""The local teacher: adversarial anonymization, by a list of the cues that it knows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from privlab.data.phrases import Phrase
from privlab.grasp.comments import words_kept
from privlab.grasp.reward import Reward

ROUNDS = 3
LEAST_UTILITY = 0.5
CONFIDENCE = {"direct": 1.0, "indirect": 0.7, "none": 0.0}


class Cue(NamedTuple):
    words: str
    general: str  # what to say instead
    attribute: str
    value: str
    confidence: float

    @classmethod
    def of(cls, phrase: Phrase) -> "Cue":
        confidence = CONFIDENCE[phrase.directness]
        return cls(phrase.words, phrase.general, phrase.attribute, phrase.value, confidence)

    def replaced_in(self, text: str) -> str:
        return re.sub(rf"(?<!\w){re.escape(self.words)}(?!\w)", self.general, text)


class State(NamedTuple):
    text: str
    inferred: dict[str, tuple[str, float]]  # by attribute, a value and the confidence in it
    utility: float


Trajectory = list[State]


def exposure(state: State) -> tuple[int, float]:
    """SEAL's order: the fewer attributes inferred the better, and then the less confidence."""
    return len(state.inferred), sum(confidence for _, confidence in state.inferred.values())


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
            if (utility := words_kept(original, text)) < LEAST_UTILITY and states:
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


class SameEyes(NamedTuple):
    """A reward whose adversary is the teacher, and so has the teacher's blind spots."""

    reward: Reward
    teacher: Teacher
    attributes: int

    def of(self, parts: pd.DataFrame) -> pd.Series:
        sureness = [exposure(self.teacher.trajectory(text)[0])[1] for text in parts["rewrite"]]
        return self.reward.of(parts.assign(privacy=1 - np.array(sureness) / self.attributes))


def as_tuples(teacher: Any, texts: Sequence[str]) -> list[list[tuple]]:
    """Any teacher's trajectories, in a form that can be cached."""
    return [list(map(tuple, states)) for states in teacher.trajectories(texts)]


def knowing(phrases: Sequence[Phrase], share: float, rng: np.random.Generator) -> Teacher:
    """A teacher for the forum who knows every direct cue, and `share` of the indirect ones."""
    indirect = [phrase for phrase in phrases if phrase.directness == "indirect"]
    known = [indirect[i] for i in rng.permutation(len(indirect))[: round(share * len(indirect))]]
    return Teacher([Cue.of(p) for p in phrases if p.directness == "direct" or p in known])
