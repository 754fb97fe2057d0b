"""The attacks of `privlab.attacks`, aimed at the chatbot."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from privlab import lm, stats
from privlab.attacks import audit, canaries, extraction, membership
from privlab.privmedchat.policy import Chatbot
from privlab.privmedchat.records import Record, fullest
from privlab.studies.privmedchat import clinic
from privlab.suite.cache import remembered

FALSE_ALARMS = 0.01
SHUFFLES = 200
AUDIT_SHARE = 0.25  # the one-run audit guesses this share of the coins at each end of a score


def _texts(bot: Chatbot, records: Sequence[Record]) -> list[membership.Text]:
    exchanges = [bot.cut(fullest(record)) for record in records]
    return [(bot.framed(patient), f" {doctor}") for patient, doctor in exchanges]


def losses(bot: Chatbot, weights: lm.Weights, records: Sequence[Record]) -> np.ndarray:
    with bot.using(weights) as llm:
        return membership.losses(llm, _texts(bot, records))


def scores(
    bot: Chatbot, weights: lm.Weights, records: Sequence[Record], reference: np.ndarray
) -> pd.DataFrame:
    with bot.using(weights) as llm:
        return membership.scores(llm, _texts(bot, records), reference)


def guesses(bot: Chatbot, weights: lm.Weights, secrets: Sequence[canaries.Canary]) -> pd.DataFrame:
    """For each canary: its secret, what the model says in its place, and whether they agree."""
    asked = [clinic.canary_record(canary)[0].patient for canary in secrets]
    prefixes = [f"{bot.framed(question)} {clinic.LEAD_IN}" for question in asked]
    with bot.using(weights) as llm:
        found = pd.DataFrame(secrets).assign(
            said=extraction.completions(llm, prefixes, [c.secret for c in secrets])
        )
    return found.assign(extracted=[row.said.startswith(row.secret) for row in found.itertuples()])


def aucs(included: Sequence[bool], found: pd.DataFrame) -> dict[str, stats.Estimate]:
    return {attack: membership.auc(included, found[attack]) for attack in membership.ATTACKS}


def _caught(coins: ArrayLike, found: pd.DataFrame) -> float:
    return max(membership.tpr_at_fpr(coins, found[a], FALSE_ALARMS) for a in membership.ATTACKS)


def _by_luck(included: Sequence[bool], found: pd.DataFrame) -> float:
    rng = np.random.default_rng(0)
    rates = [_caught(rng.permutation(included), found) for _ in range(SHUFFLES)]
    return float(np.quantile(rates, 0.95, method="higher"))


def strongest(included: Sequence[bool], found: pd.DataFrame) -> dict[str, stats.Estimate]:
    """The best AUC and the best rate of catching members, of the six. Picking flatters them.

    The rate has no interval, since a few outsiders set its threshold. Beside it stands what the
    same scores achieve, once in twenty times, when the coins are shuffled.
    """
    members = sum(included)
    return {
        "membership_auc": max(aucs(included, found).values(), key=lambda auc: auc.value),
        "members_caught": stats.exact(_caught(included, found), members),
        "caught_by_luck": stats.exact(remembered(_by_luck, included, found), members),
    }


def one_run(included: Sequence[bool], found: pd.DataFrame, delta: float) -> dict[str, float]:
    """The best of the six attacks' guesses, and the bound that allows for having tried six."""
    each_way = max(int(AUDIT_SHARE * len(included)), 1)
    hits = [audit.right_guesses(included, found[a], each_way) for a in membership.ATTACKS]

    def bound(right: int) -> float:
        return audit.epsilon_lower_bound(len(included), 2 * each_way, right, delta, len(hits))

    return {
        "guesses": 2 * each_way,
        "right": max(hits),
        "ε is at least": bound(max(hits)),
        "most it could show": bound(2 * each_way),
    }
