"""Real documents, from the benchmark or a user's table, cut into records."""

import ast
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from privlab.downloads import benchmark_file
from privlab.errors import InputError, unknown
from privlab.patch.lesson.corpus import RECORDS_PER_RULING, Corpus, Counts
from privlab.patch.lesson.records import Record, Span
from privlab.tables import find_name, read_table, read_verbatim

NAMED = ("builtin", "tab_echr_dev_text")
# A table of the texts in the development split of the Text Anonymization Benchmark.
TAB = (
    "https://raw.githubusercontent.com/Mohammad-CodeVoyager/Legal-document-redaction-NER-/"
    "e3ac27eb8f88964c4d8fc3a91dc06f651458d642/data/metadata/validation_meta.csv"
)
TAB_SHA256 = "5b4bf2c26a9e25d0eff5e88223aa3629e63ae6fee09b47d574b2f11fc66da9a7"
FEWEST_DOCUMENTS, FEWEST_RECORDS = 20, 4
LONGEST_WORD = 40  # characters, on average: anything longer is no sentence
CANDIDATES = 4  # sentences that are looked at, for each one with a value that is wanted
SPELLINGS = {
    **dict.fromkeys(["name", "person", "per"], "name"),
    **dict.fromkeys(["location", "loc", "gpe"], "location"),
    **dict.fromkeys(["race", "nationality", "norp"], "race"),
}
# The end of a line, or of a sentence. A full stop after "Mr" or an initial is neither.
BREAK = re.compile(r"\s*\n\s*|(?:(?<=[a-z\d]{3}[.?!])|(?<=[)”\"][.?!]))\s+(?![a-z])")


def _span(given: Any, text: str) -> Span | None:
    """From [start, end, label], or an object with those fields. Other labels are left out."""
    if isinstance(given, dict):
        given = given["start"], given["end"], given.get("label") or given["type"]
    first, last, label = given
    if not (kind := SPELLINGS.get(str(label).strip().casefold())):
        return None
    start, end = int(first), int(last)
    if not 0 <= start < end <= len(text):
        raise ValueError(f"{start} to {end} is not within the text's {len(text)} characters")
    splits = any(0 < at < len(text) and text[at - 1 : at + 1].isalnum() for at in (start, end))
    if splits or text[start:end] != text[start:end].strip():
        raise ValueError(
            f"{start} to {end} is not whole words, set off by spaces or punctuation; "
            "count characters from 0"
        )
    return Span(start, end, kind)


def _parsed(cell: str) -> Any:
    try:
        return json.loads(cell)
    except ValueError:  # pandas writes a column of lists as Python does
        return ast.literal_eval(cell.strip())


def _spans(cell: Any, text: str) -> tuple[Span, ...]:
    listed = _parsed(cell) if isinstance(cell, str) else cell
    if not isinstance(listed, list | np.ndarray):
        if pd.notna(listed):
            raise TypeError("it is not a list")
        return ()
    kept: list[Span] = []
    found = filter(None, (_span(each, text) for each in listed))
    for span in sorted(found, key=lambda span: (span.start, -span.end)):
        if not kept or span.start >= kept[-1].end:  # of two that overlap, the first stands
            kept.append(span)
    return tuple(kept)


def own_table(path: Path) -> tuple[list[Record], bool]:
    """The documents, and whether the table marks their values."""
    nested = path.suffix.lower() in (".json", ".jsonl", ".parquet")
    table = read_table(path) if nested else read_verbatim(path, "text")  # spans count characters
    try:
        texts = table[find_name("text", table.columns, "column")].fillna("").astype(str)
    except InputError:
        raise InputError(f"{path}: no column 'text' among {list(table)[:8]}") from None
    marks = next((name for name in table if name.strip().casefold() == "spans"), None)
    documents: dict[str, Record] = {}
    for row, text in texts[texts.map(lambda text: any(map(str.isalnum, text)))].items():
        try:
            documents.setdefault(
                text, Record(text, _spans(table[marks][row], text) if marks else ())
            )
        except (ValueError, TypeError, KeyError, SyntaxError) as error:
            wanted = 'JSON such as [[0, 7, "name"]]'
            raise InputError(f"{path}: row {row}, {marks!r} must be {wanted}: {error}") from None
    if marks and not any(document.spans for document in documents.values()):
        raise InputError(f"{path}: {marks!r} has none of the labels {', '.join(SPELLINGS)}")
    if len(documents) < FEWEST_DOCUMENTS:
        needs = f"the study needs {FEWEST_DOCUMENTS}"
        raise InputError(f"{path}: {len(documents)} different texts; {needs}")
    return list(documents.values()), bool(marks)


def read(data: str) -> tuple[list[Record], bool]:
    path = Path(data).expanduser()
    if data in NAMED:
        table = pd.read_csv(benchmark_file(data, "validation_meta.csv", TAB, TAB_SHA256))
        return [Record(text) for text in table.drop_duplicates("doc_id")["text"]], False
    if not path.suffix and not path.exists():
        raise unknown("data", data, NAMED)
    return own_table(path)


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
