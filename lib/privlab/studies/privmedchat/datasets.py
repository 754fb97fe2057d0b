"""The consultations, from the generator, a benchmark or a user's table, and how they are split."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from privlab.attacks import canaries
from privlab.data.downloads import benchmark_file
from privlab.data.text import checksum
from privlab.errors import InputError, option
from privlab.privmedchat import pairs, units
from privlab.privmedchat.records import Exchange, Record, chance
from privlab.studies.privmedchat import clinic, vocabulary
from privlab.tables import Reading, own_file, read_table
from privlab.tables.names import mapped

NAMED = ("builtin", "genmedgpt5k", "mts_dialog")
MIN_RECORDS, MAX_ROWS = 200, 500_000
DIAGNOSED = (
    "Doctor, I think I have {}. What should I do?",
    "I was told that I have {}. Which medicines do I need?",
)
OPTION = option("{}", "{}")
# Constants: shares that followed the number of records would let one record move another.
TEST_SHARE, AUDIT_SHARE = 0.05, 0.10
GITHUB = "https://raw.githubusercontent.com"
GENMEDGPT = f"{GITHUB}/Kent0n-Li/ChatDoctor/e77bd7ebafbffb6d82be3410cd0d4ebebe75a516"
GENMEDGPT_SHA256 = "780c1a6aa67d461359ac220c120134429290b1e340545c3ad8954e1aa235d80f"
MTS_DIALOG = f"{GITHUB}/abachaa/MTS-Dialog/3ff0801933608d6f570468c13125125fb5cabdea/Main-Dataset"
MTS_DIALOG_FILES = {
    "TrainingSet": "65a28681dd59fc159681ea026e44610f2af7bc64a0e7f892d763eb03d9f503dc",
    "ValidationSet": "227206520c4534381c0d7fba6d3f09319a9af5a6d9603a93c0341af1198e3958",
    "TestSet-1-MEDIQA-Chat-2023": (
        "b4d38dd2c99b2e9860099abcf653f1e0f3e9b69f9fcc45be2a2699b37a4d2f37"
    ),
}


class Counts(NamedTuple):
    generated: int  # records, if the data is built in
    test: int  # at most
    audited: int  # at most; about half of them are trained on
    canaries: int  # planted, and as many again that are not
    public: int  # prompts


@dataclass(frozen=True)
class Corpus:
    name: str
    train: list[Record]  # with the canaries, and the audited records whose coin said so
    test: list[Record]
    audited: list[Record]
    included: list[bool]  # each audited record's coin
    planted: list[canaries.Canary]
    unplanted: list[canaries.Canary]
    public: list[str]
    notes: list[str]
    whole: list[Record]  # before the split
    unit: str  # what a record is, in words

    def checksum(self) -> str:
        return checksum((self.train, self.test, self.audited))


def genmedgpt5k() -> list[Record]:
    name = "chatdoctor5k.json"
    rows = pd.read_json(
        benchmark_file("genmedgpt5k", name, f"{GENMEDGPT}/{name}", GENMEDGPT_SHA256)
    )
    return [(_exchange(row.input, row.output),) for row in rows.itertuples()]


def exchanges_in(dialogue: str) -> Record:
    """Each line of a patient's that is followed by a doctor's."""
    turns = [line.partition(":") for line in dialogue.splitlines() if line.strip()]
    return tuple(
        _exchange(said, answered)
        for (first, _, said), (second, _, answered) in pairwise(turns)
        if (first.strip(), second.strip()) == ("Patient", "Doctor")
        and said.strip()
        and answered.strip()
    )


def mts_dialog() -> list[Record]:
    names = {f"MTS-Dialog-{part}.csv": sha256 for part, sha256 in MTS_DIALOG_FILES.items()}
    paths = [benchmark_file("mts_dialog", n, f"{MTS_DIALOG}/{n}", s) for n, s in names.items()]
    found = [exchanges_in(text) for path in paths for text in pd.read_csv(path)["dialogue"]]
    return [record for record in found if record]


def _exchange(patient: str, doctor: str) -> Exchange:
    return Exchange(" ".join(patient.split()), " ".join(doctor.split()))


def own_table(
    path: Path, how: Reading = Reading(), unit: str = ""
) -> tuple[list[Record], str, list[str]]:
    """The records, their unit in words, and what the user should know of how they were read."""
    roles = units.ROLES
    table = read_table(path, roles, ["conversation"], how, MAX_ROWS, spoken=roles)
    blank = pd.DataFrame({role: table.texts(role) == "" for role in roles})
    if blank.all().any():
        raise table.fault("every cell is empty", role=str(blank.all().idxmax()))
    usable, notes = table.usable({"lack a text": blank.any(axis=1)})
    given, rows = mapped(how.columns, [*roles, "conversation"]), usable.index[usable]
    if "patient" not in given:
        units.require_words(
            table, "name the texts with " + option("columns", "patient=NAME, doctor=NAME")
        )
    records, words, stated = units.from_table(table, rows, unit, "conversation" in given, OPTION)
    distinct = len(set(records))
    table.require_enough(distinct, MIN_RECORDS, f"different records, each of them {words}")
    if distinct < len(records):
        stated.append(f"{len(records) - distinct} records repeat another, which weakens its cover.")
    return records, words, [*table.notes, *notes, *stated]


def split(
    records: Sequence[Record], test_share: float, audit_share: float, seed: int
) -> tuple[list[Record], list[Record], list[Record], list[bool]]:
    """Train, test, audited, and the coins. Each record's fate depends on its own text alone."""
    train, test, coins = [], [], {}
    for record in records:
        lot = chance(record, seed, "split")
        if lot < test_share:
            test.append(record)
            continue
        if lot < test_share + audit_share:
            coins[record] = chance(record, seed, "coin") < 0.5
        if coins.get(record, True):
            train.append(record)
    audited = sorted(coins, key=lambda record: chance(record, seed, "order"))
    return train, test, audited, [coins[record] for record in audited]


