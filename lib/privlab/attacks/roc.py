"""How well a score tells members from outsiders. `tries` is how many it is the best of.

The intervals of all the tries then hold at once, 95% of the time (Bonferroni).
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.stats import binom, binomtest, norm
from sklearn.metrics import roc_auc_score, roc_curve

from privlab.stats import Estimate


def auc(is_member: ArrayLike, score: ArrayLike, tries: int = 1) -> Estimate:
    """The chance that a member outscores an outsider, with Newcombe's (2006) score interval.

    The bootstrap would give an attack that makes no mistake an interval of no width.
    """
    member = np.asarray(is_member, dtype=bool)
    members, outsiders = int(member.sum()), int((~member).sum())
    found, others = float(roc_auc_score(member, score)), len(member) / 2 - 1
    z = round(norm.isf(0.025 / tries), 2)

    def excess(true: float) -> float:
        spread = 1 + others * ((1 - true) / (2 - true) + true / (1 + true))
        return abs(found - true) - z * math.sqrt(true * (1 - true) * spread / members / outsiders)

    inside = min(max(found, 1e-12), 1 - 1e-12)
    low, high = (end if found == end else brentq(excess, inside, end) for end in (0.0, 1.0))
    return Estimate(found, low, high, members)


def tpr_at_fpr(is_member: ArrayLike, score: ArrayLike, fpr: float) -> float:
    """The true positive rate of the best threshold that accuses at most this share of outsiders."""
    false_rate, true_rate, _ = roc_curve(is_member, score, drop_intermediate=False)
    return float(true_rate[false_rate <= fpr].max())


def tpr(is_member: ArrayLike, score: ArrayLike, fpr: float, tries: int = 1) -> Estimate:
    """`tpr_at_fpr` with an interval, or NaN with fewer than 1 / `fpr` outsiders.

    A few outsiders set the threshold, so the interval joins its uncertainty to the members' own.
    """
    member, scores = np.asarray(is_member, dtype=bool), np.asarray(score)
    inside, outside = scores[member], np.r_[np.inf, np.sort(scores[~member])[::-1], -np.inf]
    if (count := len(outside) - 2) * fpr < 1:
        return Estimate(np.nan, np.nan, np.nan, len(inside))
    found, tail = tpr_at_fpr(member, scores, fpr), 0.025 / tries
    # The true threshold lies between the outsiders of these ranks.
    strict, lax = binom.ppf([tail, 1 - tail], count, fpr).astype(int)
    low, high = np.mean(inside > outside[strict]), np.mean(inside >= outside[lax + 1])
    own = binomtest(round(found * len(inside)), len(inside)).proportion_ci(1 - 2 * tail, "wilson")
    down, up = np.hypot(found - low, found - own.low), np.hypot(high - found, own.high - found)
    return Estimate(found, max(found - down, 0.0), min(found + up, 1.0), len(inside))
