"""CSV and its relatives."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator, Set
from functools import partial
from itertools import islice
from typing import Any

import clevercsv

from privlab.tables import header, limits
from privlab.tables.grid import Grid
from privlab.tables.lines import Lines
from privlab.tables.names import plain

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
ONE_COLUMN = "\x1f"


def read(lines: Lines, wanted: Set[str], max_rows: int, verbatim: bool) -> Grid:
    csv.field_size_limit(limits.LONGEST_LINE)
    top = "".join(line[:50_000] for line in islice(lines, limits.TOP_ROWS))[:100_000].splitlines()
    separator, padded = _dialect(top, wanted)
    csv.field_size_limit(limits.MAX_CHARACTERS)
    # Without `strict`, a stray quotation mark would swallow the rows after it.
    reader = partial(
        csv.reader, delimiter=separator, skipinitialspace=padded or not verbatim, strict=True
    )
    faults = []
    for source, quoting in _readings(lines, separator):
        # The first pass keeps nothing, so a table past the limits takes no memory.
        if fault := _fault_in(reader(source(), quoting=quoting), separator, wanted, max_rows):
            faults.append(fault)
            continue
        rows = enumerate(reader(source(), quoting=quoting), 1)
        between = {**SEPARATORS, " ": "spaces"}.get(separator)
        return Grid(
            f"{lines.encoding} text" + (f" with {between} between the cells" if between else ""),
            {number: list(map(sys.intern, row)) for number, row in rows if any(row)},
            separator,
            quoted=any(line.startswith('"') for line in top[:1]),
        )
    raise faults[-1]


def _dialect(top: list[str], wanted: Set[str]) -> tuple[str, bool]:
    """The separator, and whether a space follows it.

    The header says most: a cell of prose is too full of commas for the sniffer.
    """

    def header_line(separator: str) -> str:
        for line in top:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if (len(cells) > 1 or separator == ONE_COLUMN) and wanted & set(map(plain, cells)):
                return line
        return ""

    fitting = list(filter(header_line, SEPARATORS)) or list(filter(header_line, [ONE_COLUMN]))
    if not fitting and header_line(" ").startswith('"'):  # as R writes a table
        return " ", False
    separator = (fitting := fitting or list(SEPARATORS))[0]
    if len(fitting) > 1:
        sniffed = clevercsv.Detector().detect("\n".join(top), delimiters=fitting)
        separator = (sniffed and sniffed.delimiter) or separator
    return separator, f"{separator} " in header_line(separator)


def _readings(lines: Lines, separator: str) -> Iterator[tuple[Any, Any]]:
    """As the standard has it; with spaces after quoted cells; and with no cell quoted."""
    yield lambda: lines, csv.QUOTE_MINIMAL
    unpadded = partial(re.compile(rf'" +(?=[{separator}\r\n]|$)').sub, '"')
    yield lambda: map(unpadded, lines), csv.QUOTE_MINIMAL
    if separator in ("\t", ONE_COLUMN):
        yield lambda: lines, csv.QUOTE_NONE


def _fault_in(
    rows: Iterable[list[str]], separator: str, wanted: Set[str], max_rows: int
) -> ValueError | None:
    """Why this reading fails, if it does. Raises if the table is too large by any reading."""
    number = filled = width = 0
    top: dict[int, list[str]] = {}
    try:
        for number, row in enumerate(rows, 1):
            if not any(row):
                continue
            if separator == "\t" and _swallows_rows(row):
                raise ValueError(
                    f"row {number} opens a quotation that runs over whole rows; "
                    "remove its mark, or save the file as CSV or as a workbook"
                )
            if (filled := filled + 1) <= limits.TOP_ROWS:
                top[filled] = row
            if len(row) > width or filled % 100 == 0:
                width = max(width, len(row))
                limits.shape_within(filled - limits.TOP_ROWS, width, max_rows)
        if filled > max_rows:
            limits.within(filled - header.find(top, wanted)[0], max_rows, "rows")
    except csv.Error as error:
        if "field limit" in str(error):
            return ValueError(f"{limits.too_long(f'row {number + 1}')}; is a quotation left open?")
        return ValueError(
            f"row {number + 1}: a cell's opening quotation mark is not closed where the cell ends; "
            'inside such a cell, write " as ""'
        )
    return None


def _swallows_rows(row: list[str]) -> bool:
    """Many a TSV quotes nothing, so a mark that opens a cell may be closed by one far below."""
    lines = "\t".join(row).split("\n")
    return len(lines) > 1 and {line.count("\t") for line in lines} == {len(row) - 1} != {0}
