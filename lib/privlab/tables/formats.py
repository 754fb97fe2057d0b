"""Each kind of file as a grid of texts, header and all. Its index is the row's number."""

import csv
import io
import json
import zipfile
from collections.abc import Collection, Iterable, Sequence, Set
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
        return _from_fields(pd.read_parquet(path)), ""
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
    separator = _separator(text, wanted)
    return _from_rows(_rows(text, separator, most_rows, verbatim)), separator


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
    """The first sheet that has the header."""
    book = pd.read_excel(path, None, header=None, dtype=str, na_filter=False, engine="calamine")
    sheets = [sheet.to_numpy() for sheet in book.values()]
    return _from_rows(max(sheets, key=lambda rows: (_has_header(rows, wanted), rows.size > 0)))


def _records(text: str) -> pd.DataFrame:
    """JSON or JSON Lines, whichever the text is: many a .json file has an object on each line."""
    try:
        found = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        found = [_line(line, n) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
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
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {number} is not JSON: {error.msg}") from None


def _from_fields(table: pd.DataFrame) -> pd.DataFrame:
    """The names are row 0, so that the records count from 1. A list is written as JSON."""

    def flat(cell: object) -> object:
        nested = isinstance(cell, list | dict | np.ndarray)
        return json.dumps(cell, default=np.ndarray.tolist) if nested else cell

    columns = [
        [str(name), *(cells.map(flat) if cells.dtype == object else cells).astype("str")]
        for name, cells in table.items()
    ]
    return pd.DataFrame(dict(enumerate(columns)), dtype="str").fillna("")


def _separator(text: str, wanted: Set[str]) -> str:
    """The header says most: a cell of prose is too full of commas for the sniffer."""
    top = text[:100_000].splitlines()[:TOP_ROWS]

    def parts(separator: str) -> Iterable[list[str]]:
        rows = (next(csv.reader([ln], delimiter=separator, skipinitialspace=True)) for ln in top)
        return (row for row in rows if len(row) > 1 or separator == ONE_COLUMN)

    fitting = [separator for separator in SEPARATORS if _has_header(parts(separator), wanted)]
    if not fitting and _has_header(parts(ONE_COLUMN), wanted):
        return ONE_COLUMN
    if len(fitting) == 1:
        return fitting[0]
    dialect = clevercsv.Detector().detect("\n".join(top), delimiters=fitting or SEPARATORS)
    return (dialect and dialect.delimiter) or (fitting or SEPARATORS)[0]


def _rows(text: str, separator: str, most: int, verbatim: bool, quoted: bool = True) -> list:
    padded = not verbatim or f"{separator} " in text.lstrip().partition("\n")[0]
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        skipinitialspace=padded,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,  # or a stray quotation mark would swallow the rows after it
    )
    rows, filled = [], 0
    try:
        for row in reader:
            rows.append(row)
            filled += any(row)
            _within(filled - TOP_ROWS, most, "rows")
    except csv.Error:
        if quoted and separator in ("\t", ONE_COLUMN):  # such files are often written unquoted
            return _rows(text, separator, most, verbatim, quoted=False)
        raise ValueError(
            f"row {len(rows) + 1}: a cell's opening quotation mark is not closed where the cell "
            'ends; inside such a cell, write " as ""'
        ) from None
    return rows
