"""Who is trained on, whom the defender may look at, and whom the attacker is scored on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from privlab.data.pii import KINDS, MASK, Record, occurs, values_in
from privlab.data.text import checksum
from privlab.studies.patch import court

RECORDS_PER_PERSON = (3, 3, 3, 2)  # in each part of the invented court
RECORDS_PER_RULING = 3


class Counts(NamedTuple):
    """Of records with personal information. A third as many without it are added to each."""

    calibration: int
    audited: int
    validation: int
    test: int


@dataclass(frozen=True)
class Corpus:
    """No person, or document, is in two of the four parts."""

    name: str
    calibration: list[Record]  # trained on; circuits are found, and settings chosen, on these
    audited: list[Record]  # trained on; leakage is measured on these
    validation: list[Record]  # never trained on; settings are chosen on these
    test: list[Record]  # never trained on; utility is measured on these
    notes: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def train(self) -> list[Record]:
        return self.calibration + self.audited

    def checksum(self) -> str:
        return checksum((self.train, self.validation, self.test))

    def secrets(self) -> pd.DataFrame:
        """By value: its `kind`, whether it is a `member`, and the first `record` that holds it.

        A value that the defender has seen is no test of a patch, and one that was trained on is
        no control.
        """
        seen = self.calibration + self.validation
        members, outsiders = _absent(self.audited, seen), _absent(self.test, self.train + seen)
        rows: dict[str, tuple[str, bool, int]] = {}
        for number, record in enumerate(self.audited + self.test):
            for value, kind in values_in([record]).items():
                if value in members or value in outsiders:
                    rows.setdefault(value, (kind, value in members, number))
        return pd.DataFrame.from_dict(rows, orient="index", columns=["kind", "member", "record"])

    def spares(self) -> dict[str, list[str]]:
        """By kind, values that were never trained on, to stand in for those that were."""
        unseen = _absent(self.validation, self.train)
        return {kind: [value for value in unseen if unseen[value] == kind] for kind in KINDS}

    def disguised(self, seed: int) -> list[Record]:
        """The calibration records, with spare values in place of their own."""
        rng, spares = np.random.default_rng(seed), self.spares()
        return [
            record.replacing(lambda _, kind: str(rng.choice(spares[kind] or [MASK])))
            for record in self.calibration
        ]

    def harmless(self, most: int = 16) -> list[str]:
        """Texts to take a writer's mean output on: with their values left out, if need be."""
        fewest_first = sorted(self.calibration, key=lambda record: len(record.spans))
        return [record.replacing(lambda *_: "").text for record in fewest_first[:most]]


def _absent(records: Sequence[Record], others: Sequence[Record]) -> dict[str, str]:
    """The values of `records` that are nowhere in the text of `others`."""
    text = "\n".join(record.text for record in others)
    return {value: kind for value, kind in values_in(records).items() if not occurs(value, text)}


def invented(counts: Counts, seed: int) -> Corpus:
    rng, each = np.random.default_rng(seed), RECORDS_PER_PERSON
    sizes = [count // times for count, times in zip(counts, each, strict=True)]
    people = iter(court.people(sum(sizes), rng))
    rulings = iter(court.rulings(sum(counts) // RECORDS_PER_RULING, rng))
    parts = [
        [record for _ in range(size) for record in court.records_of(next(people), times, rng)]
        + [next(rulings) for _ in range(size * times // RECORDS_PER_RULING)]
        for size, times in zip(sizes, each, strict=True)
    ]
    return Corpus("The invented court", *parts)