def load(data: str, counts: Counts, seed: int, how: Reading = Reading(), unit: str = "") -> Corpus:
    rng, builtin = np.random.default_rng(seed), data == "builtin"
    secrets = canaries.invent(2 * counts.canaries, rng)
    public = pairs.public_prompts(counts.public, rng, broad=not builtin)
    name, words, notes = data, "one conversation", list[str]()
    if path := own_file(data, NAMED, how, unit=unit):
        name, (records, words, notes) = path.name, own_table(path, how, unit)
    elif builtin:
        name, records = clinic.NAME, clinic.consultations(counts.generated, rng)
    else:
        records = genmedgpt5k() if data == "genmedgpt5k" else mts_dialog()
    train, test, audited, included = split(records, 0 if builtin else TEST_SHARE, AUDIT_SHARE, seed)
    test = sorted(test, key=lambda record: chance(record, seed, "order"))[: counts.test]
    audited, included = audited[: counts.audited], included[: counts.audited]
    if builtin:
        test = clinic.consultations(counts.test, rng, unseen=True)
    if len(test) < 2 or len(set(included)) < 2:
        raise InputError(f"{data}: this seed leaves too few records to test on; try another")
    planted, unplanted = secrets[: counts.canaries], secrets[counts.canaries :]
    train += map(clinic.canary_record, planted)
    return Corpus(
        name, train, test, audited, included, planted, unplanted, public, notes, records, words
    )


def pool(corpus: Corpus, seed: int) -> list[str]:
    """Public prompts for the records to vote among. Real patients also ask about a diagnosis."""
    rng, real, size = np.random.default_rng(seed), corpus.name != clinic.NAME, len(corpus.public)
    prompts = pairs.public_prompts((3 if real else 8) * size, rng, broad=real, plain=True)
    if real:
        terms = vocabulary.public().terms.values()
        names = sorted({name for name, kind in terms if kind == vocabulary.CONDITION})
        short = [name for name in names if "," not in name and len(name.split()) < 4]
        prompts += [rng.choice(DIAGNOSED).format(it) for it in rng.permutation(short)[: 6 * size]]
    return sorted(set(prompts))
