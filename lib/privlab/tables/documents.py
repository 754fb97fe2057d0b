"""A user's table of documents, whose values may be marked."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from privlab.data.pii import Record, Span
from privlab.errors import InputError, option
from privlab.tables.limits import TOP_ROWS
from privlab.tables.reading import Reading, read_table
from privlab.tables.spans import BAD_MARKS, SPELLINGS, marks_in, spans_of
from privlab.tables.table import Table

MIN_DOCUMENTS = 20
MARKS = r"""(?s)^\s*[\[{].*?(?:\d\s*,\s*\d+\s*,\s*["'][A-Za-z]|\bstart\w*["']?\s*:\s*["']?\d)"""


class Documents(NamedTuple):
    records: list[Record]
    marked: bool
    notes: list[str]  # what the user should know about how they were read
    rows: Sequence[int] = ()  # where each record first stands in its file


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
        raise table.fault(
            f"any of {likely} may hold the marks; choose with {option('columns', 'spans=NAME')}"
        )
    notes = [f"The marks are in {name!r}." for name in likely]
    return replace(
        table,
        roles={**table.roles, **dict(zip(["spans"], likely, strict=False))},
        notes=(*table.notes, *notes),
    )


def read(
    path: Path, how: Reading = Reading(), *, fewest: int = MIN_DOCUMENTS, any_label: bool = False
) -> Documents:
    try:  # verbatim, since spans count characters
        table = read_table(path, ["text"], ["spans"], how, verbatim=True, spoken=["text"])
    except InputError as error:
        if path.suffix.lower() not in (".txt", ".md") or not path.is_file():
            raise
        advice = "Plain text does not say where one document ends, so this is read as a table"
        raise InputError(f"{error}. {advice}: save it as CSV, with a column named text") from None
    table = _with_marks(table)
    texts, marked = table.texts("text"), "spans" in table.roles
    marks = table.cells[table.roles["spans"]] if marked else table.texts("spans")
    worded = texts.map(lambda text: any(map(str.isalnum, text))).astype(bool)
    repeated = texts.duplicated() & worded
    found, given = dict[str, tuple[Span, ...]](), 0
    for row, text in texts[worded].items():  # a text may have a row for each label or annotator
        try:
            listed = marks_in(marks[row])
            found[text] = spans_of([*found.get(text, ()), *listed], text, any_label)
        except BAD_MARKS as error:
            wanted = 'must be JSON such as [[0, 7, "name"]]'
            raise table.fault(f"{wanted}: {error}", row, "spans") from None
        given += len(listed)
    records = [Record(*each) for each in found.items()]
    first = texts.index[worded & ~repeated]
    rows = list(first if table.origin is None else table.origin[first])
    unused = given - sum(map(len, found.values()))
    counts = {
        "rows have no text, and are left out": (~worded).sum(),
        "rows repeat an earlier text, and only add their marks to it": repeated.sum(),
        "marks have another label or overlap an earlier one, and are ignored": unused,
        "texts have no marks, and count as free of PII": marked * [*found.values()].count(()),
    }
    notes = [f"{count:,} {what}." for what, count in counts.items() if count]
    if marked and not any_label and not any(record.spans for record in records):
        raise table.fault(f"it has none of the labels {', '.join(SPELLINGS)}", role="spans")
    table.require_enough(len(records), fewest, "different texts", "text", notes)
    return Documents(records, marked, [*table.notes, *table.unused(), *notes], rows)
