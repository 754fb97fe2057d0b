"""Checks of what a user gives to `Anonymizer`."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from privlab import errors, lm
from privlab.errors import InputError, require_within, unknown
from privlab.grasp.comments import Comment
from privlab.grasp.roles import NONE

LONE_SURROGATE = re.compile("[\ud800-\udfff]")  # half an emoji, which no tokenizer takes
MAX_VALUES = 30  # of one attribute
LIMITS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(["steps", "batch_size", "checkpoints", "rank", "piece_tokens"], (1, 10**6)),
    **dict.fromkeys(["privacy_weight", "floor", "lr"], (0.0, 1)),
    **dict.fromkeys(["shortest", "longest"], (0.0, np.inf)),
    "beta": (0.0, 1000),
    **{"num_generations": (2, 10**6), "rounds": (1, 10**6), "seed": (0, 2**32 - 1)},
}
require_numbers = partial(errors.require_numbers, LIMITS)


def require_kinds(**given: tuple[Any, Any]) -> None:
    for name, (value, kind) in given.items():
        if not isinstance(value, kind):
            raise InputError(f"{name} must be a {kind.__name__}, not a {type(value).__name__}")


def require_short(llm: lm.LanguageModel, texts: Iterable[str], piece_tokens: int = 0) -> None:
    """One sequence holds a text and its rewrite, which may come out longer."""
    most = getattr(llm.network.config, "max_position_embeddings", 4096) // 4
    if (longest := max(piece_tokens, *(len(llm.encode(text)) for text in texts))) > most:
        raise InputError(f"a text or piece has {longest} tokens, and this model takes {most}")


def strings(texts: Iterable[str], name: str = "texts") -> list[str]:
    # To iterate over one of these gives its keys, which would come back as if they were rewrites.
    if isinstance(texts, Mapping) or hasattr(texts, "columns"):
        kind = type(texts).__name__
        raise InputError(
            f"{name} must be a list of strings, not a {kind}: give its column of texts"
        )
    if isinstance(texts, Iterable) and not isinstance(texts, str | bytes):
        texts = list(texts)
        if all(isinstance(text, str) for text in texts):
            return [LONE_SURROGATE.sub("\ufffd", text) for text in texts]
    raise InputError(f"{name} must be a list of strings")


def lines(texts: Iterable[str], name: str) -> list[str]:
    """Each on one line, since a line's end parts the text from the rest of its prompt."""
    if "" in (found := [" ".join(text.split()) for text in strings(texts, name)]):
        raise InputError(f"{name}: number {found.index('')} is empty")
    return found


def rewrites_by(teacher: Callable[[list[str]], Iterable[str]], texts: list[str]) -> list[str]:
    """It is asked once for each distinct text, since a call may cost money."""
    asked = list(dict.fromkeys(texts))
    if len(rewrites := lines(teacher(asked.copy()), "the teacher's rewrites")) != len(asked):
        raise InputError(f"the teacher gave {len(rewrites)} rewrites of {len(asked)} texts")
    by_text = dict(zip(asked, rewrites, strict=True))
    return [by_text[text] for text in texts]


def require_changes(texts: list[str], rewrites: list[str]) -> None:
    if rewrites == texts:
        raise InputError("the teacher changed no text: label more texts, or give another teacher")


def _rows(table: Any, name: str, count: int) -> list[dict[str, str]]:
    """For each text, the cells that say something."""
    try:
        frame = pd.DataFrame(table, dtype=object)
    except (ValueError, TypeError):
        frame = pd.DataFrame()
    named = frame.columns.is_unique and all(isinstance(a, str) and a for a in frame.columns)
    if frame.empty or not named or not frame.map(pd.api.types.is_scalar).all(axis=None):
        raise InputError(
            f"{name} must have a named column for each attribute, with one value a row"
        )
    if len(frame) != count:
        raise InputError(f"there are {count} texts, but {name} has {len(frame)} rows")
    rows = frame.map(lambda cell: "" if pd.isna(cell) else str(cell).strip()).to_dict("records")
    return [{str(a): v for a, v in row.items() if v.casefold() not in ("", NONE)} for row in rows]


def labelled(texts: Any, labels: Any, cues: Any) -> tuple[list[Comment], dict[str, list[str]]]:
    """The comments, and each attribute's values."""
    texts = lines(texts, "texts")
    rows, values = _rows(labels, "labels", len(texts)), {}
    for a, column in pd.DataFrame(labels).items():
        listed = column.cat.categories if column.dtype == "category" else []
        found = [*map(str, listed), *sorted({row[str(a)] for row in rows if a in row})]
        values[str(a)] = [v for v in dict.fromkeys(found) if v.casefold() not in ("", NONE)]
        require_within(f"the number of values of {a!r}", len(values[str(a)]), 2, MAX_VALUES)
    marked = [{}] * len(texts) if cues is None else _rows(cues, "cues", len(texts))
    if strays := {a for row in marked for a in row} - set(values):
        raise unknown("attribute in cues", min(strays), values)
    return list(map(Comment, texts, [""] * len(texts), rows, marked)), values
