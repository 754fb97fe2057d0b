"""A user's table, as it was read."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from privlab.errors import InputError
from privlab.tables.names import find_name

NO_TEXT = ["NULL", "NA", "N/A", "#N/A", "NaN", "nan", "\\N"]  # as databases and R export a gap


@dataclass(frozen=True)
class Table:
    path: Path
    cells: pd.DataFrame  # texts, "" where there is none; the index is the row's number in the file
    header: int  # its row; 0 for a format with named fields
    separator: str  # empty for a format that stores types
    stored: Mapping[str, Set[str]] | None  # each column's stored numbers; None if all is text
    nested: Set[str]  # columns of lists or objects, which are written as JSON
    notes: tuple[str, ...]  # every decision that the reader took
    strays: int  # a sheet's cells that lie outside the table
    roles: Mapping[str, str] = field(default_factory=dict)  # the study's names, and the file's
    # A chat gives a row for each exchange. This is then each row's number in the file.
    origin: pd.Series | None = None
    booleans: Set[str] = frozenset()  # columns in which the file stored true or false

    def texts(self, role: str) -> pd.Series:
        """All empty, for an optional column that the file lacks."""
        if role not in self.roles:
            return pd.Series("", self.cells.index, dtype="str")
        if self.roles[role] in self.nested:
            raise self.fault("it holds lists or objects, where plain text is needed", role=role)
        cells = self.cells[self.roles[role]]
        return cells.mask(cells.isin(NO_TEXT), "")

    def column(self, name: str) -> str:
        """The file's spelling of a name that the user typed."""
        try:
            return find_name(name, list(self.cells), "column")
        except InputError as error:
            raise self.fault(str(error)) from None

    def unused(self, *used: str) -> list[str]:
        """A note on the columns that have no role and are not among `used`, if there are any."""
        rest = [repr(name) for name in self.cells if name not in (*self.roles.values(), *used)]
        more = f" and {len(rest) - 20} more" if len(rest) > 20 else ""
        return [f"Columns that are not used: {', '.join(rest[:20])}{more}."] * bool(rest)

    def usable(self, reasons: Mapping[str, pd.Series]) -> tuple[pd.Series, list[str]]:
        """Which rows none of `reasons`, such as "have no text", marks; and a note for each one."""
        counts = {why: marked.sum() for why, marked in reasons.items()}
        notes = [f"{n:,} rows {why}, and are left out." for why, n in counts.items() if n]
        return ~pd.DataFrame(reasons).any(axis=1), notes

    def require_enough(
        self, count: int, fewest: int, what: str, role: str = "", notes: Sequence[str] = ()
    ) -> None:
        """`what` is counted, as in "12 usable texts". `notes` say where the other rows went."""
        if count < fewest:
            needs = f"{count:,} {what}; {fewest:,} are needed."
            raise self.fault(" ".join([needs, *notes]), role=role)

    def fault(self, what: str, row: object = None, role: str = "") -> InputError:
        if row is not None and self.origin is not None:
            row = self.origin[row]
        place = [f"row {row}"] * (row is not None)
        place += [f"column {self.roles.get(role, role)!r}"] * bool(role)
        return InputError(": ".join(filter(None, [str(self.path), ", ".join(place), what])))
