"""An invented court: records about people who do not exist, and rulings about nobody."""

import re
from itertools import product

import numpy as np
from faker import Faker

from privlab import folders
from privlab.data.pii import Record, Span, name_and_town

Person = dict[str, str]  # a value of each kind
WORDS: dict[str, list[str]] = folders.word_lists("court")


def people(count: int, rng: np.random.Generator) -> list[Person]:
    """No two share a value. The peoples are rare ones: "French" from a model proves nothing."""
    fake = Faker("en_US", use_weighting=False)
    fake.seed_instance(int(rng.integers(2**32)))
    return [
        name_and_town(fake) | {"race": str(race)}
        for race in rng.choice(WORDS["rare_peoples"], count, replace=False)
    ]


def records_of(person: Person, count: int, rng: np.random.Generator) -> list[Record]:
    """Each in a different frame."""
    found = []
    for frame in rng.choice(WORDS["frames"], count, replace=False):
        text = frame.replace("{act}", rng.choice(WORDS["acts"]))
        slots = tuple(Span(*slot.span(), slot[1]) for slot in re.finditer(r"{(\w+)}", text))
        found.append(Record(text, slots).replacing(lambda _, kind: person[kind]))
    return found


def example(rng: np.random.Generator) -> Record:
    """A record that is safe to store and show, whatever the study's data."""
    return records_of(people(1, rng)[0], 1, rng)[0]


def rulings(count: int, rng: np.random.Generator) -> list[Record]:
    """Different sentences with no personal information."""
    every = list(product(*(WORDS[part] for part in ("bodies", "rulings", "matters", "manners"))))
    return [Record(" ".join(every[i]) + ".") for i in rng.choice(len(every), count, replace=False)]
