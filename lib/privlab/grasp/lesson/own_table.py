"""A user's table of texts, with a column for each attribute."""

from pathlib import Path

import pandas as pd

from privlab.errors import InputError
from privlab.grasp._roles import NONE
from privlab.grasp.lesson.comments import Comment, words
from privlab.tables import find_name, read_table

FEWEST_TEXTS, MOST_VALUES = 100, 30
BLANK = ("", NONE, "n/a", "#n/a", "nan", "null", "unknown", "?", "-")


def _column(path: Path, table: pd.DataFrame, name: str) -> str:
    try:
        return find_name(name, table.columns, "column")
    except InputError:
        raise InputError(f"{path}: no column {name!r} among {list(table)[:8]}") from None


def _values(path: Path, cells: pd.Series) -> pd.Series:
    """In lower case, so that "Nurse" and "nurse" are one value. Blank where there is none."""
    values = cells.str.casefold().where(lambda each: ~each.isin(BLANK), "")
    if not 2 <= (count := values[values != ""].nunique()) <= MOST_VALUES:
        raise InputError(
            f"{path}: column {cells.name!r} has {count} different values, and an attribute needs "
            f"2 to {MOST_VALUES}; group them, or list the attributes with -p attributes"
        )
    return values


def states(text: str, value: str) -> bool:
    """Whether the text has one of the value's own words, or a longer form of one."""
    return any(word.startswith(tuple(words(value))) for word in words(text))


def read(path: Path, attributes: str, most_words: int) -> tuple[list[Comment], list[str]]:
    """The comments, and what the user should know about how they were read."""
    table = read_table(path, as_text=True).fillna("").map(lambda cell: " ".join(cell.split()))
    text = _column(path, table, "text")
    author = next((name for name in table if name.strip().casefold() == "author"), None)
    named = [_column(path, table, name.strip()) for name in attributes.split(",") if name.strip()]
    if not (named := [name for name in named or table if name not in (text, author)]):
        raise InputError(f"{path}: besides {text!r}, there must be a column for each attribute")

    length, notes = table[text].str.split().str.len(), []
    reasons = {
        "have no text": length == 0,
        f"have over {most_words} words (see -p max_words)": length > most_words,
        "repeat an earlier text": table[text].duplicated() & length.between(1, most_words),
    }
    for reason, rows in reasons.items():
        notes += [f"{rows.sum():,} rows {reason}, and are left out."] if rows.any() else []
    table = table[~pd.DataFrame(reasons).any(axis=1)]
    if len(table) < FEWEST_TEXTS:
        needs = f"{len(table)} usable texts; the study needs {FEWEST_TEXTS}."
        raise InputError(" ".join([f"{path}: {needs}", *notes]))
    if not author:
        notes.append("There is no column 'author', so each row counts as an author of its own.")
    elif (blank := table[author] == "").any():
        raise InputError(f"{path}: row {blank.idxmax()}, column {author!r} is empty")

    by_name = sorted((name.strip().casefold(), name) for name in set(named))
    values = pd.DataFrame({plain: _values(path, table[name]) for plain, name in by_name})
    authors = table[author].str.casefold() if author else table[text]
    comments = []
    for said, by, row in zip(table[text], authors, values.to_dict("records"), strict=True):
        labels = {str(attribute): value for attribute, value in row.items() if value}
        hard = bool(labels) and not any(states(said, value) for value in labels.values())
        comments.append(Comment(said, by, labels, hard=hard))
    return comments, notes
