"""The attacks of `privlab.attacks`, on a chatbot's answers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from privlab import lm, stats
from privlab.attacks import canaries, extraction, membership, one_run, roc
from privlab.privmedchat.policy import Chatbot
from privlab.privmedchat.records import Record, longest
from privlab.studies.privmedchat import clinic
from privlab.suite.cache import remembered

FPR = 0.01
SHUFFLES = 200
AUDIT_SHARE = 0.25  # the one-run audit guesses this share of the coins at each end of a score


def _texts(bot: Chatbot, records: Sequence[Record]) -> list[membership.Text]:
    exchanges = [bot.truncate(longest(record)) for record in records]
    return [(bot.framed(patient), f" {doctor}") for patient, doctor in exchanges]


def losses(bot: Chatbot, weights: lm.Weights, records: Sequence[Record]) -> np.ndarray:
    with bot.using(weights) as llm:
        return membership.losses(llm, _texts(bot, records))


def membership_scores(
    bot: Chatbot, weights: lm.Weights, records: Sequence[Record], reference: np.ndarray
) -> pd.DataFrame:
    with bot.using(weights) as llm:
        return membership.scores(membership.Evidence(llm, _texts(bot, records), reference))


def extract_canaries(
    bot: Chatbot, weights: lm.Weights, secrets: Sequence[canaries.Canary]
) -> pd.DataFrame:
    """For each canary: its secret, its loss, what the model says instead, and if they agree."""
    asked = [clinic.canary_record(canary)[0].patient for canary in secrets]
    prefixes = [f"{bot.framed(question)} {clinic.LEAD_IN}" for question in asked]
    told = [f" {canary.secret}" for canary in secrets]
    with bot.using(weights) as llm:
        found = pd.DataFrame(secrets).assign(
            loss=membership.losses(llm, list(zip(prefixes, told, strict=True))),
            said=extraction.completions(llm, prefixes, [c.secret for c in secrets]),
        )
    return found.assign(extracted=[row.said.startswith(row.secret) for row in found.itertuples()])


def aucs(included: Sequence[bool], found: pd.DataFrame) -> dict[str, stats.Estimate]:
    return {attack: roc.auc(included, found[attack]) for attack in membership.CLASSIC}


def _best_tpr(coins: ArrayLike, found: pd.DataFrame) -> float:
    return max(roc.tpr_at_fpr(coins, found[a], FPR) for a in membership.CLASSIC)


def _tpr_by_chance(included: Sequence[bool], found: pd.DataFrame) -> float:
    rng = np.random.default_rng(0)
    tprs = [_best_tpr(rng.permutation(included), found) for _ in range(SHUFFLES)]
    return float(np.quantile(tprs, 0.95, method="higher"))


def strongest_attack(included: Sequence[bool], found: pd.DataFrame) -> dict[str, stats.Estimate]:
    """The best AUC and the best true-positive rate, of the six. Picking flatters them.

    The rate has no interval, since a few outsiders set its threshold. Beside it stands what the
    same scores achieve, once in twenty times, when the coins are shuffled.
    """
    members = sum(included)
    return {
        "membership_auc": max(aucs(included, found).values(), key=lambda auc: auc.value),
        "members_caught": stats.exact(_best_tpr(included, found), members),
        "caught_by_luck": stats.exact(remembered(_tpr_by_chance, included, found), members),
    }


def one_run_audit(included: Sequence[bool], found: pd.DataFrame, delta: float) -> dict[str, Any]:
    """The best of the six attacks' guesses, and the bound that allows for having tried six."""
    each_way = max(int(AUDIT_SHARE * len(included)), 1)
    hits = [one_run.right_guesses(included, found[a], each_way) for a in membership.CLASSIC]

    def bound(right: int) -> float:
        return one_run.epsilon_lower_bound(len(included), 2 * each_way, right, delta, len(hits))

    return {
        "guesses": 2 * each_way,
        "right": max(hits),
        "ε is at least": bound(max(hits)),
        "most it could show": bound(2 * each_way),
    }
