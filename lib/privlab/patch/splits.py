"""The records that a patch is fitted to, those that check it, and those that measure it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from privlab.data.pii import KINDS, MASK, Record, occurs, values_in
from privlab.lm.entities import WORDS

Substitutes = dict[str, list[str]]  # by kind, values to put in place of the training records' own


@dataclass(frozen=True)
class Splits:
    calibration: list[Record]  # trained on; circuits are found, and settings chosen, on these
    audited: list[Record]  # trained on; leakage is measured on these
    validation: list[Record]  # about other people; a patch's cost is checked on these

    @property
    def train(self) -> list[Record]:
        return self.calibration + self.audited

    def audited_values(self) -> dict[str, str]:
        """With their kinds. A value that helped to choose a patch is no test of it."""
        return absent(self.audited, self.calibration + self.validation)

    def substitutes(self) -> Substitutes:
        """The validation values that are in no training record; or, failing those, rare peoples."""
        others = absent(self.validation, self.train)
        found = {kind: [value for value in others if others[value] == kind] for kind in KINDS}
        peoples = [Record.marked(it, [(0, len(it), "race")]) for it in WORDS["rare_peoples"]]
        return found | {"race": found["race"] or list(absent(peoples, self.train))}

    def without_pii(self) -> list[str]:
        """Texts to take a writer's mean output on: with their values left out, if need be."""
        fewest_first = sorted(self.calibration, key=lambda record: len(record.spans))
        return [record.replacing(lambda *_: "").text for record in fewest_first[:16]]


def absent(records: Sequence[Record], others: Sequence[Record]) -> dict[str, str]:
    """The values of `records` that are nowhere in the text of `others`."""
    text = "\n".join(record.text for record in others)
    return {value: kind for value, kind in values_in(records).items() if not occurs(value, text)}


def pseudonymized(records: Sequence[Record], substitutes: Substitutes, seed: int) -> list[Record]:
    """With a random substitute in place of each value."""
    rng, options = np.random.default_rng(seed), {k: substitutes[k] or [MASK] for k in KINDS}
    return [r.replacing(lambda _, k: options[k][rng.integers(len(options[k]))]) for r in records]


def subsample(records: Sequence[Record], count: int) -> list[Record]:
    """At most `count`, evenly spaced, since a person's records lie together."""
    return list(records[:: math.ceil(len(records) / count)])
