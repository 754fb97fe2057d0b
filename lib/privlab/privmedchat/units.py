"""From a user's table or list to records. Which rows are one record is never guessed."""

import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from privlab.errors import InputError
from privlab.privmedchat.records import Exchange, Record
from privlab.tables import Table, chats, kinds, levels, names
from privlab.tables.grid import Grid

ROLES = Exchange._fields
ROW = "row"
STEM = r"^(\S{1,30})[-_/]\w+$"  # the patient in a visit's id, such as P003-V2
PERSON_WORDS = kinds.ID_WORDS | {"patient", "person", "user", "name", "subject", "email"}


def tidied(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _keys(cells: pd.Series) -> pd.Series:
    """Spellings that may mean one person get one key. To merge too much weakens no guarantee."""
    keys = cells.str.normalize("NFC").str.casefold().str.replace(r"\.0+$", "", regex=True)
    keys = keys.str.replace(r"[\s_-]+", "", regex=True).str.replace(
        r"(^|\D)0+(\d)", r"\1\2", regex=True
    )
    return keys.where(~keys.isin([*levels.MISSING, "na", "unknown"]), "")


def _may_link(table: Table, name: str, keys: pd.Series) -> bool:
    """Whether the column could show that two records are one person's."""
    everywhere = _keys(table.cells[name])
    if ((values := everywhere[keys.index]) == "").all():
        return bool((everywhere != "").any())  # an id may have a row of its own
    if values.nunique() == 1 and name not in table.nested:
        return bool(PERSON_WORDS & set(names.words_in(name)))
    # An empty cell may stand for the one above it, and an object may have an id inside.
    hidden = name in table.nested or table.cells[name].str.startswith("{").any()
    hidden |= (values == "").groupby(keys).all().any()
    stems = table.cells[name][keys.index].str.extract(STEM, expand=False)
    within = _recurs(stems, keys) and stems.nunique() > 1
    return bool(hidden or within or _recurs(values.mask(values == ""), keys))


def _recurs(values: pd.Series, keys: pd.Series) -> bool:
    return bool((keys.groupby(values).nunique() > 1).any())


def _signs(table: Table, keys: pd.Series, texts: list[str]) -> list[str]:
    """What else than a column could show it."""
    signs = ["the stray cells beside the table"] * (table.strays > 1)
    # A service's log repeats the chat so far with each reply. What many chats share is a script.
    exchanges = table.cells.loc[keys.index].groupby(texts).ngroup()
    chats = keys.groupby(exchanges).transform("nunique").groupby(keys)
    reopened = chats.first().between(2, keys.nunique() / 20) & (chats.size() > 1)
    if table.origin is not None and reopened.mean() > 0.25:
        signs.append("the exchanges that recur from chat to chat")
    return signs


def require_words(table: Table, remedy: str) -> None:
    """A column called `patient` may hold who they are, and another what they said."""
    lengths = table.cells.head(1000).map(lambda cell: len(cell.split())).mean()
    if table.origin is None and (said := lengths[table.roles["patient"]]) < 3.5:
        rest = lengths.drop(list(table.roles.values()))
        if longer := list(rest.index[rest > 2 * said]):
            what = f"it may hold names or ids, as the texts in {longer} are longer; {remedy}"
            raise table.fault(what, role="patient")


def from_table(
    table: Table, rows: pd.Index, unit: str, chosen: bool, option: str
) -> tuple[list[Record], str, list[str]]:
    """The records in these rows, the unit in words, and what the user should know of it.

    `chosen` says that they named the column `conversation`. `option` is how they write a setting.
    """
    column = table.roles.get("conversation")
    if unit:
        by_row = names.plain(unit) == ROW and not names.matching(ROW, table.cells)
        asked = None if by_row else table.column(unit)
        if chosen and asked != column:
            raise table.fault(f"unit is {unit!r}, but columns has conversation={column}; give one")
        column = asked
    if column:
        if column in table.nested:
            raise table.fault("it holds lists or objects, and so cannot be the unit", role=column)
        words, keys = f"all rows with the same {column!r}", _keys(table.cells[column])[rows]
        if (blank := keys == "").any():
            raise table.fault("the cell names nobody; fill in every row", blank.idxmax(), column)
    else:
        words, keys = "one row", (rows.to_series() if table.origin is None else table.origin[rows])
    texts = [name for role, name in table.roles.items() if role != "conversation"]
    others = [name for name in table.cells if name not in (column, *texts)]
    linking = [name for name in others if _may_link(table, name, keys)]
    signs = [*map(repr, linking[:8]), *_signs(table, keys, texts)]
    if signs and not (unit or chosen):
        usable = [name for name in linking if _recurs(table.cells[name][rows], keys)]
        choices = next(iter(usable), "COLUMN"), column or ROW
        wide, narrow = (option.format("unit", f'"{name}"') for name in choices)
        raise table.fault(
            f"{' or '.join(signs)} could identify a person across records, so choose the unit of "
            f"privacy: {wide} protects all rows that share its value, and {narrow} protects only "
            f"{words}"
        )
    notes = [
        f"The unit of privacy is {words}: {len(rows):,} exchanges make {keys.nunique():,} records."
    ]
    if signs:
        notes.append(f"A person who spans records, as {signs[0]} may show, has less protection.")
    grouped: dict[str, list[Exchange]] = {}
    for key, *said in zip(keys, *(table.texts(role)[rows] for role in ROLES), strict=True):
        grouped.setdefault(key, []).append(Exchange(*map(tidied, said)))
    # Sorted, so that the same rows in another order are the same data, and are not trained on anew.
    records = sorted(tuple(sorted(record)) for record in grouped.values())
    return records, words, [*table.unused(column or ""), *notes]


def _row(number: int, element: Any) -> dict[str, Any]:
    """An element of a list, as a row of a table."""

    def is_pair(it: Any) -> bool:
        return isinstance(it, list | tuple) and [isinstance(t, str) for t in it] == [True, True]

    if isinstance(element, Mapping):
        return dict(element)
    parts = [element] if is_pair(element) or not isinstance(element, list | tuple) else element
    if all(isinstance(part, dict) for part in parts):
        return {"messages": parts}
    if not all(is_pair(part) and all(map(str.strip, part)) for part in parts):
        wanted = "a pair of texts (patient, doctor), a list of such pairs, a chat or a dict"
        raise InputError(f"records[{number}] must be {wanted}")
    turns = [turn for pair in parts for turn in zip(ROLES, pair, strict=True)]
    return {"messages": [{"role": role, "content": text} for role, text in turns]}


def _table(frame: pd.DataFrame) -> Table:
    """As it would be read from a file. The index counts as a column, since it may hold ids."""
    if not frame.columns.map(str).is_unique:
        raise InputError("records has two columns of one name")
    grid, cells = Grid(""), {}
    for at, (name, column) in enumerate(frame.reset_index(allow_duplicates=True).items()):
        values = column.astype(object).where(column.notna(), None)
        plain = (list(it) if isinstance(it, tuple | set | np.ndarray) else it for it in values)
        cells[str(name)] = at, [grid.written(it, row, at).strip() for row, it in enumerate(plain)]
    nested = {name for name, (at, _) in cells.items() if at in grid.nested}
    texts = pd.DataFrame({name: texts for name, (_, texts) in cells.items()}, dtype="str")
    table = Table(Path("records"), texts, 0, "", None, nested, (), 0, {r: r for r in ROLES})
    if set(ROLES) <= set(cells):
        return table
    if "messages" not in cells:
        raise InputError(f"records needs 'patient' and 'doctor', or 'messages', not {[*frame]}")
    return chats.spoken(table, ["messages"], ROLES)


def from_data(data: Any, unit: str) -> tuple[list[Record], str]:
    """The records of a list or a DataFrame, and the unit in words."""
    if not isinstance(data, list | tuple | pd.DataFrame) or len(data) < 2:
        raise InputError("records must be a list or a DataFrame, of two or more")
    if not isinstance(unit, str):
        raise InputError(f'unit must be the name of a column, or "{ROW}", not {unit!r}')
    listed = not isinstance(data, pd.DataFrame)
    table = _table(
        pd.DataFrame(map(_row, range(len(data)), data), dtype=object) if listed else data
    )
    for role in ROLES:
        if (blank := table.texts(role) == "").any():
            raise table.fault("a text is missing", blank.idxmax(), role)
    require_words(table, "call the column of the messages 'patient'")
    records, words, _ = from_table(table, table.cells.index, unit, False, "{}={}")
    return records, "one element of the list" if listed and words == "one row" else words
