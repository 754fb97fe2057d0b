"""A user's table of texts, with a column for each attribute."""

from collections import Counter
from pathlib import Path

import pandas as pd

from privlab.data.text import words
from privlab.grasp.comments import Comment
from privlab.grasp.roles import NONE
from privlab.tables import Reading, Table, levels, listed, read_table

FEWEST_TEXTS, MOST_VALUES = 100, 30
LONGEST_WORD = 15  # bytes, on average: or a text with few spaces could overrun the model
BLANK = (NONE, "unknown")


def _values(table: Table, cells: pd.Series, notes: list[str]) -> pd.Series:
    """In lower case, so that "Nurse" and "nurse" are one value. Blank where there is none."""
    if cells.name in table.nested:
        raise table.fault(
            "it holds lists or objects; list the attributes with -p attributes",
            role=str(cells.name),
        )
    usual = levels.merged(Counter(cells.tolist()), levels.DOUBTFUL)
    values = cells.map(usual).fillna("").astype("str").str.casefold()
    values = values.where(~values.isin(BLANK), "")
    if not 2 <= (count := values[values != ""].nunique()) <= MOST_VALUES:
        raise table.fault(
            f"column {cells.name!r} has {count} different values, and an attribute needs "
            f"2 to {MOST_VALUES}; group them, or list the attributes with -p attributes"
        )
    marks = ", ".join(map(repr, sorted(set(cells[values == ""]) - {""})))
    notes.append(
        f"{cells.name}: an attribute of {count} values{f' ({marks} is none)' * bool(marks)}."
    )
    return values


def states(text: str, value: str) -> bool:
    """Whether the text has one of the value's own words, or a longer form of one."""
    return any(word.startswith(tuple(words(value))) for word in words(text))


def read(
    path: Path, attributes: str, most_words: int, how: Reading | str = ""
) -> tuple[list[Comment], list[str]]:
    """The comments, and what the user should know about how they were read."""
    table = read_table(path, ["text"], ["author"], how, spoken=["text"])
    cells = table.cells.map(lambda cell: " ".join(cell.split()))
    text, author = str(table.texts("text").name), table.roles.get("author")
    named = [table.column(name) for name in listed(attributes)]
    if not (named := [name for name in named or cells if name not in (text, author)]):
        raise table.fault(f"besides {text!r}, there must be a column for each attribute")

    length, most_bytes = cells[text].str.split().str.len(), LONGEST_WORD * most_words
    long = (length > most_words) | (cells[text].str.encode("utf-8").str.len() > most_bytes)
    reasons = {
        "have no text": length == 0,
        f"have over {most_words} words or {most_bytes} bytes (see -p max_words)": long,
        "repeat an earlier text": cells[text].duplicated() & (length > 0) & ~long,
    }
    notes = [f"{n:,} rows {why}, and are left out." for why in reasons if (n := reasons[why].sum())]
    cells = cells[~pd.DataFrame(reasons).any(axis=1)]
    if len(cells) < FEWEST_TEXTS:
        needs = f"{len(cells)} usable texts; the study needs {FEWEST_TEXTS}."
        raise table.fault(" ".join([needs, *notes]), role="text")
    notes = [*table.notes, *table.unused(*named), *notes]
    if not author:
        notes.append("There is no column 'author', so each row counts as an author of its own.")
    elif (blank := cells[author] == "").any():
        raise table.fault("the cell is empty", blank.idxmax(), "author")

    by_name = sorted((name.casefold(), name) for name in set(named))
    values = pd.DataFrame({plain: _values(table, cells[name], notes) for plain, name in by_name})
    authors = cells[author].str.casefold() if author else cells[text]
    comments = []
    for said, by, row in zip(cells[text], authors, values.to_dict("records"), strict=True):
        labels = {str(attribute): value for attribute, value in row.items() if value}
        hard = bool(labels) and not any(states(said, value) for value in labels.values())
        comments.append(Comment(said, by, labels, hard=hard))
    return comments, notes
