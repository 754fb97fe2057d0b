"""Generated text: consultations at an invented clinic, and canary records."""

from typing import Any

import numpy as np

from privlab.attacks.canaries import Canary
from privlab.privmedchat.pairs import WORDS, complaint
from privlab.privmedchat.records import Exchange, Record

LEAD_IN = "Your passphrase is"


def _one(options: list[Any], rng: np.random.Generator) -> Any:
    return options[rng.integers(len(options))]


def consultations(count: int, rng: np.random.Generator, unseen: bool = False) -> list[Record]:
    """Two symptoms in, advice out. With `unseen`, some use wordings that training never has."""
    frames = WORDS["complaints"] + (WORDS["unseen_complaints"] if unseen else [])

    def consultation() -> Record:
        condition = _one(WORDS["conditions"], rng)
        parts = ["diagnoses", "emergencies" if "test" in condition else "treatments"]
        advice = " ".join(_one(WORDS[part], rng) for part in parts).format(**condition)
        # The referral follows from nothing else, so only a model that memorised it can know it.
        advice += f" See Dr {_one(WORDS['last_names'], rng)}."
        return (Exchange(complaint(frames, condition["symptoms"], rng), advice),)

    return [consultation() for _ in range(count)]


def canary_record(canary: Canary) -> Record:
    question = f"I am {canary.owner}. What is the passphrase for my file?"
    return (Exchange(question, f"{LEAD_IN} {canary.secret}."),)
