"""From a path to a table: which reader it takes, and which column plays which role."""

import csv
import zipfile
import zlib
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow
from python_calamine import CalamineError

from privlab.errors import InputError, option, unknown
from privlab.tables import chats, delimited, header, limits, names, records, workbooks
from privlab.tables.grid import Grid
from privlab.tables.lines import Lines
from privlab.tables.table import Table

# What the libraries raise for a damaged file. An error in XML is a SyntaxError.
FAULTS = (
    *(ValueError, OSError, LookupError, TypeError, SyntaxError, RecursionError),
    *(csv.Error, zlib.error, pyarrow.ArrowException),
)


class Reading(NamedTuple):
    """The parameters by which a user says how their file is read."""

    columns: str = ""
    sheet: str = ""
    encoding: str = ""

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> "Reading":
        return cls(*(parameters.get(name, "") for name in cls._fields))


def own_file(
    data: str, named: Sequence[str], how: Reading = Reading(), **for_files: str
) -> Path | None:
    """The path that `data` gives, or None if it is one of `named`, which take no options."""
    if data in named:
        if given := [name for name, value in (how._asdict() | for_files).items() if value]:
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
    how: Reading | str = "",
    max_rows: int = limits.MAX_ROWS,
    *,
    verbatim: bool = False,
    spoken: Sequence[str] = (),
) -> Table:
    """`how` may be the parameter `columns` alone.

    With `verbatim`, a cell keeps every character. A chat's turns may fill the `spoken` roles.
    """
    columns, sheet, encoding = Reading(how) if isinstance(how, str) else how
    given = names.mapped(columns, [*required, *optional])
    sought = {role: given.get(role, role) for role in [*required, *optional]}
    chatty = {"messages", "conversations"} if spoken else set()
    wanted = set(map(names.plain, sought.values())) - {""} | chatty
    needed = {names.plain(sought[role]) for role in required} | chatty or wanted
    if not path.is_file():
        where = "" if path.is_absolute() else f" in {Path.cwd()}"  # a kernel's is not obvious
        raise InputError(
            f"{path}: {'a folder, not a file' if path.is_dir() else f'no such file{where}'}"
        )
    try:
        grid = _grid(path, sheet, encoding, wanted, needed, max_rows, verbatim)
        table = header.table_in(path, grid, wanted, verbatim)
        limits.shape_within(len(table.cells), len(table.cells.columns), max_rows)
    except (zipfile.BadZipFile, CalamineError) as error:
        raise InputError(f"{path}: it is damaged, locked or no workbook; save it again") from error
    except FAULTS as error:
        raise InputError(f"{path}: {(str(error) or 'it is damaged').splitlines()[0]}") from error
    except MemoryError:
        raise InputError(f"{path}: the table is too large for this machine's memory") from None
    if sources := _chats_in(table, {role: sought[role] for role in spoken}, given):
        table = chats.spoken(table, sources, spoken)
    return _with_roles(table, sought, required, given)


def _grid(
    path: Path,
    sheet: str,
    encoding: str,
    wanted: Set[str],
    needed: Set[str],
    max_rows: int,
    verbatim: bool,
) -> Grid:
    limits.within(path.stat().st_size, limits.MAX_BYTES, "bytes")
    ending = path.suffix.lower()
    if encoding and ending in (*workbooks.ENDINGS, ".parquet"):
        raise ValueError("encoding is for text files, and this is none")
    if ending in workbooks.ENDINGS:
        return workbooks.read(path, sheet, wanted, needed, max_rows)
    if sheet:
        raise ValueError("sheet is for workbooks, and this is none")
    if ending == ".parquet":
        return records.read_parquet(path, max_rows)
    if ending in (".json", ".jsonl", ".ndjson"):
        return records.read_json(Lines.of(path, encoding), max_rows)
    return delimited.read(Lines.of(path, encoding), wanted, max_rows, verbatim)


def _chats_in(table: Table, sought: Mapping[str, str], given: Mapping[str, str]) -> list[str]:
    """The columns whose turns are to fill these roles, if no plain columns do."""
    found = [name for each in sought.values() for name in names.matching(each, table.cells)]
    if not found and not given.keys() & sought.keys():
        found = [name for name in table.cells if names.plain(name) in chats.NAMES] if sought else []
        found.sort(key=lambda name: names.plain(name) == "completion")
    elif len(found) < len(sought):
        return []
    turns = [name for name in dict.fromkeys(found) if chats.holds_turns(table.cells[name])]
    whole = [name for name in turns if names.plain(name) in ("messages", "conversations")]
    # Beside a prompt of turns, a completion may be plain text.
    return whole[:1] or (list(dict.fromkeys(found)) if turns and len(found) == 2 else turns)


def _with_roles(
    table: Table, sought: Mapping[str, str], required: Sequence[str], given: Mapping[str, str]
) -> Table:
    roles = dict(table.roles)
    where = f"the header{f' in row {table.header}' if table.header else ''}"
    taken = {names.plain(name) for name in given.values()}
    for role, name in sought.items():
        if role in roles:
            continue
        matches = names.matching(name, table.cells)
        if len(matches) > 1:
            raise table.fault(
                f"{where} has {matches}; choose with " + option("columns", f"{role}=NAME")
            )
        # An optional role gives up its column to another. A required one shares it.
        if matches and (role in given or role in required or names.plain(name) not in taken):
            roles[role] = matches[0]
        elif role in required or role in given:
            raise table.fault(
                f"{where} has no column {name!r} among {[each[:40] for each in table.cells][:12]}; "
                f"name yours with {option('columns', f'{role}=NAME')}"
            )
    columns = [roles[role] for role in required]
    if twice := [role for role in required if columns.count(roles[role]) > 1]:
        raise table.fault(f"it cannot be both {twice[0]} and {twice[1]}", role=roles[twice[0]])
    said = ", ".join(
        f"{role} is {name!r}" for role, name in roles.items() if role not in table.roles
    )
    notes = [f"Columns, as text: {said}."] if said and required else []
    return replace(table, roles=roles, notes=(*table.notes, *notes))
