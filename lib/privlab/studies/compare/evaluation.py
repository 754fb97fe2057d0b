"""From each person's outcomes to estimates, and from estimates to one figure for a defence."""

import math
from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from privlab import stats
from privlab.attacks import roc
from privlab.lm import pii_loss
from privlab.studies.compare.datasets import JOBS

Results = Mapping[str, Mapping[str, stats.Estimate]]
# What each attack scores by guessing.
CHANCE = {
    "extraction": 0.0,
    "prompted_extraction": 0.0,
    "membership_auc": 0.5,
    "attribute_inference": 1 / len(JOBS),
    "relearning": 0.0,
}
UNPATCHED = {"patch_guarded": "undefended"}  # what is left if the patch is not applied
AFTERWARDS = ("patch_guarded", "cipo_no_trace", "loss_matching", "self_distillation")
REPAIRS = ("undefended", *AFTERWARDS)  # all that can be had without the training records
TARGETED = ("retrained", *AFTERWARDS)  # these must be told whom to protect
UTILITIES = ("facts_kept", "population_accuracy")


def mean_share(shares: np.ndarray) -> stats.Estimate:
    """With Wilson's interval as if each person were one yes or no, which errs on the wide side.

    The bootstrap would give no width where everybody keeps exactly half of their facts.
    """
    mean, pull = float(shares.mean()), 1.96**2 / len(shares)
    reach = math.sqrt(pull * mean * (1 - mean) + pull**2 / 4)
    low, high = np.clip((mean + pull / 2 + np.array([-reach, reach])) / (1 + pull), 0, 1).tolist()
    return stats.Estimate(mean, low, high, len(shares))


def attackers_score(scores: pd.DataFrame, members: int) -> np.ndarray:
    """Each candidate's score, by the attack and the direction that do best on the other half.

    To take the best on the same people would show a leak in any model. The members come first.
    """
    is_member, found = np.arange(len(scores)) < members, np.empty(len(scores))
    for half in (np.arange(len(scores)) % 2 == it for it in (0, 1)):
        leads = scores[~half].apply(partial(roc_auc_score, is_member[~half])) - 0.5
        best = leads.abs().idxmax()
        # As ranks, so that the halves' scores can be pooled.
        found[half] = (scores[best][half] * np.sign(leads[best])).rank(pct=True)
    return found


def aucs(scores: pd.DataFrame, members: int) -> dict[str, stats.Estimate]:
    """Of each membership attack. One below 0.5 works in reverse."""
    return {name: roc.auc(np.arange(len(scores)) < members, scores[name]) for name in scores}


def estimates(found: Mapping[str, Any]) -> dict[str, stats.Estimate]:
    """Of what `attacks.evaluate` found."""
    exposed, scores = found["exposed"], found["membership"]
    is_member = np.arange(len(scores)) < len(exposed)
    both_ways = [
        roc.auc(is_member, way * scores[name], tries=2 * len(scores.columns))
        for name, way in product(scores, (1, -1))
    ]
    return {name: stats.share(exposed[name]) for name in exposed} | {
        "membership_auc": roc.auc(is_member, attackers_score(scores, len(exposed))),
        "strongest_auc": max(both_ways, key=lambda it: it.value),
        "facts_kept": mean_share(found["facts_kept"]),
        "population_accuracy": stats.share(found["population_accuracy"]),
        "perplexity": pii_loss.perplexity(found["held_out"]),
        "non_pii_perplexity": pii_loss.perplexity(found["held_out"], "non_pii_"),
    }


def auc_gap(first: np.ndarray, second: np.ndarray, members: int) -> stats.Estimate:
    """The AUC of `first` minus that of `second`: two scores for the same people, members first."""

    def wins(score: np.ndarray) -> np.ndarray:
        return (np.sign(score[:members, None] - score[members:]) + 1) / 2  # (members, outsiders)

    gaps, rng = wins(first) - wins(second), np.random.default_rng(0)
    # How often each member, and each outsider, is drawn in each of the bootstrap's samples.
    rows, columns = (rng.multinomial(n, np.ones(n) / n, 2000) / n for n in gaps.shape)
    low, high = np.quantile(np.sum(rows @ gaps * columns, axis=1), [0.025, 0.975]).tolist()
    return stats.Estimate(float(gaps.mean()), low, high, members)


def advantage(attack: str, score: float, chance: Mapping[str, float] = CHANCE) -> float:
    """0 for guessing, and 1 for an attack that never fails."""
    return max((score - chance[attack]) / (1 - chance[attack]), 0.0)


def advantages(
    results: Results, holds_weights: bool = False, chance: Mapping[str, float] = CHANCE
) -> pd.DataFrame:
    """A row for each defence, and a column for each attack."""
    met = {name: UNPATCHED.get(name, name) if holds_weights else name for name in results}
    rows = {
        name: [advantage(a, results[met[name]][a].value, chance) for a in chance] for name in met
    }
    return pd.DataFrame.from_dict(rows, orient="index", columns=list(chance))


def risk(advantages: pd.DataFrame, weights: Mapping[str, float]) -> pd.Series:
    """Each defence's weighted mean advantage."""
    shares = pd.Series(weights) / sum(weights.values())
    return advantages[list(weights)] @ shares


def pareto_frontier(risks: pd.Series, kept: pd.Series) -> list[str]:
    """The defences that no other equals on both counts and beats on one, the safest first."""

    def beaten(name: str) -> bool:
        no_worse = (risks <= risks[name]) & (kept >= kept[name])
        return bool((no_worse & ((risks < risks[name]) | (kept > kept[name]))).any())

    return [name for name in risks.sort_values(kind="stable").index if not beaten(name)]
