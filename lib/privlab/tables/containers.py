"""Rows that a caller passes, in whichever containers they come.

A dict or a table iterates over its keys, and a string over its letters. Both would pass for
texts, so nothing here is unpacked before its kind is known.
"""

from collections.abc import Iterable, Sequence, Set
from typing import Any

import pandas as pd


def _is_collection(given: Any) -> bool:
    iterable = isinstance(given, Iterable) or hasattr(given, "__getitem__")
    return iterable and not isinstance(given, str | bytes)


def rows_of(given: Any) -> list[Any] | None:
    if hasattr(given, "to_pandas"):  # polars and Arrow tables iterate over their columns
        given = given.to_pandas()
    if isinstance(given, pd.DataFrame):
        return given.to_dict("records")
    return list(given) if _is_collection(given) else None


def fields_of(record: Any, needed: Sequence[str]) -> dict[Any, Any] | list[Any]:
    """A record by name where it has the `needed` names or no order, and otherwise by position."""
    if isinstance(record, pd.Series) or hasattr(record, "_asdict"):
        named = record.to_dict() if isinstance(record, pd.Series) else record._asdict()
        return named if set(needed) <= set(named) else list(record)
    if hasattr(record, "keys"):
        return dict(record)
    return list(record) if _is_collection(record) and not isinstance(record, Set) else []
