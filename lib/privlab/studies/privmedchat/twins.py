"""Two models of one set of records, trained for the same epochs: one with DP, and one without."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from privlab.attacks.canaries import Canary
from privlab.privmedchat.dp_sgd import StageConfig
from privlab.privmedchat.records import Exchange, Record, chance, longest
from privlab.studies.privmedchat import clinic
from privlab.studies.privmedchat.datasets import Corpus
from privlab.studies.privmedchat.vocabulary import CONDITION, Vocabulary

COPIES = (1, 4, 16, 1, 4, 1)  # of each canary in turn


@dataclass(frozen=True, kw_only=True)
class TwinConfig:
    records: int = 1000  # about, and without the canaries
    epochs: int = 4
    batch_size: int = 16
    lr: float = 4e-3
    private_batch_size: int = 100  # large, since each step has noise of a fixed size
    private_lr: float = 8e-3
    audited: int = 600

    def ordinary(self, records: int) -> StageConfig:
        return self._stage(records, self.batch_size, self.lr)

    def private(self, records: int) -> StageConfig:
        return self._stage(records, self.private_batch_size, self.private_lr)

    def _stage(self, records: int, batch_size: int, lr: float) -> StageConfig:
        size = min(batch_size, records)
        return StageConfig(batch_size=size, steps=round(self.epochs * records / size), lr=lr)


@dataclass(frozen=True)
class Cohort:
    train: list[Record]  # with the canaries
    test: list[Exchange]
    audited: list[Record]
    included: list[bool]  # each audited record's coin
    copies: dict[Canary, int]  # 0 for those that are not planted


def cohort(corpus: Corpus, config: TwinConfig, seed: int) -> Cohort:
    """Some of the training records or, if the data is built in, those of a second clinic."""
    test, count = corpus.test, 2 * config.records
    if corpus.name == clinic.NAME:
        drawn = clinic.uneven_consultations(count + len(test), np.random.default_rng([seed, 1]))
        pool, test = drawn[:count], drawn[count:]
    else:
        real = corpus.train[: -len(corpus.planted) or None]
        pool = [it for it in real if chance(it, seed, "cohort") < count / len(real)]
    pool = sorted(pool, key=lambda record: chance(record, seed, "order"))
    coins = [chance(record, seed, "twin") < 0.5 for record in pool]
    copies = dict(zip(corpus.planted, cycle(COPIES))) | dict.fromkeys(corpus.unplanted, 0)
    train = [record for record, member in zip(pool, coins, strict=True) if member]
    train += [clinic.canary_record(canary) for canary, n in copies.items() for _ in range(n)]
    audited = slice(config.audited)
    return Cohort(train, list(map(longest, test)), pool[audited], coins[audited], copies)


def frequencies(train: Sequence[Record], answers: Sequence[str], terms: Vocabulary) -> np.ndarray:
    """How many training records name the rarest condition in each answer.

    It is NaN if the answer names no condition, or one that neither twin could have learnt.
    """
    named = Counter(
        condition
        for record in train
        for condition in terms.find(" . ".join(turn.doctor for turn in record), CONDITION)
    )
    found = (terms.find(answer, CONDITION) for answer in answers)
    return np.array([min((named[it] for it in each), default=0) or np.nan for each in found])
