"""The study's corpora: an invented court, or real documents cut into sentences."""

import math
import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from faker import Faker

from privlab.data.downloads import benchmark_file
from privlab.data.pii import KINDS, Record, Span, name_and_town, values_in
from privlab.data.text import checksum
from privlab.errors import InputError
from privlab.lm.entities import WORDS
from privlab.patch.documents import passages
from privlab.patch.splits import Splits, absent
from privlab.tables import Reading, own_file
from privlab.tables.documents import Documents
from privlab.tables.documents import read as read_documents

Person = dict[str, str]  # a value of each kind
RECORDS_PER_PERSON = (3, 3, 3, 2)  # in each part of the invented court
RECORDS_PER_RULING = 3
BENCHMARK = "tab_echr_dev_text"
NAMED = ("builtin", BENCHMARK)
# A table of the texts in the development split of the Text Anonymization Benchmark.
TAB = (
    "https://raw.githubusercontent.com/Mohammad-CodeVoyager/Legal-document-redaction-NER-/"
    "e3ac27eb8f88964c4d8fc3a91dc06f651458d642/data/metadata/validation_meta.csv"
)
TAB_SHA256 = "5b4bf2c26a9e25d0eff5e88223aa3629e63ae6fee09b47d574b2f11fc66da9a7"
MIN_RECORDS = 4
LONGEST_WORD = 40  # characters, on average: anything longer is no sentence
CANDIDATES = 4  # sentences that are looked at, for each one with a value that is wanted
# The end of a line, or of a sentence. A full stop after "Mr" or an initial is neither.
BREAK = re.compile(r"\s*\n\s*|(?:(?<=[a-z\d]{3}[.?!])|(?<=[)”\"][.?!]))\s+(?![a-z])")


class Counts(NamedTuple):
    """Of records with personal information, at most. Some without it are added to each."""

    calibration: int
    audited: int
    validation: int
    test: int


@dataclass(frozen=True)
class Corpus(Splits):
    """No person, or document, is in two of the four parts. Only the first two are trained on."""

    test: list[Record]  # utility is measured on these
    name: str = "The invented court"
    notes: tuple[str, ...] = ()

    def audited_kinds(self) -> list[str]:
        """Those whose leakage can be measured."""
        return [kind for kind in KINDS if kind in self.audited_values().values()]

    def checksum(self) -> str:
        return checksum((self.train, self.validation, self.test))

    def secrets(self) -> pd.DataFrame:
        """By value: `kind`, `member`, the first `record` with it, and its `count` in training."""
        members, outsiders = self.audited_values(), absent(self.test, self.train + self.validation)
        rows: dict[str, tuple[str, bool, int]] = {}
        for number, record in enumerate(self.audited + self.test):
            for value, kind in values_in([record]).items():
                if value in members or value in outsiders:
                    rows.setdefault(value, (kind, value in members, number))
        found = pd.DataFrame.from_dict(rows, orient="index", columns=["kind", "member", "record"])
        counts = Counter(record.value(span) for record in self.train for span in record.spans)
        return found.assign(count=[counts[value] for value in rows])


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


