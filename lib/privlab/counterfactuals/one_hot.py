"""One-hot groups: columns of two values each, of which a row has at most one switched on."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from privlab.counterfactuals.feature_space import Array, as_list
from privlab.errors import InputError, unknown

SEPARATOR = re.compile(r"[\W_]")
MIN_ROWS = 20  # in fewer, unrelated columns may add up to one by chance
MIN_EXPECTED = 10  # rows that independent columns would both be on in, for none to be telling


def _switches(table: pd.DataFrame) -> dict[Hashable, Array]:
    """For each column that may be a dummy, where it is on. Scaled dummies are on where high."""
    found = {}
    for name, column in table.items():
        if column.dtype.kind in "biuf" and column.nunique() <= 2:
            values = column.to_numpy(dtype=float, na_value=np.nan)
            seen = np.unique(values[~np.isnan(values)])
            if len(seen) == 2 or seen.tolist() == [0]:
                found[name] = values > seen[0]
    return found


def _by_prefix(names: list[Hashable], clash: Array) -> list[list[int]]:
    """Every column, in a group with those that share a prefix and are never on together."""
    sharing: dict[str, list[int]] = {}
    for i, name in enumerate(names):
        for separator in SEPARATOR.finditer(str(name), 1):
            sharing.setdefault(str(name)[: separator.end()], []).append(i)
    groups, free = [], set(range(len(names)))
    for prefix in sorted(sharing, key=len):
        members = sharing[prefix]
        if len(members) > 1 and free >= set(members) and not clash[np.ix_(members, members)].any():
            groups.append(members)
            free -= set(members)
    return groups + [[i] for i in sorted(free)]


def find_groups(table: pd.DataFrame) -> list[list[Hashable]]:
    """By their names, as `get_dummies` and `OneHotEncoder` give them, and by the data alone."""
    switches = _switches(table)
    if len(switches) < 2:
        return []
    names, rows = list(switches), len(table)
    on = np.column_stack(list(switches.values())).astype(np.float32)  # (rows, columns)
    clash = (on.T @ on > 0) & ~np.eye(len(names), dtype=bool)
    counts = on.sum(axis=0, dtype=float)
    waiting = sorted(_by_prefix(names, clash), key=lambda part: -counts[part].sum())
    groups = []
    while waiting:
        # The commonest go first, since two rare columns may miss each other by chance.
        parts, barred = [waiting[0]], np.asarray(clash[waiting[0]].any(axis=0))
        for part in waiting[1:] if rows >= MIN_ROWS else []:
            if counts[part].any() and not barred[part].any():
                parts.append(part)
                barred |= clash[part].any(axis=0)
        sizes = np.array([counts[part].sum() for part in parts])
        if sizes.sum() < rows:  # a level was dropped, or these are no group
            telling = sizes * (sizes.sum() - sizes) / rows >= MIN_EXPECTED
            parts = [parts[0], *(parts[i] for i in np.flatnonzero(telling) if i)]
        groups.append(sorted(i for part in parts for i in part))
        waiting = [part for part in waiting if part not in parts]
    return [[names[i] for i in group] for group in sorted(groups) if len(group) > 1]


def checked_groups(given: Any, table: pd.DataFrame) -> list[list[Hashable]]:
    groups = [as_list(group) for group in as_list(given)]
    names = [name for group in groups for name in group]
    if any(len(group) < 2 for group in groups) or len(set(names)) < len(names):
        raise InputError("one_hot must be a list of lists of columns, with no column in two")
    for name in names:
        if name not in table:
            raise unknown("feature", name, table.columns)
        if table[name].dtype.kind not in "biuf":
            raise InputError(f"one_hot names {name!r}, which holds neither numbers nor booleans")
    return groups
