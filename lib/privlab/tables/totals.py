"""Rows that sum up the others, and so are nobody."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd

from privlab.tables.numbers import parsed

LABEL = re.compile(
    r".{0,30}\b((sub-?)?totals?|\w*ergebnis):?|totals?\b.{0,30}|(sum|summe|gesamt\w*|итого|합계|合計|"
    r"average|avg|mean|median|min(imum)?|max(imum)?|count|std?\.? ?(dev)?):?",
    re.IGNORECASE,
)
FOOT = 10  # rows


def rows_in(cells: pd.DataFrame) -> list[int]:
    grid, found = cells.to_numpy(object), set[int]()
    gapped = (grid == "").any(axis=1)
    labels = {}  # by row: how often its label occurs, if nothing but numbers stands beside it
    for column in grid.T:
        counts = Counter(column)
        if words := [word for word in counts if LABEL.fullmatch(word)]:
            for row in np.flatnonzero(np.isin(column, words)).tolist():
                if sum(bool(cell) and not parsed(cell) for cell in grid[row]) == 1:
                    labels[row] = counts[column[row]]
    start = 0
    for row, count in sorted(labels.items()):
        # A word that recurs may be a category, such as "Average" or "Total loss".
        alone = count == 1 and (gapped[row] or row >= len(grid) - FOOT)
        if alone or (gapped[row] and any(map(partial(_is_sum, 3), grid[row], grid[start:row].T))):
            found.add(row)
            start = row + 1
    # By its arithmetic, in any language: the first or last row is the sum of the others.
    for row in {0, len(grid) - 1} - found:
        rest = np.delete(grid, [row, *found], axis=0)
        sums = sum(map(partial(_is_sum, 10), grid[row], rest.T))
        if sums >= 2 or (sums and (gapped[row] or any(map(LABEL.fullmatch, grid[row])))):
            found.add(row)
    return [cells.index[row] for row in sorted(found)]


def _is_sum(fewest: int, cell: str, others: np.ndarray) -> bool:
    def values(texts: Iterable[str], mark: int) -> list[float]:
        found = (number.comma if mark else number.point for number in map(parsed, texts) if number)
        return [value for value in found if value]

    for mark in (0, 1):
        # Few cells pass the first test, so few columns are added up.
        if (total := values([cell], mark)) and abs(total[0]) >= abs(sum(values(others[:10], mark))):
            parts = values(others, mark)
            if len(parts) >= fewest and math.isclose(sum(parts), total[0], rel_tol=1e-6):
                return True
    return False
