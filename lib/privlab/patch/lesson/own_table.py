"""A user's table of documents, whose values may be marked."""

import ast
import json
from pathlib import Path
from typing import Any, NamedTuple

from privlab.patch.lesson.records import Record, Span
from privlab.tables import read_table

FEWEST_DOCUMENTS = 20
SPELLINGS = {
    **dict.fromkeys(["name", "person", "per"], "name"),
    **dict.fromkeys(["location", "loc", "gpe"], "location"),
    **dict.fromkeys(["race", "nationality", "norp"], "race"),
}


class Documents(NamedTuple):
    records: list[Record]
    marked: bool
    notes: list[str]  # what the user should know about how they were read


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


def _listed(cell: str) -> list[Any]:
    try:
        listed = json.loads(cell or "[]")
    except ValueError:  # pandas writes a column of lists as Python does
        listed = ast.literal_eval(cell.strip())
    if not isinstance(listed, list):
        raise TypeError("it is not a list")
    return listed


def _spans(listed: list[Any], text: str) -> tuple[Span, ...]:
    kept: list[Span] = []
    found = filter(None, (_span(each, text) for each in listed))
    for span in sorted(found, key=lambda span: (span.start, -span.end)):
        if not kept or span.start >= kept[-1].end:  # of two that overlap, the first stands
            kept.append(span)
    return tuple(kept)


def read(path: Path, columns: str = "") -> Documents:
    table = read_table(path, ["text"], ["spans"], columns, verbatim=True)  # spans count characters
    texts, marks = table.texts("text"), table.texts("spans")
    worded = texts.map(lambda text: any(map(str.isalnum, text))).astype(bool)
    repeated = texts.duplicated() & worded
    records, unused = [], 0
    for row, text in texts[worded & ~repeated].items():
        try:
            records.append(Record(text, _spans(listed := _listed(marks[row]), text)))
        except (ValueError, TypeError, KeyError, SyntaxError, OverflowError) as error:
            wanted = 'must be JSON such as [[0, 7, "name"]]'
            raise table.fault(f"{wanted}: {error}", row, "spans") from None
        unused += len(listed) - len(records[-1].spans)
    counts = {
        "rows have no text, and are left out": (~worded).sum(),
        "rows repeat an earlier text, and are left out": repeated.sum(),
        "marks have another label or overlap an earlier one, and are ignored": unused,
    }
    notes = [f"{count:,} {what}." for what, count in counts.items() if count]
    if (marked := "spans" in table.roles) and not any(record.spans for record in records):
        raise table.fault(f"it has none of the labels {', '.join(SPELLINGS)}", role="spans")
    if len(records) < FEWEST_DOCUMENTS:
        needs = f"{len(records)} different texts; the study needs {FEWEST_DOCUMENTS}."
        raise table.fault(" ".join([needs, *notes]), role="text")
    return Documents(records, marked, notes)
