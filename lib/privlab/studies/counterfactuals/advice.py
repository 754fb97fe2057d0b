"""Counterfactuals as their subject would read them: a table of changes, and a sentence each."""

from html import escape
from typing import Any

import pandas as pd
from IPython.display import display

from privlab.suite.teaching import say

HIGHLIGHT = "background:#ffe9a8;color:#1d232b;font-weight:bold"


def written(value: Any) -> str:
    if pd.isna(value):
        return "missing"
    return f"{value:,.10g}" if isinstance(value, float) else str(value)


def changes(query: pd.Series, row: pd.Series) -> list[Any]:
    """The features in which `row` differs from `query`."""
    return [
        name
        for name, old in query.items()
        if pd.isna(old) != pd.isna(row[name]) or (pd.notna(old) and old != row[name])
    ]


def sentence(query: pd.Series, row: pd.Series, wanted: str) -> str:
    parts = [
        f"{name} were {written(row[name])} (not {written(query[name])})"
        for name in changes(query, row)
    ]
    listed = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    return f"The model would say {wanted} if {listed}."


def changes_table(query: pd.Series, options: dict[str, pd.Series]) -> str:
    """HTML with a row for each feature and a column for each option. Only changes are filled."""
    changed = [changes(query, row) for row in options.values()]
    header = "".join(f"<th>{escape(name)}</th>" for name in ["", "now", *options])
    lines = [f"<tr>{header}</tr>"]
    for name in query.index:
        cells = [
            f'<td style="{HIGHLIGHT}">{escape(written(row[name]))}</td>'
            if name in names
            else "<td>·</td>"
            for row, names in zip(options.values(), changed, strict=True)
        ]
        now = escape(written(query[name]))
        lines.append(f"<tr><th>{escape(str(name))}</th><td>{now}</td>{''.join(cells)}</tr>")
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(lines)}</table>'


def show_changes(query: pd.Series, rows: pd.DataFrame, wanted: str | None = None) -> None:
    """The table of changes and, if the `wanted` outcome is named, a sentence for each row."""
    # As objects, or a row of whole numbers and others would turn them all to floats.
    options = {f"option {i + 1}": rows.astype(object).iloc[i] for i in range(len(rows))}
    plain = "\n".join(f"{name}: changes {changes(query, row)}" for name, row in options.items())
    display({"text/html": changes_table(query, options), "text/plain": plain}, raw=True)
    if wanted is not None:
        for number, row in enumerate(options.values(), start=1):
            say(f"{number}. {sentence(query, row, wanted)}")
