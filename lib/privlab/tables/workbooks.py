"""Workbooks: which sheet is meant, and its cells. A hidden sheet is never opened."""

import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils import get_column_letter
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import WorkSheetParser
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from privlab.errors import option
from privlab.tables import header, limits
from privlab.tables.grid import Grid
from privlab.tables.names import find_name, matching, plain

ENDINGS = (".xlsx", ".xlsm", ".xls", ".ods")
Row = tuple[int, dict[int, Any]]  # its number, and its filled cells by column, counting from 1
Sheets = dict[str, Callable[[bool], Iterator[Row]] | None]  # None is hidden


def read(path: Path, sheet: str, wanted: Set[str], needed: Set[str], max_rows: int) -> Grid:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        limits.within(unpacked, limits.MAX_BYTES, "bytes")
    if path.suffix.lower() in (".xls", ".ods"):
        with CalamineWorkbook.from_path(path) as old:
            shown = {s.name: s.visible == SheetVisibleEnum.Visible for s in old.sheets_metadata}
            sheets: Sheets = {n: partial(_dense, old, n) if shown[n] else None for n in shown}
            return _chosen(sheets, sheet, wanted, needed, max_rows)
    # openpyxl warns of the styles and extensions that it skips.
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),
        closing(openpyxl.load_workbook(path, read_only=True, keep_links=False)) as book,
    ):
        sheets = {
            each.title: partial(_sparse, each) if each.sheet_state == "visible" else None
            for each in book.worksheets
        }
        return _chosen(sheets, sheet, wanted, needed, max_rows)


def _dense(book: CalamineWorkbook, name: str, strict: bool) -> Iterator[Row]:
    sheet = book.get_sheet_by_name(name)
    first = sheet.start[1] + 1 if sheet.start else 1
    for number, row in enumerate(sheet.iter_rows() if sheet.start else [], 1):
        if row.count("") < len(row):
            yield number, {at: value for at, value in enumerate(row, first) if value != ""}


def _sparse(sheet: Any, strict: bool) -> Iterator[Row]:
    """Only the cells that exist, so that one in a far corner costs nothing.

    openpyxl's public rows would pad up to it, and do not tell which rows are hidden.
    """
    book, hides = sheet.parent, ("1", "true")
    with sheet._get_source() as source:
        parser = WorkSheetParser(
            source,
            sheet._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        seen = {}
        for number, cells in parser.parse():
            if not (row := {c["column"]: _shown(sheet, c) for c in cells if _filled(c["value"])}):
                continue
            hidden = [
                f"column {get_column_letter(at)}"
                for span in parser.column_dimensions.values()
                if span.get("hidden") in hides
                for at in row
                if int(span["min"]) <= at <= int(span["max"])
            ]
            if parser.row_dimensions.pop(str(number), {}).get("hidden") in hides:
                hidden.append(f"row {number}")
            if hidden and strict:
                raise ValueError(
                    f"{hidden[0]} of the sheet {sheet.title!r} is hidden or filtered out, so it "
                    "may or may not be meant; show it or delete it"
                )
            seen[number] = row
            yield number, row
    # A cell that is merged downwards shows in each of its rows. The file lists them last.
    for merged in parser.merged_cells.mergeCell if parser.merged_cells else ():
        if (value := seen.get(merged.min_row, {}).get(merged.min_col)) is not None:
            for number in filter(seen.get, range(merged.min_row, merged.max_row + 1)):
                seen[number][merged.min_col] = value


def _filled(value: object) -> bool:
    return value is not None and value != ""


def _shown(sheet: Any, cell: dict[str, Any]) -> Any:
    """A format such as 00000 is how a spreadsheet keeps a postcode's leading zeros."""
    if type(value := cell["value"]) is int and cell["style_id"]:
        digits = ReadOnlyCell(sheet, **cell).number_format
        if re.fullmatch("00+", digits) and len(str(value)) < len(digits):
            return str(value).zfill(len(digits))
    return unescape(value) if isinstance(value, str) else value


def _chosen(sheets: Sheets, named: str, wanted: Set[str], needed: Set[str], max_rows: int) -> Grid:
    visible = {name: rows for name, rows in sheets.items() if rows}
    if named and not matching(named, visible) and matching(named, sheets):
        raise ValueError(f"the sheet {named!r} is hidden; show it, if it is to be read")
    if named:
        name = find_name(named, list(visible), "sheet")
    else:
        tops = {name: islice(rows(False), limits.TOP_ROWS) for name, rows in visible.items()}
        grids = {name: _grid(name, top, limits.MAX_ROWS) for name, top in tops.items()}
        fits = {name: _fit(grid, wanted, needed) for name, grid in grids.items() if grid.rows}
        if not fits:
            raise ValueError("every visible sheet is empty")
        name, *rivals = (name for name in fits if fits[name] == max(fits.values()))
        if rivals:
            why = "could each be the table" if fits[name] else "all lack the columns"
            raise ValueError(
                f"the sheets {[name, *rivals]} {why}; choose one with {option('sheet', 'NAME')}, "
                "or put all the rows on one"
            )
    grid = _grid(name, visible[name](True), max_rows)
    if others := [f"{n!r}{'' if sheets[n] else ' (hidden)'}" for n in sheets if n != name]:
        grid.notes.append(f"Sheets that are not read: {', '.join(others)}.")
    return grid


def _fit(grid: Grid, wanted: Set[str], needed: Set[str]) -> int:
    """2 if a needed name heads a column, 1 if it may only be listed as in a codebook, else 0."""
    top, above = header.find(grid.rows, wanted)
    if not (found := needed & set(map(plain, grid.rows[top]))):
        return 0
    return 2 if above <= 1 or len(found) > 1 else 1


def _grid(name: str, rows: Iterable[Row], max_rows: int) -> Grid:
    kept, used = dict[int, dict[int, Any]](), set[int]()
    for number, row in rows:
        kept[number] = row
        used.update(row)
        limits.shape_within(len(kept) - limits.TOP_ROWS, len(used), max_rows)
    grid = Grid(f"the sheet {name!r}", places=sorted(used))
    for number in sorted(kept):
        row = kept.pop(number)
        grid.rows[number] = [
            grid.written(row.get(p), number, at) for at, p in enumerate(grid.places)
        ]
    return grid
