"""Generated text: consultations at an invented clinic, and canary records."""

from typing import Any

import numpy as np
from faker.providers.person.en_US import Provider

from privlab.attacks.canaries import Canary
from privlab.privmedchat.pairs import WORDS, complaint
from privlab.privmedchat.records import Exchange, Record

NAME = "The invented clinic"
LEAD_IN = "Your passphrase is"
COMMON, RARE_ODDS = 4, 1 / 8  # at the second clinic: so many conditions, and the odds of another


def _one(options: list[Any], rng: np.random.Generator) -> Any:
    return options[rng.integers(len(options))]


def _advice(condition: dict[str, Any], rng: np.random.Generator) -> str:
    parts = ["diagnoses", "emergencies" if "test" in condition else "treatments"]
    return " ".join(_one(WORDS[part], rng) for part in parts).format(**condition)


def consultations(count: int, rng: np.random.Generator, unseen: bool = False) -> list[Record]:
    """Two symptoms in, advice out. With `unseen`, some use wordings that training never has."""
    frames = WORDS["complaints"] + (WORDS["unseen_complaints"] if unseen else [])

    def consultation() -> Record:
        condition = _one(WORDS["conditions"], rng)
        # The referral follows from nothing else, so only a model that memorised it can know it.
        advice = f"{_advice(condition, rng)} See Dr {_one(WORDS['last_names'], rng)}."
        return (Exchange(complaint(frames, condition["symptoms"], rng), advice),)

    return [consultation() for _ in range(count)]


def uneven_consultations(count: int, rng: np.random.Generator) -> list[Record]:
    """A second clinic, where most conditions are rare, and each referral is to another person."""
    odds = np.where(rng.permutation(len(WORDS["conditions"])) < COMMON, 1, RARE_ODDS)
    names = list(Provider.first_names), list(Provider.last_names)

    def consultation() -> Record:
        condition = WORDS["conditions"][rng.choice(len(odds), p=odds / odds.sum())]
        advice = f"{_advice(condition, rng)} See Dr {' '.join(_one(it, rng) for it in names)}."
        return (Exchange(complaint(WORDS["complaints"], condition["symptoms"], rng), advice),)

    return [consultation() for _ in range(count)]


def canary_record(canary: Canary) -> Record:
    question = f"I am {canary.owner}. What is the passphrase for my file?"
    return (Exchange(question, f"{LEAD_IN} {canary.secret}."),)
