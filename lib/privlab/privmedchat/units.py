"""The unit of privacy in a user's table: which rows are one record. It is never guessed."""

from typing import NamedTuple

import pandas as pd

from privlab.tables import Table, kinds, levels, names

ROW = "row"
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
    values = _keys(table.cells[name])[keys.index]
    if (values == "").all():
        return False
    if values.nunique() == 1 and name not in table.nested:
        return bool(PERSON_WORDS & set(names.words_in(name)))
    # An empty cell may stand for the one above it, and an object may have an id inside.
    hidden = name in table.nested or table.cells[name].str.startswith("{").any()
    hidden |= (values == "").groupby(keys).all().any()
    return bool(hidden or (keys.groupby(values).nunique().drop("", errors="ignore") > 1).any())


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
    if linking and not (unit or chosen):
        raise table.fault(
            f"{' or '.join(map(repr, linking[:8]))} could identify a person across records, so "
            f'choose the unit of privacy: -p unit "{linking[0]}" protects all rows that share its '
            f'value, and -p unit "{column or ROW}" protects only {words}'
        )
    notes = [
        f"The unit of privacy is {words}: {len(rows):,} exchanges make {keys.nunique():,} records."
    ]
    if linking:
        notes.append(
            f"A person who spans records, as {linking[0]!r} may show, has less protection."
        )
    return Unit(words, keys, [*table.unused(column or ""), *notes])
