"""From a grid to a table: which row is the header, and which rows and columns are under it."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Set
from functools import lru_cache
from itertools import islice, pairwise, zip_longest
from pathlib import Path
from statistics import multimode

import pandas as pd

from privlab.tables import limits
from privlab.tables.grid import Grid
from privlab.tables.names import plain
from privlab.tables.table import Table


def _tidied(cell: str) -> str:
    cell = unicodedata.normalize("NFC", cell).replace("\r\n", "\n").replace("\u00a0", " ")
    return cell.lstrip("\ufeff").strip()


def find(rows: Mapping[int, list[str]], wanted: Set[str]) -> tuple[int, int]:
    """The header's row, and how many rows above it are as full as the table's."""
    top: dict[tuple[str, ...], int] = {}
    filled = []
    for number, row in islice(rows.items(), limits.TOP_ROWS):
        top.setdefault(tuple(map(plain, map(_tidied, row))), number)
        filled.append(sum(bool(cell.strip()) for cell in row))
    # A title fills fewer cells than the rows do. A header may leave one empty, over an index.
    usual = max(multimode(filled))
    least = max(usual - 1, min(usual, 2))
    full = [n for n, count in zip(rows, filled, strict=False) if count >= least]
    # After the first full row, what recurs in its column is a value, and no name.
    counts = Counter(place for names in top for place in enumerate(names) if place[1] in wanted)

    def rank(names: tuple[str, ...]) -> tuple[int, bool]:
        named = [counts[place] for place in enumerate(names) if place in counts]
        return len(named) if top[names] == full[0] else named.count(1), top[names] in full

    best = top[max(top, key=rank)]
    return best, sum(number < best for number in full)


def table_in(path: Path, grid: Grid, wanted: Set[str], verbatim: bool) -> Table:
    tidied = lru_cache(2**16)(_tidied)
    rows = {n: row for n, cells in grid.rows.items() if any(row := list(map(tidied, cells)))}
    if not rows:
        raise ValueError("the file is empty")
    top = 0 if 0 in rows else find(rows, wanted)[0]
    notes = [f"Read as {grid.how}{f', with the header in row {top}' if top else ''}.", *grid.notes]
    if above := sum(number < top for number in rows):
        notes.append(f"Left out {above} rows above the header.")
    names, body = rows[top], _body(rows, top, notes)
    if grid.separator and _has_row_names(names, body):
        if verbatim or not grid.quoted:  # a wrong guess would shift every column
            raise ValueError(
                f"every row has one more cell than the header in row {top}; name the column that "
                "lacks a name, or put a text that holds the separator in quotation marks"
            )
        names = ["", *names]
    elif grid.separator:
        for number, row in body.items():
            if any(row[len(names) :]):
                raise ValueError(f"row {number} has more cells than the header in row {top}")
    filled = sum(sum(map(bool, row)) for row in body.values()) if grid.places else 0
    if grid.places:
        _drop_strays(names, body, notes)
    columns = _columns(grid, names, body, top, notes)
    if verbatim:  # a no-break space becomes a plain one, which moves no span
        body = {
            n: [
                tidy and cell.replace("\u00a0", " ")
                for tidy, cell in zip(row, grid.rows[n], strict=True)
            ]
            for n, row in body.items()
        }
    by_column = dict(enumerate(zip_longest(*body.values(), fillvalue="")))
    cells = {name: by_column.get(at, "") for name, at in columns.items()}
    inside = {*columns.values(), *range(min(columns.values()))}  # with an index
    typed = not grid.separator and (grid.declared or bool(grid.numbers))
    return Table(
        path,
        pd.DataFrame(cells, list(body), dtype="str"),
        header=top,
        separator=grid.separator,
        stored={name: grid.numbers[at] for name, at in columns.items()} if typed else None,
        nested={name for name, at in columns.items() if at in grid.nested},
        booleans={name for name, at in columns.items() if at in grid.booleans},
        notes=tuple(notes),
        strays=filled and filled - sum(sum(map(bool, by_column[at])) for at in inside),
    )


def _body(rows: dict[int, list[str]], top: int, notes: list[str]) -> dict[int, list[str]]:
    """The rows under the header, without the copies of it that joined files have."""
    names = [name.lower() for name in rows[top] if name]
    known, body, again = {*names, ""}, {}, 0
    for number, row in rows.items():
        if number <= top:
            continue
        if row[0].lower() in known and known == {"", *map(str.lower, row)}:
            if [cell.lower() for cell in row if cell] != names:
                raise ValueError(f"row {number} repeats the header, but in another order")
            again += 1
        else:
            body[number] = row
    if not body:
        raise ValueError("the table has no rows")
    if again:
        notes.append(f"Left out {again} rows that repeat the header.")
    return body


def _has_row_names(names: list[str], body: dict[int, list[str]]) -> bool:
    """R writes no cell above the rows' names, and quotes those of the columns."""
    rows = body.values()
    longer = all(len(row) == len(names) + 1 for row in rows) and any(row[-1] for row in rows)
    return longer and len(rows) > 1 and _is_index([row[0] for row in rows])


def _is_index(cells: list[str]) -> bool:
    return len(set(cells)) == len(cells) and not any("." in cell or "," in cell for cell in cells)


def _drop_strays(names: list[str], body: dict[int, list[str]], notes: list[str]) -> None:
    """A sheet's rows that have no cell under any name, or one cell far below the table."""
    named = [at for at, name in enumerate(names) if name]
    strays = {number for number, row in body.items() if not any(row[at] for at in named)}
    for before, number in pairwise(body):
        far = number - before > limits.TOP_ROWS or (before in strays and number - before > 1)
        if far and sum(map(bool, body[number])) == 1 < len(named):
            strays.add(number)
    if strays and len(strays) < len(body):
        notes.append(f"Left out stray cells in {len(strays)} rows, from row {min(strays)}.")
        for number in strays:
            del body[number]


def _columns(
    grid: Grid, names: list[str], body: dict[int, list[str]], top: int, notes: list[str]
) -> dict[str, int]:
    """Each column's name and position. One that has no name is called by its number."""
    columns: dict[str, int] = {}
    last = max(at for at, name in enumerate(names) if name)
    for at, name in enumerate(names):
        if not name:
            name = f"column {grid.places[at] if grid.places else at + 1}"
            cells = {n: row[at] for n, row in body.items() if at < len(row) and row[at]}
            if not cells:
                continue
            outer = not columns or top == 0  # Parquet has its index last
            if outer and len(cells) == len(body) and _is_index(list(cells.values())):
                notes.append(f"Left out {name}, which has no name and only labels the rows.")
                continue
            if at > last and len(cells) < len(body) / 2:
                if grid.separator:
                    raise ValueError(
                        f"row {min(cells)} has more cells than the header in row {top}"
                    )
                notes.append(f"Left out {len(cells)} stray cells beside the table, in {name}.")
                continue
            notes.append(f"A column has no name, so it is called {name!r}.")
        if columns.setdefault(name, at) != at:
            raise ValueError(f"row {top}, taken as the header, has {name!r} twice")
    return columns
