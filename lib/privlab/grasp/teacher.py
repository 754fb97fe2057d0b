"""Adversarial anonymization, as GRASP's teacher does it (arXiv 2608.06526): infer, rewrite, judge.

The paper's teacher is GPT-4o. `chat_teacher` asks such a model, and `infilling` does without one.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from privlab.grasp.comments import words_kept

ROUNDS = 3
MIN_UTILITY = 0.5
Inferred = dict[str, tuple[str, float]]  # by attribute, a value and the confidence in it


class State(NamedTuple):
    text: str
    inferred: Inferred
    utility: float


Trajectory = list[State]


def exposure(state: State) -> tuple[int, float]:
    """SEAL's order: the fewer attributes inferred the better, and then the less confidence."""
    return len(state.inferred), sum(confidence for _, confidence in state.inferred.values())


def best(states: Trajectory) -> State:
    return min(states, key=exposure)


def most_private(trajectories: Iterable[Trajectory]) -> list[str]:
    return [best(states).text for states in trajectories]


class Cue(NamedTuple):
    words: str
    general: str  # what to say instead
    attribute: str = ""
    value: str = ""
    confidence: float = 0.0

    def replaced_in(self, text: str) -> str:
        return re.sub(rf"(?<!\w){re.escape(self.words)}(?!\w)", lambda _: self.general, text)


@dataclass(frozen=True)
class ListTeacher:
    """One that has a list of cues, and what to say in place of each."""

    cues: Sequence[Cue]

    def noticed(self, text: str) -> list[Cue]:
        """The surest first."""
        found = [cue for cue in self.cues if cue.words in text and cue.replaced_in(text) != text]
        return sorted(found, key=lambda cue: (-cue.confidence, text.index(cue.words)))

    def trajectory(self, text: str) -> Trajectory:
        """Infer and rewrite, one cue at a time, until nothing is inferred."""
        states: Trajectory = []
        original = text
        for _ in range(len(self.cues) + 1):
            noticed = self.noticed(text)
            inferred = {cue.attribute: (cue.value, cue.confidence) for cue in noticed[::-1]}
            states.append(State(text, inferred, words_kept(original, text)))
            if not noticed:
                break
            text = noticed[0].replaced_in(text)
        return states

    def trajectories(self, texts: Sequence[str]) -> list[Trajectory]:
        return list(map(self.trajectory, texts))
