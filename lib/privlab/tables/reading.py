"""From a grid of texts to a table: which row is the header, and which column is which."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from privlab.errors import InputError, unknown
from privlab.tables import formats, names, numbers

MOST_ROWS = 2_000_000


@dataclass(frozen=True)
class Table:
    path: Path
    cells: pd.DataFrame  # texts, "" where there is none; the index is the row's number in the file
    roles: Mapping[str, str]  # the file's name for each column that the study asked for and found
    separator: str

    def texts(self, role: str) -> pd.Series:
        """All empty, for an optional column that the file lacks."""
        if role in self.roles:
            return self.cells[self.roles[role]]
        return pd.Series("", self.cells.index, dtype="str")

    def column(self, name: str) -> str:
        """The file's spelling of a name that the user typed."""
        try:
            return names.find_name(name, list(self.cells), "column")
        except InputError as error:
            raise self.fault(str(error)) from None

    def with_numbers(self) -> pd.DataFrame:
        """Columns of numbers as numbers, and NaN for what is missing."""
        try:
            return numbers.converted(self.cells, self.separator)
        except ValueError as error:
            raise self.fault(str(error)) from None

    def fault(self, what: str, row: object = None, role: str = "") -> InputError:
        place = [f"row {row}"] * (row is not None)
        place += [f"column {self.roles.get(role, role)!r}"] * bool(role)
        return InputError(": ".join(filter(None, [str(self.path), ", ".join(place), what])))


def own_file(data: str, named: Sequence[str], **for_files: str) -> Path | None:
    """The path that `data` gives, or None if it is one of `named`, which take no `for_files`."""
    if data in named:
        if given := [name for name, value in for_files.items() if value]:
            raise InputError(f"{given[0]} is for your own file, not {data}")
        return None
    path = Path(data).expanduser()
    if not path.suffix and not path.exists():
        raise unknown("data", data, named)
    return path


def read_table(
    path: Path,
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    columns: str = "",
    most_rows: int = MOST_ROWS,
    verbatim: bool = False,
) -> Table:
    """`columns` is the user's parameter. With `verbatim`, a cell keeps every character."""
    given = names.mapped(columns, [*required, *optional])
    sought = {role: given.get(role, role) for role in [*required, *optional]}
    wanted = set(map(names.plain, sought.values())) - {""}
    if not path.is_file():
        raise InputError(f"{path}: {'a folder, not a file' if path.is_dir() else 'no such file'}")
    try:
        grid, separator = formats.grid(path, wanted, most_rows, verbatim)
        cells, top = _under_header(grid, wanted, verbatim)
    except formats.FAULTS as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from error
    if len(cells) > most_rows:
        raise InputError(f"{path}: the table is too large: the limit is {most_rows:,} rows")

    roles: dict[str, str] = {}
    header = f"{path}: the header{f' in row {top}' if top else ''}"
    for role, name in sought.items():
        free = [each for each in cells if role in given or each not in given.values()]
        if len(matches := names.matching(name, free)) > 1:
            raise InputError(f"{header} has {matches}; choose with -p columns {role}=NAME")
        if matches:
            roles[role] = matches[0]
        elif role in required or role in given:
            raise InputError(
                f"{header} has no column {name!r} among {[each[:40] for each in cells][:12]}; "
                f"name yours with -p columns {role}=NAME"
            )
    return Table(path, cells, roles, separator)


def _tidied(cells: pd.Series) -> pd.Series:
    return cells.str.normalize("NFC").str.replace("\r\n", "\n").str.lstrip("\ufeff").str.strip()


def _header_row(top: pd.DataFrame, wanted: Set[str]) -> int:
    filled = (top != "").sum(axis=1)
    # A title fills fewer cells than the rows do. A header may leave one empty, over an index.
    usual = filled.mode().max()
    full = filled >= max(usual - 1, min(usual, 2))
    plain = top.map(names.plain).drop_duplicates()
    # After the first full row, what recurs in its column is a value, and no name.
    recurs = plain.apply(pd.Series.duplicated, keep=False)
    recurs.loc[full.idxmax()] = False
    named = (plain.isin(wanted) & ~recurs).sum(axis=1)
    return max(plain.index, key=lambda row: (named[row], full[row]))


def _under_header(grid: pd.DataFrame, wanted: Set[str], verbatim: bool) -> tuple[pd.DataFrame, int]:
    grid = grid.apply(lambda cells: cells.str.replace("\u00a0", " "))  # which moves no span
    tidy = grid.apply(_tidied)
    if (tidy := tidy[(tidy != "").any(axis=1)]).empty:
        raise ValueError("the file is empty")
    top = 0 if 0 in tidy.index else _header_row(tidy.head(formats.TOP_ROWS), wanted)
    header, lower = tidy.loc[top], tidy.loc[top:].apply(lambda cells: cells.str.lower())
    again = lower.isin(list(lower.loc[top])).all(axis=1)  # joined files repeat their header
    again &= lower[again].nunique(axis=1).reindex(lower.index) == lower.loc[top].nunique()
    if (shuffled := again & (lower != lower.loc[top]).any(axis=1)).any():
        raise ValueError(f"row {shuffled.idxmax()} repeats the header, but in another order")
    body = tidy.loc[top:][~again]
    header = header[header != ""]
    if header.duplicated().any():
        twice = header[header.duplicated()].iloc[0]
        raise ValueError(f"row {top}, taken as the header, has {twice!r} twice")
    if body.empty:
        raise ValueError("the table has no rows")
    if (beyond := (body.loc[:, header.index[-1] + 1 :] != "").any(axis=1)).any():
        raise ValueError(f"row {beyond.idxmax()} has more cells than the header in row {top}")
    cells = grid.loc[body.index].where(body != "", "") if verbatim else body
    return cells[header.index].set_axis(list(header), axis=1), top
