"""How large a table may be. Each reader checks as it goes, so that a refusal is quick."""

MAX_BYTES = 2**30
MAX_ROWS = 2_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 50_000_000
MAX_CHARACTERS = 1_000_000  # in a cell
LONGEST_LINE = 16 * MAX_CHARACTERS
TOP_ROWS = 200  # where the header is looked for


def within(count: int, most: int, unit: str) -> None:
    if count > most:
        raise ValueError(f"the table is too large: the limit is {most:,} {unit}")


def shape_within(rows: int, columns: int, max_rows: int) -> None:
    within(rows, max_rows, "rows")
    within(columns, MAX_COLUMNS, "columns")
    within(rows * columns, MAX_CELLS, "cells")


def too_long(place: str) -> ValueError:
    return ValueError(f"{place} is too long: the limit is {MAX_CHARACTERS:,} characters in a cell")
