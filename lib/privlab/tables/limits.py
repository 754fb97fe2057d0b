"""How large a table may be. Each reader checks as it goes, so that a refusal is quick."""

MOST_BYTES = 2**30
MOST_ROWS = 2_000_000
MOST_COLUMNS = 1_000
MOST_CELLS = 50_000_000
MOST_CHARACTERS = 1_000_000  # in a cell
LONGEST_LINE = 16 * MOST_CHARACTERS
TOP_ROWS = 200  # where the header is looked for


def within(count: int, most: int, unit: str) -> None:
    if count > most:
        raise ValueError(f"the table is too large: the limit is {most:,} {unit}")


def shape_within(rows: int, columns: int, most_rows: int) -> None:
    within(rows, most_rows, "rows")
    within(columns, MOST_COLUMNS, "columns")
    within(rows * columns, MOST_CELLS, "cells")


def too_long(place: str) -> ValueError:
    return ValueError(f"{place} is too long: the limit is {MOST_CHARACTERS:,} characters in a cell")
