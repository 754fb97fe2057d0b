"""Columns that hold a chat's turns, in OpenAI's layout or ShareGPT's."""

import ast
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

import pandas as pd

from privlab.tables.table import Table

NAMES = {"messages", "conversations", "conversation", "prompt", "completion"}
ASKS, ANSWERS = "user", "assistant"
SPEAKERS = {
    **dict.fromkeys(["user", "human", "patient"], ASKS),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "model", "bot", "doctor"], ANSWERS),
    **dict.fromkeys(["system", "developer", "tool", "function", "function_call", "observation"]),
}
TURN = re.compile(r"""\s*\[?\s*\{.*?["'](?:role|from)["']\s*:""", re.DOTALL)


def listed_in(cell: str) -> Any:
    """A cell of JSON, or of what pandas writes for a list."""
    try:
        return json.loads(cell or "[]", strict=False)
    except ValueError:
        return ast.literal_eval(cell.strip())


def holds_turns(cells: pd.Series) -> bool:
    return any(TURN.match(cell) for cell in cells[cells != ""].head(20))


def _turns(cell: str, skipped: Counter[str]) -> list[tuple[str, str]]:
    turns = []
    for turn in found if isinstance(found := listed_in(cell), list) else [found]:
        speaker = (turn.get("role") or turn["from"]).strip().casefold()
        said = turn.get("content") or turn.get("value") or turn.get("text") or ""
        if isinstance(said, list):  # parts, of which some may be images
            said = "\n".join(part["text"] for part in said if part.get("text"))
        if speaker not in SPEAKERS:
            raise ValueError(f"the speaker {speaker!r} is neither {ASKS!r} nor {ANSWERS!r}")
        said.encode()
        if (side := SPEAKERS[speaker]) and said.strip():
            turns.append((side, said.strip()))
        else:
            skipped["are empty, or come from the system or a tool"] += 1
    return turns


def spoken(table: Table, sources: Sequence[str], roles: Sequence[str]) -> Table:
    """The table with the words of the chats in `sources`, which follow one another.

    Two roles take a row for each question and its answer. One takes all that is said.
    """
    skipped: Counter[str] = Counter()
    origin, rows = [], list[tuple[str, ...]]()
    for number, *cells in table.cells[list(sources)].itertuples():
        try:
            turns = [turn for cell in cells for turn in _turns(cell, skipped)]
        except (ValueError, TypeError, KeyError, AttributeError, SyntaxError) as error:
            why = f": {error}" if isinstance(error, ValueError) else ""
            wanted = "a chat must be a list of turns with role and content, or from and value"
            raise table.fault(wanted + why, number, sources[0]) from None
        runs = [
            (side, "\n".join(said for _, said in run))
            for side, run in groupby(turns, lambda t: t[0])
        ]
        found: list[tuple[str, ...]] = [("\n".join(said for _, said in runs),)]
        if len(roles) == 2:
            found = [
                (asked, answer) for (side, asked), (_, answer) in pairwise(runs) if side == ASKS
            ]
            skipped["have no question before them, or no answer after"] += len(runs) - 2 * len(
                found
            )
        rows += (found := found or [("",) * len(roles)])
        origin += [number] * len(found)
    names = [f"{sources[-1]}: {role}" for role in roles]
    kept = table.cells.drop(columns=sources).loc[origin].reset_index(drop=True)
    notes = [
        f"The words of {' and '.join(roles)} are the turns in {', '.join(map(repr, sources))}."
    ]
    notes += [
        f"{count:,} turns {why}, and are left out." for why, count in skipped.items() if count
    ]
    return replace(
        table,
        cells=kept.join(pd.DataFrame(rows, columns=names, dtype="str")),
        roles=dict(zip(roles, names, strict=True)),
        origin=pd.Series(origin),
        notes=(*table.notes, *notes),
    )
