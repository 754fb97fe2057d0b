"""A user's documents, and their PII: as an annotation tool marked it, or as the tagger finds it."""

import re
from collections.abc import Mapping
from typing import Any

from privlab.data.pii import Record
from privlab.errors import InputError
from privlab.lm import entities
from privlab.tables.spans import documents_in

MIN_DOCUMENTS = 6


def marked(given: Mapping[str, Any], device: str) -> dict[str, list[Record]]:
    """Each named collection that was given, as records. The tagger marks the plain texts."""
    named = [name for name in given if name == "documents" or given[name] is not None]
    read = {name: documents_in(given[name], name) for name in named}
    if (count := len(read["documents"])) < MIN_DOCUMENTS:
        raise InputError(f"there are {count} documents; a patch needs {MIN_DOCUMENTS}")
    plain = [each for some in read.values() for each in some if isinstance(each, str)]
    # In passages, since the tagger reads only so far.
    parts = {text: _bounds(Record(text), 128) for text in plain}
    texts = [text[start:end] for text in parts for start, end in parts[text]]
    found = iter(entities.find_pii(entities.load(device), texts) if texts else [])
    tagged = {
        text: Record.marked(text, [(at + a, at + b, k) for at, _ in its for a, b, k in next(found)])
        for text, its in parts.items()
    }
    return {n: [tagged[d] if isinstance(d, str) else d for d in some] for n, some in read.items()}


def _bounds(document: Record, max_words: int) -> list[tuple[int, int]]:
    """Of each run of `max_words` words. A value counts as one word, so that none is cut in two."""
    text = document.replacing(lambda value, _: "x" * len(value)).text
    return [run.span() for run in re.finditer(rf"\S+(?:\s+\S+){{0,{max_words - 1}}}", text)]


def passages(document: Record, max_words: int) -> list[Record]:
    return [document.part(start, end) for start, end in _bounds(document, max_words)]
