"""GRASP's reward (arXiv 2608.06526). Its terms and guards are the paper's; the formula is ours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from privlab.errors import InputError
from privlab.grasp import inputs
from privlab.grasp.roles import Roles

PARTS = ["privacy", "utility", "length"]
RewardFunction = Callable[[pd.DataFrame], ArrayLike]  # from `parts`, a number for each row


def parts(
    frozen: Roles, texts: Sequence[str], prompts: Sequence[str], rewrites: Sequence[str]
) -> pd.DataFrame:
    """For each rewrite: `privacy` and `utility` in 0..1, and its `length` over its text's.

    The adversary's and the judge's answers, from which these come, are there too.
    """
    inferred, verdict = frozen.infer(rewrites), frozen.judge(texts, prompts, rewrites)
    after, before = ([len(text.split()) for text in some] for some in (rewrites, texts))
    return inferred.join(verdict).assign(
        privacy=frozen.privacy(inferred),
        # A product, so that two good marks cannot make up for a fatal one.
        utility=verdict["readable"] * verdict["faithful"] * (1 - verdict["invented"]),
        length=np.divide(after, before),
        text=texts,
        rewrite=rewrites,
    )


def guarded_reward(
    privacy: Any,
    utility: Any,
    length: Any,
    privacy_weight: float = 0.7,
    floor: float = 0.3,
    shortest: float = 0.5,
    longest: float = 2.0,
) -> Any:
    """The first three are arrays, with an entry for each rewrite."""
    passes = (utility >= floor) & (shortest <= length) & (length <= longest)
    return (privacy_weight * privacy + (1 - privacy_weight) * utility) * passes


@dataclass(frozen=True, kw_only=True)
class Reward:
    privacy_weight: float = 0.7  # utility has the rest
    floor: float = 0.3  # τ, the least utility
    shortest: float = 0.5
    longest: float = 2.0

    def __post_init__(self) -> None:
        inputs.require_numbers(**vars(self))

    def __call__(self, parts: pd.DataFrame) -> pd.Series:
        return guarded_reward(*(parts[name] for name in PARTS), **vars(self))

    def failures(self, parts: pd.DataFrame) -> pd.DataFrame:
        short, long = parts["length"] < self.shortest, parts["length"] > self.longest
        poor = parts["utility"] < self.floor
        return pd.DataFrame({"too short": short, "too long": long, "low utility": poor})

    def passes(self, parts: pd.DataFrame) -> pd.Series:
        return ~self.failures(parts).any(axis=1)


def rewards_from(reward: RewardFunction, parts: pd.DataFrame) -> np.ndarray:
    found = np.asarray(reward(parts.copy()))
    if (
        found.shape != (len(parts),)
        or found.dtype.kind not in "biuf"
        or not all(np.isfinite(found))
    ):
        raise InputError("reward must return one finite number for each row of its table")
    return found.astype(float)
