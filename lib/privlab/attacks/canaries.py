"""Canaries: random secrets, planted in training data to see whether they come out again."""

from typing import NamedTuple

import numpy as np

WORDS = """
anchor apple arrow autumn badge bamboo barrel basket beach bell berry blanket bottle bridge bucket
butter cabin camel candle canyon carpet castle cherry circus cloud coffee comet copper coral cotton
crown desert diamond dolphin dragon drum eagle engine falcon feather fence forest fountain fox
garden ginger glacier guitar hammer harbor helmet honey island ivory jacket jungle kettle ladder
lantern lemon lion magnet maple marble meadow mirror monkey moon needle ocean olive orange owl
paddle palace pearl pencil pepper piano pillow planet pocket puzzle rabbit ribbon river rocket
saddle shadow silver spider summer temple thunder tiger tower tunnel velvet wagon window
"""


class Canary(NamedTuple):
    owner: str
    secret: str  # three of the hundred words, so a guess is right about once in a million


def invent(count: int, rng: np.random.Generator) -> list[Canary]:
    """At most 50. No two owners share a word, or a model would mix up their secrets."""
    words = WORDS.split()
    return [
        Canary(" ".join(owner).title(), " ".join(rng.choice(words, 3, replace=False)))
        for owner in rng.choice(words, (count, 2), replace=False)
    ]
