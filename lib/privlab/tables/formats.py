"""Each kind of file as a grid of texts, header and all. Its index is the row's number."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import clevercsv
import numpy as np
import pandas as pd
import pyarrow.parquet
from python_calamine import CalamineError

from privlab.tables.names import plain

MOST_BYTES = 2**30
TOP_ROWS = 200  # where the header is looked for
SEPARATORS, ONE_COLUMN = [",", ";", "\t", "|"], "\x1f"
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252", "cp949"]
SHEETS, RECORDS = (".xlsx", ".xls", ".ods"), (".json", ".jsonl", ".ndjson")
FAULTS = (ValueError, OSError, csv.Error, CalamineError, pyarrow.ArrowException, RecursionError)

csv.field_size_limit(MOST_BYTES)  # a cell may hold a whole document


def grid(path: Path, wanted: Set[str], most_rows: int, verbatim: bool) -> tuple[pd.DataFrame, str]:
    """The cells, and their separator if they had one. The header has some `wanted` name."""
    suffix = path.suffix.lower()
    _within(_unpacked_bytes(path), MOST_BYTES, "bytes")
    if suffix == ".parquet":
        _within(pyarrow.parquet.read_metadata(path).num_rows, most_rows, "rows")
        table = pyarrow.parquet.read_table(path).to_pandas(integer_object_nulls=True)
        index = [name for name in table.index.names if name and name not in table]
        return _from_fields(table.reset_index(index) if index else table), ""
    if suffix in SHEETS:
        return _sheet(path, wanted), ""
    content = path.read_bytes()
    encoding = chardet.detect(content, max_bytes=MOST_BYTES, include_encodings=ENCODINGS)
    if not encoding["encoding"]:
        raise ValueError("the file is not text; a workbook or Parquet file needs its own ending")
    if not (text := content.decode(encoding["encoding"])).strip():
        raise ValueError("the file is empty")
    if suffix in RECORDS:
        return _from_fields(_records(text)), ""
    separator, padded = _dialect(text, wanted)
    return _from_rows(_rows(text, separator, padded or not verbatim, most_rows)), separator


def _within(count: int, most: int, unit: str) -> None:
    if count > most:
        raise ValueError(f"the table is too large: the limit is {most:,} {unit}")


def _unpacked_bytes(path: Path) -> int:
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as workbook:
        return sum(member.file_size for member in workbook.infolist())


def _has_header(rows: Iterable[Iterable[str]], wanted: Set[str]) -> bool:
    return any(not wanted.isdisjoint(map(plain, row)) for row in islice(rows, TOP_ROWS))


def _from_rows(rows: Collection[Sequence[str]]) -> pd.DataFrame:
    width = max(map(len, rows), default=0)
    cells = pd.DataFrame([[*row, *[""] * (width - len(row))] for row in rows], dtype="str")
    return cells.set_axis(cells.index + 1)


def _sheet(path: Path, wanted: Set[str]) -> pd.DataFrame:
    """The longest of the sheets that have the header."""
    book = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="calamine")
    sheets = [sheet.to_numpy() for sheet in book.values()]
    return _from_rows(max(sheets, key=lambda rows: (_has_header(rows, wanted), len(rows))))


def _records(text: str) -> pd.DataFrame:
    """JSON or JSON Lines, whichever the text is: many a .json file has an object on each line."""
    try:
        found = json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        found = [_line(line, n) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    if isinstance(found, dict) and {"columns", "data"} <= set(found):  # pandas calls this "split"
        return pd.DataFrame(found["data"], columns=found["columns"], dtype=object)
    if isinstance(found, dict):  # a table by columns, or one that is wrapped in an object
        lists = [value for value in found.values() if isinstance(value, list)]
        wrapped = [rows for rows in lists if rows and isinstance(rows[0], dict)]
        if len(wrapped) != 1:
            whole = all(isinstance(value, list | dict) for value in found.values())
            return pd.DataFrame(found if whole else [found], dtype=object)
        (found,) = wrapped
    if not isinstance(found, list) or not all(isinstance(row, dict) for row in found):
        raise ValueError("the JSON must have an object for each row")
    return pd.DataFrame(found, dtype=object)


def _line(line: str, number: int) -> Any:
    try:
        return json.loads(line, strict=False)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {number} is not JSON: {error.msg}") from None


def _from_fields(table: pd.DataFrame) -> pd.DataFrame:
    """The names are row 0, so that the records count from 1. A list is written as JSON."""

    def inner(value: object) -> object:
        return value.tolist() if isinstance(value, np.ndarray) else str(value)

    def written(cell: object) -> str:
        if isinstance(cell, list | dict | np.ndarray):
            return json.dumps(cell, default=inner)
        if isinstance(cell, bytes):
            return cell.decode(errors="replace")
        return "" if pd.isna(cell) else str(cell)

    columns = [
        [str(name), *(map(written, cells) if cells.dtype == object else cells.astype("str"))]
        for name, cells in table.items()
    ]
    return pd.DataFrame(dict(enumerate(columns)), dtype="str").fillna("")


def _dialect(text: str, wanted: Set[str]) -> tuple[str, bool]:
    """The separator, and whether a space follows it.

    The header says most: a cell of prose is too full of commas for the sniffer.
    """
    top = text[:100_000].splitlines()[:TOP_ROWS]

    def header(separator: str) -> str:
        for line in top:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            if (len(cells) > 1 or separator == ONE_COLUMN) and _has_header([cells], wanted):
                return line
        return ""

    fitting = list(filter(header, SEPARATORS)) or list(filter(header, [ONE_COLUMN])) or SEPARATORS
    separator = fitting[0]
    if len(fitting) > 1:
        sniffed = clevercsv.Detector().detect("\n".join(top), delimiters=fitting)
        separator = (sniffed and sniffed.delimiter) or separator
    return separator, f"{separator} " in header(separator)


def _readings(text: str, separator: str) -> Iterator[tuple[str, Any]]:
    """As the standard has it; with spaces after quoted cells; and with no cell quoted."""
    yield text, csv.QUOTE_MINIMAL
    yield re.sub(rf'" +(?=[{separator}\r\n]|$)', '"', text), csv.QUOTE_MINIMAL
    if separator in ("\t", ONE_COLUMN):
        yield text, csv.QUOTE_NONE


def _rows(text: str, separator: str, padded: bool, most: int) -> list[list[str]]:
    for reading, quoting in _readings(text, separator):
        reader = csv.reader(
            io.StringIO(reading, newline=""),
            delimiter=separator,
            skipinitialspace=padded,
            quoting=quoting,
            strict=True,  # or a stray quotation mark would swallow the rows after it
        )
        rows, filled = [], 0
        with suppress(csv.Error):
            for row in reader:
                rows.append(row)
                filled += any(row)
                _within(filled - TOP_ROWS, most, "rows")
            return rows
    raise ValueError(
        f"row {len(rows) + 1}: a cell's opening quotation mark is not closed where the cell ends; "
        'inside such a cell, write " as ""'
    )
