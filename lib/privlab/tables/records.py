"""The formats whose rows have named fields: JSON, JSON Lines and Parquet."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow
import pyarrow.parquet

from privlab.tables import limits
from privlab.tables.grid import Grid
from privlab.tables.lines import Lines


def read_json(lines: Lines, max_rows: int) -> Grid:
    """JSON or JSON Lines, whichever the text is: many a .json file has an object on each line."""
    whole = replace(lines, longest=limits.MAX_BYTES)  # a document may be one line
    if not (first := list(islice(filter(str.strip, whole), 2))):
        raise ValueError("the file is empty")
    if len(first) == 2 and first[0].strip()[0] + first[0].strip()[-1] in ("{}", "[]"):
        limits.within(sum(1 for _ in filter(str.strip, lines)), max_rows, "rows")
        return _grid(f"JSON Lines in {lines.encoding}", _objects(lines), max_rows)
    rows = _rows_in(json.loads("".join(whole), strict=False))
    limits.within(len(rows), max_rows, "rows")
    return _grid(f"JSON in {lines.encoding}", rows, max_rows)


def _objects(lines: Lines) -> Iterator[Any]:
    decoder = json.JSONDecoder(strict=False)
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                yield decoder.decode(line)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {number} is not JSON: {error.msg}") from None


def _rows_in(found: Any) -> list[Any]:
    if not isinstance(found, dict):
        return found if isinstance(found, list) else [found]
    if {"columns", "data"} <= set(found):  # pandas calls this "split"
        return [dict(zip(found["columns"], row, strict=True)) for row in found["data"]]
    lists = {name: rows for name, rows in found.items() if isinstance(rows, list)}
    wrapped = [name for name, rows in lists.items() if rows and isinstance(rows[0], dict)]
    if len(wrapped) == 1:
        return lists[wrapped[0]]
    if len(wrapped) > 1:
        raise ValueError(f"the JSON holds several tables, {wrapped[:8]}; save one list of rows")
    if all(name.isdigit() and isinstance(row, dict) for name, row in found.items()):  # by index
        return list(found.values())
    if all(isinstance(value, list | dict) for value in found.values()):  # a table by columns
        return list(pd.DataFrame(found, dtype=object).to_dict("records"))
    return [found]


def _grid(how: str, rows: Iterable[Any], max_rows: int) -> Grid:
    grid, columns = Grid(how), dict[str, int]()
    for number, row in enumerate(rows, 1):
        if isinstance(row, list) and row and isinstance(row[0], dict):
            row = {"messages": row}
        if not isinstance(row, dict):
            raise ValueError(f"the JSON must have an object for each row, and row {number} is none")
        if "data" in row and "annotations" in row:
            row = _from_label_studio(row)
        for name in row:
            columns.setdefault(name, len(columns))
        limits.shape_within(number, len(columns), max_rows)
        grid.rows[number] = [grid.written(row.get(n), number, at) for n, at in columns.items()]
    grid.rows = {0: [grid.written(str(name), 0, 0) for name in columns], **grid.rows}
    return grid


def _from_label_studio(task: dict[str, Any]) -> dict[str, Any]:
    """A task of its full export as a plain row: the task's data, and everyone's marks."""
    try:
        done = [each for each in task["annotations"] if not each.get("was_cancelled")]
        marks = [mark["value"] for each in done for mark in each["result"] if "value" in mark]
        return {**task["data"], "spans": [mark for mark in marks if "start" in mark]}
    except (TypeError, KeyError, AttributeError):
        return task


def read_parquet(path: Path, max_rows: int) -> Grid:
    file = pyarrow.parquet.ParquetFile(path)
    schema, about = file.schema_arrow, file.metadata
    limits.shape_within(about.num_rows, len(schema), max_rows)
    unpacked = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
    limits.within(unpacked, limits.MAX_BYTES, "bytes")
    # pandas stores an index that has no name under this one.
    names = ["" if name.startswith("__index_level_") else name for name in schema.names]
    grid, size = Grid("Parquet", {0: names}, declared=True), 0
    described = (schema.pandas_metadata or {}).get("columns", [])
    coded = {each["field_name"] for each in described if each["pandas_type"] == "categorical"}
    for batch in file.iter_batches(256):
        limits.within(size := size + batch.nbytes, limits.MAX_BYTES, "bytes")
        columns = (
            batch[name].cast("string") if name in coded else batch[name] for name in schema.names
        )
        for row in zip(*map(_values, columns), strict=True):
            number = len(grid.rows)
            grid.rows[number] = [grid.written(value, number, at) for at, value in enumerate(row)]
    return grid


def _values(column: pyarrow.Array) -> list[Any]:
    if pyarrow.types.is_float32(column.type):  # or 0.26 would become 0.25999999
        column = column.cast("string").cast("float64")
    elif pyarrow.types.is_temporal(column.type):  # Python's times have no nanoseconds
        return list(column.to_pandas().astype(object).where(column.is_valid().tolist(), None))
    return list(column.to_pylist())
