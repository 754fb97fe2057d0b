"""Changes in the words of their subject: "from → to", and a sentence for a letter."""

import datetime
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from privlab.counterfactuals.feature_space import Array, Space, changed
from privlab.counterfactuals.formulas import places_of
from privlab.counterfactuals.one_hot import SEPARATOR


class Change(NamedTuple):
    feature: Any
    old: str
    new: str
    follows: bool  # from the row's other changes, with nothing to be done about it


def written(value: Any) -> str:
    if pd.isna(value):
        return "missing"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(int(value) if isinstance(value, float) and value % 1 == 0 else value)


def _amounts(space: Space, j: int, values: Array, is_computed: bool) -> list[str]:
    """The old values and then the new, in the column's own decimal places, or more if need be."""
    places, rounded_to = space.places[j], places_of(space.train[:, j])
    # A column that was never rounded has more digits than anybody wants to read.
    if shortened := rounded_to is None:
        places = max(2, places - 2 * is_computed)
        old, new = values.round(places).reshape(2, -1)
        shortened = bool((old != new).all())
    else:
        places = max(places, rounded_to)
    # A column of four digits may hold years.
    comma = "," * bool(np.abs(space.seen[j]).max(initial=0) >= 10_000)

    def text(value: float) -> str:
        if np.isnan(value):
            return "missing"
        digits = 7 if space.single_precision[j] else 15
        own = np.format_float_positional(value, digits, fractional=False).partition(".")[2]
        return f"{value:{comma}.{places if shortened else max(places, len(own.rstrip('0')))}f}"

    return list(map(text, values.tolist()))


def _prefix(columns: Sequence[Any]) -> str:
    """What a one-hot group's names share, up to and with a separator."""
    names = list(map(str, columns))
    prefixes = (names[0][: it.end()] for it in SEPARATOR.finditer(names[0]))
    shared = [it for it in prefixes if all(name.startswith(it) for name in names)]
    return shared[-1] if shared else ""


def feature_name(space: Space, j: int) -> Any:
    if j not in space.groups:
        return space.names[j]
    name = _prefix(space.groups[j])[:-1].strip("_ ")
    return name if name and name not in space.columns else "/".join(map(str, space.groups[j]))


def _level(space: Space, j: int, level: float) -> str:
    columns, patterns = space.groups[j], space.patterns(j)
    on = np.flatnonzero(patterns[int(level)] > np.fmin.reduce(patterns))
    return str(columns[on[0]]).removeprefix(_prefix(columns)) if len(on) else "another"


def _texts(space: Space, j: int, rows: Array, is_computed: bool) -> list[str]:
    if j in space.groups:
        return [_level(space, j, level) for level in rows[:, j]]
    if space.is_amount(j):
        return _amounts(space, j, rows[:, j], is_computed)
    return list(map(written, space.decode(rows)[space.names[j]]))


def changes(space: Space, queries: Array, rows: Array, actions: Array) -> list[list[Change]]:
    """For each row, what is to be done, and then what follows from that."""
    acted, moved = changed(queries, actions), changed(queries, rows)
    found: list[list[Change]] = [[] for _ in rows]
    for follows, cells in ((False, acted), (True, moved & ~acted)):
        for j in np.flatnonzero(cells.any(axis=0)).tolist():
            own, name = np.flatnonzero(cells[:, j]), feature_name(space, j)
            texts = _texts(space, j, np.vstack([queries[own], rows[own]]), follows)
            for i, old, new in zip(own, texts, texts[len(own) :], strict=False):
                found[i].append(Change(name, old, new, follows))
    return found


def _listed(parts: list[str]) -> str:
    return ", and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def sentence(row: Sequence[Change], outcome: str, names: Mapping[Any, str]) -> str:
    def phrases(follows: bool, verb: str) -> str:
        def name(feature: Any) -> str:
            return names.get(feature, str(feature).replace("_", " "))

        own = [it for it in row if it.follows == follows]
        return _listed(
            [f"your {name(it.feature)} {verb} {it.new} instead of {it.old}" for it in own]
        )

    first, second = f"{outcome} if {phrases(False, 'had been')}.", phrases(True, "would have been")
    return f"{first} As a result, {second}." if second else first
