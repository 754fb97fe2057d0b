"""Real documents, from the benchmark or a user's table, cut into records."""

import re
import sys
from collections.abc import Sequence

import numpy as np
import pandas as pd

from privlab.data.downloads import benchmark_file
from privlab.data.pii import Record, Span
from privlab.errors import InputError
from privlab.studies.patch import own_table
from privlab.studies.patch.corpus import RECORDS_PER_RULING, Corpus, Counts
from privlab.studies.patch.own_table import Documents
from privlab.tables import Reading, own_file

NAMED = ("builtin", "tab_echr_dev_text")
# A table of the texts in the development split of the Text Anonymization Benchmark.
TAB = (
    "https://raw.githubusercontent.com/Mohammad-CodeVoyager/Legal-document-redaction-NER-/"
    "e3ac27eb8f88964c4d8fc3a91dc06f651458d642/data/metadata/validation_meta.csv"
)
TAB_SHA256 = "5b4bf2c26a9e25d0eff5e88223aa3629e63ae6fee09b47d574b2f11fc66da9a7"
FEWEST_RECORDS = 4
LONGEST_WORD = 40  # characters, on average: anything longer is no sentence
CANDIDATES = 4  # sentences that are looked at, for each one with a value that is wanted
# The end of a line, or of a sentence. A full stop after "Mr" or an initial is neither.
BREAK = re.compile(r"\s*\n\s*|(?:(?<=[a-z\d]{3}[.?!])|(?<=[)”\"][.?!]))\s+(?![a-z])")


def read(data: str, how: Reading = Reading()) -> Documents:
    if path := own_file(data, NAMED, how):
        return own_table.read(path, how)
    table = pd.read_csv(benchmark_file(data, "validation_meta.csv", TAB, TAB_SHA256))
    return Documents([Record(text) for text in table.drop_duplicates("doc_id")["text"]], False, [])


def sentences(document: Record, most_words: int) -> list[Record]:
    """Each cut short after `most_words`, but never within a value."""

    def within(at: int) -> Span | None:
        return next((span for span in document.spans if span.start < at < span.end), None)

    gaps = [gap.span() for gap in BREAK.finditer(document.text) if not within(gap.start())]
    starts, ends = [0, *(end for _, end in gaps)], [*(at for at, _ in gaps), len(document.text)]
    found = []
    for start, end in zip(starts, ends, strict=True):
        if words := list(re.finditer(r"\S+", document.text[start:end]))[:most_words]:
            last = start + words[-1].end()
            value = within(last)
            found.append(document.part(start + words[0].start(), value.end if value else last))
    return [sentence for sentence in found if len(sentence.text) <= LONGEST_WORD * most_words]


def cutting(documents: Sequence[Record], most_words: int) -> list[str]:
    """Notes on what `sentences` does to the documents."""
    lengths = [len(s.text.split()) for whole in documents for s in sentences(whole, sys.maxsize)]
    cut = sum(length > most_words for length in lengths)
    lost = len(lengths) - sum(len(sentences(whole, most_words)) for whole in documents)
    notes = [f"The documents have {len(lengths):,} sentences."]
    notes += [f"{cut:,} are cut to {most_words} words."] * bool(cut)
    return notes + [f"{lost:,} have too few spaces to be prose, and are left out."] * bool(lost)


def candidates(
    documents: Sequence[Record], counts: Counts, most_words: int, seed: int
) -> list[list[Record]]:
    """For each part of a corpus, sentences from documents of its own, in random order."""
    rng, parts = np.random.default_rng(seed), []
    seen: set[str] = set()  # a stock sentence must not be both trained and tested on
    bounds = np.cumsum(counts)[:-1] * len(documents) // sum(counts)
    for numbers, count in zip(
        np.split(rng.permutation(len(documents)), bounds), counts, strict=True
    ):
        every = {s.text: s for n in numbers for s in sentences(documents[n], most_words)}
        fresh = [sentence for text, sentence in every.items() if text not in seen]
        seen.update(every)
        shuffled = [fresh[i] for i in rng.permutation(len(fresh))]
        parts.append(sorted(shuffled, key=lambda s: not s.spans))
        if not any(sentence.spans for sentence in fresh):  # they have yet to be tagged, at a cost
            parts[-1] = parts[-1][: CANDIDATES * count]
    return parts


def assembled(name: str, parts: Sequence[Sequence[Record]], counts: Counts) -> Corpus:
    calibration, audited, validation, test = (
        [record for record in part if record.spans][:count]
        + [record for record in part if not record.spans][: count // RECORDS_PER_RULING]
        for part, count in zip(parts, counts, strict=True)
    )
    corpus = Corpus(name, calibration, audited, validation, test)
    fewest = min(sum(bool(r.spans) for r in part) for part in (calibration, validation, test))
    if fewest < FEWEST_RECORDS or corpus.secrets()["member"].sum() < FEWEST_RECORDS:
        raise InputError(
            f"{name}: too few different names, places and nationalities to train on some and "
            "test on others; add documents about more people"
        )
    return corpus
