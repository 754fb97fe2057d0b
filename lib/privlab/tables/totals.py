"""Rows that sum up the others, and so are nobody."""

import math
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from privlab.tables.numbers import parsed

LABEL = re.compile(
    r".{0,30}\b(sub-?)?totals?:?|totals?\b.{0,30}|sum|average|mean|summe|gesamt\w*|итого|합계|合計",
    re.IGNORECASE,
)


def rows_in(cells: pd.DataFrame) -> list[int]:
    grid, found = cells.to_numpy(object), set[int]()
    gapped = (grid == "").any(axis=1)
    # By its label: a word that no whole row has, with nothing but numbers beside it.
    for column in grid.T:
        if labels := set(filter(LABEL.fullmatch, set(column[gapped]))):
            for row in np.flatnonzero(np.isin(column, [*labels - set(column[~gapped])])).tolist():
                if sum(bool(cell) and not parsed(cell) for cell in grid[row]) == 1:
                    found.add(row)
    # By its arithmetic, in any language: the first or last row is the sum of the others.
    for row in {0, len(grid) - 1} - found:
        rest = np.delete(grid, [row, *found], axis=0)
        sums = sum(map(_is_sum, grid[row], rest.T))
        if sums >= 2 or (sums and (gapped[row] or any(map(LABEL.fullmatch, grid[row])))):
            found.add(row)
    return [cells.index[row] for row in sorted(found)]


def _is_sum(cell: str, others: np.ndarray) -> bool:
    def values(texts: Iterable[str], mark: int) -> list[float]:
        found = (number.comma if mark else number.point for number in map(parsed, texts) if number)
        return [value for value in found if value]

    for mark in (0, 1):
        # Few cells pass the first test, so few columns are added up.
        if (total := values([cell], mark)) and abs(total[0]) >= abs(sum(values(others[:10], mark))):
            parts = values(others, mark)
            if len(parts) >= 10 and math.isclose(sum(parts), total[0], rel_tol=1e-6):
                return True
    return False
