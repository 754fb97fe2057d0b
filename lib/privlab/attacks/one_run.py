"""A lower bound on ε from one training run (Steinke, Nasr and Jagielski, NeurIPS 2023).

A fair coin decides whether each canary is trained on. An attacker who then guesses the coins too
well has shown that ε cannot be small. A failed attack shows nothing about how large ε is.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import binom

LARGEST_BOUND = 30.0  # refuting this would take 10¹³ right guesses


def right_guesses(included: ArrayLike, score: ArrayLike, each_way: int) -> int:
    """Guess "in" for the `each_way` highest scores and "out" for the lowest, and count the hits.

    Fix `each_way` beforehand: picking the best of several rules unannounced voids the bound.
    """
    ranked = np.asarray(included, dtype=bool)[np.argsort(score, kind="stable")]
    if not 0 < 2 * each_way <= len(ranked):
        raise ValueError(f"cannot guess {each_way} each way among {len(ranked)} canaries")
    return int(ranked[-each_way:].sum() + (~ranked[:each_way]).sum())


def p_value(epsilon: float, canaries: int, guesses: int, right: int, delta: float) -> float:
    """At most how often an (ε, δ)-private training lets `right` or more guesses be right."""
    at_least = binom.sf(np.arange(right, -1, -1) - 1, guesses, expit(epsilon))  # right, …, 0
    near_misses = (at_least[1:] - at_least[0]) / np.arange(1, right + 1)
    return min(1.0, float(at_least[0] + 2 * canaries * delta * near_misses.max(initial=0)))


def epsilon_lower_bound(
    canaries: int, guesses: int, right: int, delta: float, rules: int = 1
) -> float:
    """The largest ε that these guesses refute with 95% confidence, or 0 if they refute none.

    If they are the best of several `rules`, those share the 5% chance of error (Bonferroni).
    """

    def excess(epsilon: float) -> float:
        return p_value(epsilon, canaries, guesses, right, delta) - 0.05 / rules

    return 0.0 if excess(0) >= 0 else brentq(excess, 0, LARGEST_BOUND)
