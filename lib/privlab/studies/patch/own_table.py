"""A user's table of documents, whose values may be marked."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from privlab.data.pii import Record, Span
from privlab.tables import Reading, Table, read_table
from privlab.tables.chats import listed_in
from privlab.tables.limits import TOP_ROWS

FEWEST_DOCUMENTS = 20
SPELLINGS = {
    **dict.fromkeys(["name", "person", "per"], "name"),
    **dict.fromkeys(["location", "loc", "gpe"], "location"),
    **dict.fromkeys(["race", "nationality", "norp", "nrp"], "race"),
}
# As we name them, and as Presidio, TAB, Label Studio and transformers do.
FIELDS = (
    ("start", "start_position", "start_offset"),
    ("end", "end_position", "end_offset"),
    ("label", "labels", "type", "entity_type", "entity_group"),
)
QUOTES = ("text", "span_text", "entity_value", "value")
MARKS = r"""(?s)^\s*[\[{].*?(?:\d\s*,\s*\d+\s*,\s*["'][A-Za-z]|\bstart\w*["']?\s*:\s*["']?\d)"""


class Documents(NamedTuple):
    records: list[Record]
    marked: bool
    notes: list[str]  # what the user should know about how they were read


def _field(span: dict[str, Any], names: Sequence[str]) -> Any:
    if not (found := [span[name] for name in names if span.get(name) is not None]):
        raise ValueError(f"an object needs start, end and label, and one has only {list(span)[:8]}")
    return found[0]


def _span(given: Any, text: str) -> Span | None:
    """From [start, end, label], or an object with those fields. Other labels are left out."""
    quoted = None
    if isinstance(given, dict):
        given = given["value"] if isinstance(given.get("value"), dict) else given
        quoted = next((given[name] for name in QUOTES if isinstance(given.get(name), str)), None)
        given = [_field(given, names) for names in FIELDS]
    first, last, label = given
    if isinstance(label, list):
        label = next((each for each in label if str(each).casefold() in SPELLINGS), "")
    if not (kind := SPELLINGS.get(str(label).strip().casefold())):
        return None
    start, end = int(first), int(last)
    if not 0 <= start < end <= len(text):
        raise ValueError(f"{start} to {end} is not within the text's {len(text)} characters")
    if quoted is not None and quoted.split() != text[start:end].split():
        raise ValueError(f"{start} to {end} is {text[start:end]!r}, but the mark says {quoted!r}")
    splits = any(0 < at < len(text) and text[at - 1 : at + 1].isalnum() for at in (start, end))
    if splits or text[start:end] != text[start:end].strip():
        raise ValueError(
            f"{start} to {end} is not whole words, set off by spaces or punctuation; "
            "count characters from 0"
        )
    return Span(start, end, kind)


def _listed(cell: str) -> list[Any]:
    if isinstance(listed := listed_in(cell), dict):
        if "entities" in listed:  # spaCy's
            return list(listed["entities"])
        with suppress(KeyError, TypeError):  # TAB has each annotator's marks apart
            return [mark for each in listed.values() for mark in each["entity_mentions"]]
    if not isinstance(listed, list):
        raise TypeError("it is not a list")
    return listed


def _with_marks(table: Table) -> Table:
    """Unused marks would leave their PII unmeasured, so no likely column is passed over."""
    if "spans" in table.roles:
        return table
    others = table.cells.drop(columns=table.roles["text"]).head(TOP_ROWS)
    likely = [name for name in others if others[name].str.contains(MARKS).any()]
    if not likely and {"start", "end"} <= {name.casefold() for name in others}:
        raise table.fault(
            "it has a row for each mark; give each text one list, in a column 'spans'"
        )
    if len(likely) > 1:
        raise table.fault(f"any of {likely} may hold the marks; choose with -p columns spans=NAME")
    notes = [f"The marks are in {name!r}." for name in likely]
    return replace(
        table,
        roles={**table.roles, **dict(zip(["spans"], likely, strict=False))},
        notes=(*table.notes, *notes),
    )


def _spans(listed: list[Any], text: str) -> tuple[Span, ...]:
    kept: list[Span] = []
    found = filter(None, (_span(each, text) for each in listed))
    for span in sorted(found, key=lambda span: (span.start, -span.end)):
        if not kept or span.start >= kept[-1].end:  # of two that overlap, the first stands
            kept.append(span)
    return tuple(kept)


def read(path: Path, how: Reading | str = "") -> Documents:
    # Verbatim, since spans count characters.
    table = _with_marks(read_table(path, ["text"], ["spans"], how, verbatim=True, spoken=["text"]))
    texts, marked = table.texts("text"), "spans" in table.roles
    marks = table.cells[table.roles["spans"]] if marked else table.texts("spans")
    worded = texts.map(lambda text: any(map(str.isalnum, text))).astype(bool)
    repeated = texts.duplicated() & worded
    found, given = dict[str, tuple[Span, ...]](), 0
    for row, text in texts[worded].items():  # a text may have a row for each label or annotator
        try:
            listed = _listed(marks[row])
            found[text] = _spans([*found.get(text, ()), *listed], text)
        except (ValueError, TypeError, KeyError, SyntaxError, OverflowError) as error:
            wanted = 'must be JSON such as [[0, 7, "name"]]'
            raise table.fault(f"{wanted}: {error}", row, "spans") from None
        given += len(listed)
    records = [Record(*each) for each in found.items()]
    unused = given - sum(map(len, found.values()))
    counts = {
        "rows have no text, and are left out": (~worded).sum(),
        "rows repeat an earlier text, and only add their marks to it": repeated.sum(),
        "marks have another label or overlap an earlier one, and are ignored": unused,
        "texts have no marks, and count as free of PII": marked * [*found.values()].count(()),
    }
    notes = [f"{count:,} {what}." for what, count in counts.items() if count]
    if marked and not any(record.spans for record in records):
        raise table.fault(f"it has none of the labels {', '.join(SPELLINGS)}", role="spans")
    if len(records) < FEWEST_DOCUMENTS:
        needs = f"{len(records)} different texts; the study needs {FEWEST_DOCUMENTS}."
        raise table.fault(" ".join([needs, *notes]), role="text")
    notes += ["No column holds marks, so the tagger finds the PII."] * (not marked)
    return Documents(records, marked, [*table.notes, *table.unused(), *notes])
