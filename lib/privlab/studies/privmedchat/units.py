"""The unit of privacy in a user's table: which rows are one record. It is never guessed."""

from typing import NamedTuple

import pandas as pd

from privlab.tables import Table, kinds, levels, names

ROW = "row"
STEM = r"^(\S{1,30})[-_/]\w+$"  # the patient in a visit's id, such as P003-V2
PERSON_WORDS = kinds.ID_WORDS | {"patient", "person", "user", "name", "subject", "email"}


class Unit(NamedTuple):
    words: str  # for the ledger
    keys: pd.Series  # rows with the same key are one record
    notes: list[str]


def _keys(cells: pd.Series) -> pd.Series:
    """Spellings that may mean one person get one key. To merge too much weakens no guarantee."""
    keys = cells.str.casefold().str.replace(r"\.0+$", "", regex=True)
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


def of(table: Table, rows: pd.Index, unit: str, chosen: bool) -> Unit:
    """`unit` is the user's parameter. `chosen` says that they named the column `conversation`."""
    column = table.roles.get("conversation")
    if unit:
        by_row = names.plain(unit) == ROW and not names.matching(ROW, table.cells)
        named = None if by_row else table.column(unit)
        if chosen and named != column:
            raise table.fault(f"unit is {unit!r}, but columns has conversation={column}; give one")
        column = named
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
        raise table.fault(
            f"{' or '.join(signs)} could identify a person across records, so choose the unit of "
            f'privacy: -p unit "{next(iter(usable), "COLUMN")}" protects all rows that share its '
            f'value, and -p unit "{column or ROW}" protects only {words}'
        )
    notes = [
        f"The unit of privacy is {words}: {len(rows):,} exchanges make {keys.nunique():,} records."
    ]
    if signs:
        notes.append(f"A person who spans records, as {signs[0]} may show, has less protection.")
    return Unit(words, keys, [*table.unused(column or ""), *notes])
