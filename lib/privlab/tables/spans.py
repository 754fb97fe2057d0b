"""The PII in a text, as an annotation tool marked it."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from privlab.data.pii import Record, Span
from privlab.errors import InputError
from privlab.tables.chats import listed_in
from privlab.tables.containers import fields_of, rows_of

SPELLINGS = {
    **dict.fromkeys(["name", "person", "per"], "name"),
    **dict.fromkeys(["location", "loc", "gpe"], "location"),
    **dict.fromkeys(["race", "nationality", "norp", "nrp"], "race"),
}
# As we name them, and as Presidio, TAB, Label Studio and transformers do.
FIELDS = (
    ("start", "start_position", "start_offset"),
    ("end", "end_position", "end_offset"),
    ("label", "labels", "type", "entity_type", "entity_group"),
)
QUOTES = ("text", "span_text", "entity_value", "value")
BAD_MARKS = (ValueError, TypeError, KeyError, SyntaxError, OverflowError)


def _field(span: dict[str, Any], names: Sequence[str]) -> Any:
    if not (found := [span[name] for name in names if span.get(name) is not None]):
        raise ValueError(f"an object needs start, end and label, and one has only {list(span)[:8]}")
    return found[0]


def _span(given: Any, text: str, any_label: bool) -> Span | None:
    """From [start, end, label], or an object with those fields. Its label may not count."""
    quoted = None
    if isinstance(given, dict):
        given = given["value"] if isinstance(given.get("value"), dict) else given
        quoted = next((given[name] for name in QUOTES if isinstance(given.get(name), str)), None)
        given = [_field(given, names) for names in FIELDS]
    first, last, label = given
    if isinstance(label, list):
        label = next((it for it in label if any_label or str(it).casefold() in SPELLINGS), "")
    label = str(label).strip().casefold()
    if not (kind := SPELLINGS.get(label, label if any_label else "")):
        return None
    start, end = int(first), int(last)
    if not 0 <= start < end <= len(text):
        raise ValueError(f"{start} to {end} is not within the text's {len(text)} characters")
    if quoted is not None and quoted.split() != text[start:end].split():
        raise ValueError(f"{start} to {end} is {text[start:end]!r}, but the mark says {quoted!r}")
    splits = any(0 < at < len(text) and text[at - 1 : at + 1].isalnum() for at in (start, end))
    if splits or text[start:end] != text[start:end].strip():
        raise ValueError(
            f"{start} to {end} is not whole words, set off by spaces or punctuation; "
            "count characters from 0"
        )
    return Span(start, end, kind)


def marks_in(cell: Any) -> list[Any]:
    if isinstance(listed := listed_in(cell) if isinstance(cell, str) else cell, dict):
        if "entities" in listed:  # spaCy's
            return list(listed["entities"])
        with suppress(KeyError, TypeError):  # TAB has each annotator's marks apart
            return [mark for each in listed.values() for mark in each["entity_mentions"]]
    if isinstance(listed, dict) or (marks := rows_of(listed)) is None:
        raise TypeError("it is not a list")
    return marks


def spans_of(marks: list[Any], text: str, any_label: bool) -> tuple[Span, ...]:
    """Unless `any_label`, only the labels in `SPELLINGS` count."""
    kept: list[Span] = []
    found = filter(None, (_span(each, text, any_label) for each in marks))
    for span in sorted(found, key=lambda span: (span.start, -span.end)):
        if not kept or span.start >= kept[-1].end:  # of two that overlap, the first stands
            kept.append(span)
    return tuple(kept)


def _document(given: Any, where: str, any_label: bool) -> Record | str:
    """A plain text stays one."""
    fields: Any = [given, None] if isinstance(given, str) else fields_of(given, ["text"])
    if isinstance(fields, dict):
        fields = [fields.get("text"), fields.get("spans")]
    if len(fields) != 2 or not isinstance(fields[0], str):
        raise InputError(f"{where} must be a text or (text, spans), or have the key 'text'")
    text, cell = fields
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return text
    try:
        spans = spans_of(marks := marks_in(cell), text, any_label)
    except BAD_MARKS as error:
        raise InputError(f"{where}: spans must be such as [(0, 7, 'name')]: {error}") from None
    if len(spans) < len(marks):
        warnings.warn("marks that overlap, or are of no known kind, are ignored", stacklevel=1)
    return Record(text, spans)


def documents_in(given: Any, name: str, any_label: bool = False) -> list[Record | str]:
    """From a caller's list or table. A text that comes without spans stays a string."""
    if isinstance(given, Mapping) or not (rows := rows_of(given)):
        raise InputError(f"{name} must be a list or table of texts, and not empty")
    return [_document(row, f"{name}[{i}]", any_label) for i, row in enumerate(rows)]