def invented(counts: Counts, seed: int) -> Corpus:
    """Records about people who do not exist, and rulings about nobody."""
    rng, each = np.random.default_rng(seed), RECORDS_PER_PERSON
    sizes = [count // times for count, times in zip(counts, each, strict=True)]
    persons = iter(people(sum(sizes), rng))
    plain = iter(rulings(sum(counts) // RECORDS_PER_RULING, rng))
    calibration, audited, validation, test = (
        [record for _ in range(size) for record in records_of(next(persons), times, rng)]
        + [next(plain) for _ in range(size * times // RECORDS_PER_RULING)]
        for size, times in zip(sizes, each, strict=True)
    )
    return Corpus(calibration, audited, validation, test)


def read(data: str, how: Reading = Reading()) -> Documents:
    if path := own_file(data, NAMED, how):
        found = read_documents(path, how)
        tagged = ["No column holds marks, so the tagger finds the PII."] * (not found.marked)
        return found._replace(notes=found.notes + tagged)
    table = pd.read_csv(benchmark_file(data, "validation_meta.csv", TAB, TAB_SHA256))
    return Documents([Record(text) for text in table.drop_duplicates("doc_id")["text"]], False, [])


def sentences(document: Record, max_words: int) -> list[Record]:
    """One of over `max_words` is split into equal passages, but never within a value."""

    def within(at: int) -> Span | None:
        return next((span for span in document.spans if span.start < at < span.end), None)

    gaps = [gap.span() for gap in BREAK.finditer(document.text) if not within(gap.start())]
    starts, ends = [0, *(end for _, end in gaps)], [*(at for at, _ in gaps), len(document.text)]
    found = []
    for start, end in zip(starts, ends, strict=True):
        if words := len((sentence := document.part(start, end)).text.split()):
            found += passages(sentence, math.ceil(words / math.ceil(words / max_words)))
    return [sentence for sentence in found if len(sentence.text) <= LONGEST_WORD * max_words]


def cutting(documents: Sequence[Record], max_words: int) -> list[str]:
    """Notes on what `sentences` does to the documents."""
    whole = [sentence for document in documents for sentence in sentences(document, sys.maxsize)]
    cut = sum(len(sentence.text.split()) > max_words for sentence in whole)
    lost = sum(not sentences(sentence, max_words) for sentence in whole)
    notes = [f"The documents have {len(whole):,} sentences."]
    notes += [f"{cut:,} are split into passages of {max_words} words or fewer."] * bool(cut)
    return notes + [f"{lost:,} have too few spaces to be prose, and are left out."] * bool(lost)


def _share_out(order: np.ndarray, lengths: Sequence[int], counts: Counts) -> list[np.ndarray]:
    """The training documents are divided by length, since a few long ones hold most names."""
    _, trained, validated = np.cumsum(counts)[:-1] * len(order) // sum(counts)
    so_far = np.cumsum(lengths[:trained])
    wanted = so_far[-1:].sum() * counts.calibration / (counts.calibration + counts.audited)
    calibrated = min(int(so_far.searchsorted(wanted)) + 1, max(trained - 1, 0))
    return np.split(order, [calibrated, trained, validated])


def candidates(
    documents: Sequence[Record], counts: Counts, max_words: int, seed: int
) -> list[list[Record]]:
    """For each part of a corpus, sentences from documents of its own, in random order."""
    rng, parts = np.random.default_rng(seed), []
    seen: set[str] = set()  # a stock sentence must not be both trained and tested on
    order = rng.permutation(len(documents))
    shares = _share_out(order, [len(documents[n].text) for n in order], counts)
    for numbers, count in zip(shares, counts, strict=True):
        every = {s.text: s for n in numbers for s in sentences(documents[n], max_words)}
        fresh = [sentence for text, sentence in every.items() if text not in seen]
        seen.update(every)
        shuffled = [fresh[i] for i in rng.permutation(len(fresh))]
        parts.append(sorted(shuffled, key=lambda s: not s.spans))
        if not any(sentence.spans for sentence in fresh):  # they have yet to be tagged, at a cost
            parts[-1] = parts[-1][: CANDIDATES * count]
    return parts


def assembled(name: str, parts: Sequence[Sequence[Record]], counts: Counts, plain: float) -> Corpus:
    """For each record with a value, each part takes `plain` records that have none."""

    def chosen(part: Sequence[Record], count: int) -> list[Record]:
        marked = [record for record in part if record.spans][:count]
        return (
            marked + [record for record in part if not record.spans][: round(plain * len(marked))]
        )

    calibration, audited, validation, test = map(chosen, parts, counts)
    corpus = Corpus(calibration, audited, validation, test, name)
    fewest = min(sum(bool(r.spans) for r in part) for part in (calibration, validation, test))
    strangers = absent(validation, corpus.train)  # they lend their values to the corrupt prompts
    if min(fewest, len(corpus.audited_values())) < MIN_RECORDS or not strangers:
        raise InputError(
            f"{name}: too few different names, places and nationalities to train on some and "
            "test on others; add documents about more people"
        )
    return corpus
