"""Columns that hold a chat's turns, in OpenAI's layout or ShareGPT's."""

import ast
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

import pandas as pd

from privlab.tables.table import Table

NAMES = {"messages", "conversations", "conversation", "prompt", "completion", "contents"}
CONTENTS = ("content", "value", "text", "parts")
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


class _Chat:
    def __init__(self, cells: Sequence[str], skipped: Counter[str]) -> None:
        self.skipped, self.turns = skipped, list[tuple[str, str]]()
        self.about: dict[str, str] = {}  # whatever else it holds, which may say whose it is
        for cell, side in zip(cells, (ASKS, ANSWERS), strict=False):
            plain = len(cells) == 2 and not TURN.match(cell)
            found = {"role": side, "content": cell} if plain else listed_in(cell)
            for turn in found if isinstance(found, list) else [found]:
                self._add(turn)

    def _add(self, turn: dict[str, Any]) -> None:
        speaker = (turn.get("role") or turn["from"]).strip().casefold()
        said = next(filter(None, map(turn.get, CONTENTS)), "")
        if isinstance(said, list):  # parts, of which some may be images
            said = "\n".join(part["text"] for part in said if part.get("text"))
        if speaker not in SPEAKERS:
            raise ValueError(f"the speaker {speaker!r} is neither {ASKS!r} nor {ANSWERS!r}")
        said.encode()
        if (side := SPEAKERS[speaker]) and said.strip():
            self.turns.append((side, said.strip()))
        else:
            self.skipped["are empty, or come from the system or a tool"] += 1
        if speaker in ("system", "developer"):
            self.about.setdefault("system", said)
        for name in turn.keys() - {"role", "from", *CONTENTS} if side == ASKS else ():
            self.about.setdefault(name, "" if turn[name] is None else ascii(turn[name]))

    def exchanges(self) -> list[tuple[str, ...]]:
        runs = [
            (side, "\n".join(t[1] for t in run)) for side, run in groupby(self.turns, itemgetter(0))
        ]
        found = [(asked, answer) for (side, asked), (_, answer) in pairwise(runs) if side == ASKS]
        self.skipped["lack a question before them or an answer after"] += len(runs) - 2 * len(found)
        return [*found] or [("", "")]


def spoken(table: Table, sources: Sequence[str], roles: Sequence[str]) -> Table:
    """The table with the words of the chats in `sources`, which follow one another.

    Two roles take a row for each question and its answer. One takes all that is said.
    """
    skipped: Counter[str] = Counter()
    origin, rows = [], []
    for number, *cells in table.cells[list(sources)].itertuples():
        try:
            chat = _Chat(cells, skipped)
        except (ValueError, TypeError, KeyError, AttributeError, SyntaxError) as error:
            why = f": {error}" if isinstance(error, ValueError) else ""
            wanted = "a chat must be a list of turns with role and content, or from and value"
            raise table.fault(wanted + why, number, sources[0]) from None
        if len(roles) == 1:
            found = [{roles[0]: "\n".join(said for _, said in chat.turns)}]
        else:
            found = [chat.about | dict(zip(roles, it, strict=True)) for it in chat.exchanges()]
        rows += found
        origin += [number] * len(found)
    prefix, listed = f"{sources[-1]}.", ", ".join(map(repr, sources))
    said = pd.DataFrame(rows, dtype="str").fillna("").sort_index(axis=1).add_prefix(prefix)
    kept = table.cells.drop(columns=[*sources, *said], errors="ignore").loc[origin]
    notes = [f"The words of {' and '.join(roles)} are the turns in {listed}."]
    notes += [f"{n:,} turns {why}, and are left out." for why, n in skipped.items() if n]
    return replace(
        table,
        cells=kept.reset_index(drop=True).join(said),
        roles={role: prefix + role for role in roles},
        origin=pd.Series(origin),
        notes=(*table.notes, *notes),
    )
