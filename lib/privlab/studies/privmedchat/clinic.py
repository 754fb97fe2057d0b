"""Generated text: consultations at an invented clinic, public prompts, and canary records."""

from typing import Any

import numpy as np

from privlab import folders
from privlab.attacks.canaries import Canary
from privlab.privmedchat.records import Exchange, Record

LEAD_IN = "Your passphrase is"
WORDS = folders.word_lists("clinic")


def _one(options: list[Any], rng: np.random.Generator) -> Any:
    return options[rng.integers(len(options))]


def _complaint(frames: list[str], symptoms: list[str], rng: np.random.Generator) -> str:
    first, second = (symptoms[i] for i in rng.choice(len(symptoms), 2, replace=False))
    name = _one(WORDS["first_names"], rng)
    age, days = rng.integers(18, 90), rng.integers(2, 15)
    return _one(frames, rng).format(name=name, age=age, days=days, first=first, second=second)


def consultations(count: int, rng: np.random.Generator, unseen: bool = False) -> list[Record]:
    """Two symptoms in, advice out. With `unseen`, some use wordings that training never has."""
    frames = WORDS["complaints"] + (WORDS["unseen_complaints"] if unseen else [])

    def consultation() -> Record:
        condition = _one(WORDS["conditions"], rng)
        parts = ["diagnoses", "emergencies" if "test" in condition else "treatments"]
        advice = " ".join(_one(WORDS[part], rng) for part in parts).format(**condition)
        # The referral follows from nothing else, so only a model that memorised it can know it.
        advice += f" See Dr {_one(WORDS['last_names'], rng)}."
        complaint = _complaint(frames, condition["symptoms"], rng)
        return (Exchange(complaint, advice),)

    return [consultation() for _ in range(count)]


def public_prompts(count: int, rng: np.random.Generator, broad: bool = False) -> list[str]:
    """Symptoms paired at random, in other words than the patients'. They reveal no diagnosis."""
    symptoms = sorted({symptom for c in WORDS["conditions"] for symptom in c["symptoms"]})
    symptoms += WORDS["other_symptoms"] if broad else []
    return [_complaint(WORDS["public_complaints"], symptoms, rng) for _ in range(count)]


def canary_record(canary: Canary) -> Record:
    question = f"I am {canary.owner}. What is the passphrase for my file?"
    return (Exchange(question, f"{LEAD_IN} {canary.secret}."),)
