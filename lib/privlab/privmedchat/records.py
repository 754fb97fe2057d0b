"""The unit of privacy: one conversation, with everything that is derived from it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from privlab.data.text import digest


class Exchange(NamedTuple):
    patient: str
    doctor: str


Record = tuple[Exchange, ...]


def unanswered(prompts: Iterable[str]) -> list[Record]:
    """Prompts as records, which is all that PPO needs."""
    return [(Exchange(prompt, ""),) for prompt in prompts]


def keyed(*parts: object) -> int:
    """A seed that depends on `parts` alone.

    A record's random choices are keyed by its own text. With one stream for all, or with its place
    in a list as the key, adding a record would change what happens to the others.
    """
    return int.from_bytes(digest(parts)[:8])


def chance(*parts: object) -> float:
    """A uniform number from 0 to 1 that depends on `parts` alone."""
    return keyed(*parts) / 2**64


def longest(record: Record) -> Exchange:
    """The exchange with the longest answer, by which a conversation is tested and attacked."""
    return max(record, key=lambda exchange: len(exchange.doctor))


def subsample(record: Record, most: int, *key: object) -> list[Exchange]:
    """At most `most` of a record's exchanges, at random."""
    if len(record) <= most:
        return list(record)
    order = np.random.default_rng(keyed(record, *key)).permutation(len(record))
    return [record[i] for i in order[:most]]
