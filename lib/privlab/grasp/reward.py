"""The reward, and GRPO's advantages. The paper's formula is not known to us: this one is ours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from privlab.grasp.roles import Roles


def parts(
    frozen: Roles, texts: Sequence[str], briefs: Sequence[str], rewrites: Sequence[str]
) -> pd.DataFrame:
    """For each rewrite: `privacy` and `utility` in 0..1, and its `length` over its text's.

    The adversary's and the judge's answers, from which these come, are there too.
    """
    inferred, verdict = frozen.infer(rewrites), frozen.judge(texts, briefs, rewrites)
    after, before = ([len(text.split()) for text in some] for some in (rewrites, texts))
    return inferred.join(verdict).assign(
        privacy=1 - inferred[[f"confidence {a}" for a in frozen.values]].mean(axis=1),
        # A product, so that two good marks cannot make up for a fatal one.
        utility=verdict["readable"] * verdict["faithful"] * (1 - verdict["invented"]),
        length=np.divide(after, before),
    )


class Reward(NamedTuple):
    privacy_weight: float = 0.7  # utility has the rest
    floor: float = 0.3  # τ
    shortest: float = 0.5
    longest: float = 2.0

    def failures(self, parts: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "too short": parts["length"] < self.shortest,
                "too long": parts["length"] > self.longest,
                "low utility": parts["utility"] < self.floor,
            }
        )

    def passes(self, parts: pd.DataFrame) -> pd.Series:
        return ~self.failures(parts).any(axis=1)

    def of(self, parts: pd.DataFrame) -> pd.Series:
        weight = self.privacy_weight
        return (weight * parts["privacy"] + (1 - weight) * parts["utility"]) * self.passes(parts)


def advantages(rewards: np.ndarray) -> np.ndarray:
    """How far each reward lies above its group's mean. Each row is a group."""
    spread = rewards.std(axis=-1, ddof=1, keepdims=True)
    return (rewards - rewards.mean(axis=-1, keepdims=True)) / (spread + 1e-4)
