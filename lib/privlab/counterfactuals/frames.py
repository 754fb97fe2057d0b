"""The user's tables. The package works in pandas, and a polars user's code still gets polars."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from privlab.counterfactuals.feature_space import Array, Space
from privlab.errors import InputError

Native = Callable[[pd.DataFrame], Any]  # gives a frame the form that the training rows came in


def _is_polars(table: Any) -> bool:
    return "polars" in sys.modules and isinstance(table, sys.modules["polars"].DataFrame)


def to_pandas(what: str, table: Any) -> pd.DataFrame:
    if _is_polars(table):
        return table.to_pandas()
    if not isinstance(table, pd.DataFrame):
        kind = f"{type(table).__module__.partition('.')[0]} {type(table).__name__}"
        ways = [way for way in ("to_pandas", "collect") if hasattr(type(table), way)]
        remedy = f"; convert it with .{ways[0]}()" if ways else ""
        raise InputError(f"{what} must be a pandas or polars DataFrame, not a {kind}{remedy}")
    return table


def _to_polars(schema: Any, frame: pd.DataFrame) -> Any:
    return sys.modules["polars"].from_pandas(frame).cast({name: schema[name] for name in frame})


def _unchanged(frame: pd.DataFrame) -> pd.DataFrame:
    return frame


def native_form(table: Any) -> Native:
    return partial(_to_polars, table.schema) if _is_polars(table) else _unchanged


def _holds(dtype: Any, value: Any) -> bool:
    if pd.isna(value):
        return not (isinstance(dtype, np.dtype) and dtype.kind in "biu")
    if isinstance(dtype, pd.CategoricalDtype):
        return value in dtype.categories
    try:
        stored = pd.array([value], dtype=dtype)[0]
    except (TypeError, ValueError, OverflowError):
        return False
    return dtype.kind == "f" or bool(stored == value)


def conform(space: Space, queries: Any) -> tuple[pd.DataFrame, Array]:
    """The queries as a frame, and for each row why the training dtypes cannot hold it."""
    if isinstance(queries, pd.Series):
        queries = queries.to_frame().T
    queries = to_pandas("queries", queries)
    if missing := [name for name in space.columns if name not in queries]:
        raise InputError(f"queries lack the columns {missing}")
    if not queries.index.is_unique:
        raise InputError("queries repeat an index label; call reset_index(drop=True) first")
    unfit = np.full(len(queries), "", dtype=object)
    for name, dtype in space.columns.items():
        if queries[name].dtype != dtype:
            for i, value in enumerate(queries[name].tolist()):
                if not _holds(dtype, value):
                    unfit[i] = f"{name!r} is {value!r}, which its dtype ({dtype}) cannot hold"
    for j in space.scales:
        column = queries[space.names[j]]
        if column.dtype.kind in "OU":  # which can hold anything
            for i in np.flatnonzero(column.notna()).tolist():
                try:
                    space.number(j, column.iloc[i])
                except InputError as fault:
                    unfit[i] = str(fault)
    return queries, unfit
