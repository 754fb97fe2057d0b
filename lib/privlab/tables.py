"""Reads a user's table as people save it: any separator, a title above the header, empty rows."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

import clevercsv
import pandas as pd
from bs4 import UnicodeDammit

from privlab.errors import InputError, unknown

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-"}
SEPARATORS = [",", ";", "\t", "|"]
SHEETS = (".xlsx", ".xls", ".ods")
# A number as written with a decimal point, and as written with a decimal comma.
WITH_POINT = r"[+-]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?(?<=\d)\.?([eE][+-]?\d+)?"
WITH_COMMA = r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?(?<=\d)([eE][+-]?\d+)?"


def read_table(path: Path, as_text: bool = False) -> pd.DataFrame:
    """CSV, TSV, xlsx, Parquet, JSON or JSON Lines. Numbers become numeric, unless `as_text`."""
    table = _checked(path, lambda: _read(path, as_text))
    return table.astype("str") if as_text else table


def read_verbatim(path: Path, column: str) -> pd.DataFrame:
    """A CSV, TSV or spreadsheet whose header names `column`. Each cell keeps every character."""
    return _checked(path, lambda: _read_verbatim(path, column))


def _checked(path: Path, read: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        table = read()
    except (ValueError, OSError, csv.Error) as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from error
    if table.empty:
        raise InputError(f"{path}: the table has no rows")
    return table


def find_name(name: str, names: Iterable[str], kind: str) -> str:
    """The one of `names` that the user means, whatever its case, spaces or hyphens."""
    names = list(names)
    matches = [name] if name in names else [n for n in names if _plain(n) == _plain(name)]
    if len(matches) != 1:
        raise unknown(kind, name, names)
    return matches[0]


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFC", name)).casefold()


def _sheet(path: Path) -> list[list[str]]:
    sheet = pd.read_excel(path, header=None, dtype=str, na_filter=False, engine="calamine")
    return sheet.to_numpy().tolist()


def _text(path: Path) -> str:
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if not text.strip() or "\0" in text:
        raise ValueError("the file is empty, or is not text")
    return text


def _read_verbatim(path: Path, column: str) -> pd.DataFrame:
    def is_header(cells: Iterable[str]) -> bool:
        return _plain(column) in (_plain(cell).strip('"') for cell in cells)

    if path.suffix.lower() in SHEETS:
        lines = _sheet(path)
    else:
        # The header shows the separator. Prose and JSON are too full of commas to guess it from.
        text, any_separator = _text(path), f"[{''.join(SEPARATORS)}]"
        header = next((h for h in text.splitlines() if is_header(re.split(any_separator, h))), "")
        separator = next((s for s in SEPARATORS if s in header), "\x1f")  # or one column
        padded = f"{separator} " in header
        lines = list(
            csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=padded)
        )
    if not (top := next((n for n, line in enumerate(lines, start=1) if is_header(line)), 0)):
        raise ValueError(f"no column {column!r}: no row has that name in it")
    rows = {n: line for n, line in enumerate(lines, start=1) if n > top and "".join(line).strip()}
    cells = _under_header({top: [name.strip() for name in lines[top - 1]]} | rows, top)
    return cells.mask(cells.apply(lambda each: each.str.isspace()))


def _read(path: Path, as_text: bool) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return pd.read_parquet(path).rename(columns=str).reset_index(drop=True)
    if suffix in SHEETS:
        cells = _from_cells(_sheet(path))
        return cells if as_text else _with_numbers(cells, decimal_comma=False)
    text = _text(path)
    if suffix in (".json", ".jsonl"):
        records = pd.read_json(io.StringIO(text), lines=suffix == ".jsonl", dtype=False)
        return records.rename(columns=str)
    sample = "\n".join(text.splitlines()[:200])
    dialect = clevercsv.Detector().detect(sample, delimiters=SEPARATORS)
    separator = (dialect and dialect.delimiter) or ","
    lines = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    cells = _from_cells(list(lines))
    return cells if as_text else _with_numbers(cells, None if separator != "," else False)


def _from_cells(lines: list[list[str]]) -> pd.DataFrame:
    """Find the header. The index is the row number in the file."""
    rows = {
        number: [unicodedata.normalize("NFC", cell).strip() for cell in line]
        for number, line in enumerate(lines, start=1)
        if "".join(line).strip()
    }
    if not rows:
        return pd.DataFrame()
    filled = {number: sum(map(bool, row)) for number, row in rows.items()}
    usual = Counter(filled.values()).most_common(1)[0][0]
    # A title fills fewer cells than the rows do. A header may leave one empty, over an index.
    top = next(number for number in rows if filled[number] >= max(usual - 1, min(usual, 2)))
    return _under_header(rows, top)


def _under_header(rows: dict[int, list[str]], top: int) -> pd.DataFrame:
    header = rows[top]
    named = [i for i, name in enumerate(header) if name]
    if repeated := [name for name, count in Counter(filter(None, header)).items() if count > 1]:
        raise ValueError(f"row {top}, taken as the header, has {repeated[0]!r} twice")
    body = {number: row for number, row in rows.items() if number > top and row != header}
    for number, row in body.items():
        if any(row[named[-1] + 1 :]):
            raise ValueError(f"row {number} has more cells than the header in row {top}")
    padded = [row + [""] * (len(header) - len(row)) for row in body.values()]
    cells = pd.DataFrame(
        {header[i]: [row[i] for row in padded] for i in named}, index=list(body), dtype="str"
    )
    return cells.mask(cells == "")


def _with_numbers(cells: pd.DataFrame, decimal_comma: bool | None) -> pd.DataFrame:
    cells = cells.mask(cells.apply(lambda column: column.str.casefold().isin(MISSING)))
    bare = cells.replace({"−": "-", r"(?<=\d)[\s'’](?=\d{3})|^[$€£]\s?|\s?[$€£%]$": ""}, regex=True)
    bare = bare.replace("[\u00a0\u202f]", "", regex=True)
    fits = {
        name: (values.str.fullmatch(WITH_POINT), values.str.fullmatch(WITH_COMMA))
        for name in bare
        if len(values := bare[name].dropna())
    }
    point = {name for name, (ok, _) in fits.items() if ok.all()}
    comma = {name for name, (_, ok) in fits.items() if ok.all()}
    if decimal_comma is None and bool(point - comma) != bool(comma - point):
        decimal_comma = bool(comma - point)  # columns that read only one way settle the others
    table = cells.copy()
    for name, (as_point, as_comma) in fits.items():
        either = as_point | as_comma
        if name not in point | comma:
            if either.mean() > 0.9:
                number = (as_point if either.all() else either).idxmin()
                raise ValueError(
                    f"row {number}, column {name!r}: {cells[name][number]!r} is not a number "
                    "like the rest of the column; correct it or leave the cell empty"
                )
            continue
        marked = bare[name].str.contains("[.,]")
        if name in point & comma and decimal_comma is None and marked.any():
            number = marked.idxmax()
            raise ValueError(
                f"row {number}, column {name!r}: {cells[name][number]!r} may hold a decimal mark "
                "or a thousands separator; save the file with commas between its columns"
            )
        if name not in point or (name in comma and decimal_comma):
            bare[name] = bare[name].str.replace(".", "").str.replace(",", ".")
        table[name] = pd.to_numeric(bare[name].str.replace(",", ""))
    return table
