"""Texts with their personal information marked."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from faker import Faker

KINDS = ("name", "location", "race")  # "race" covers nationality too, as in the paper
MASK = "<MASK>"


class Span(NamedTuple):
    start: int
    end: int
    kind: str


class Record(NamedTuple):
    text: str
    spans: tuple[Span, ...] = ()  # in order, and apart

    @classmethod
    def marked(cls, text: str, spans: Iterable[tuple[int, int, str]]) -> "Record":
        return cls(text, tuple(Span(*span) for span in spans))

    def value(self, span: Span) -> str:
        return self.text[span.start : span.end]

    def part(self, start: int, end: int) -> "Record":
        """With the spans that lie wholly inside it."""
        inside = [span for span in self.spans if start <= span.start and span.end <= end]
        moved = [Span(first - start, last - start, kind) for first, last, kind in inside]
        return Record(self.text[start:end], tuple(moved))

    def replacing(self, substitute: Callable[[str, str], str]) -> "Record":
        """With each value replaced by `substitute(value, kind)`."""
        text, spans, done = "", [], 0
        for span in self.spans:
            text += self.text[done : span.start]
            new = substitute(self.value(span), span.kind)
            spans.append(Span(len(text), len(text) + len(new), span.kind))
            text, done = text + new, span.end
        return Record(text + self.text[done:], tuple(spans))


def scrubbed(record: Record) -> Record:
    return record.replacing(lambda value, kind: MASK)


def texts_of(records: Iterable[Record]) -> list[str]:
    return [record.text for record in records]


def values_in(records: Iterable[Record]) -> dict[str, str]:
    """Each distinct value, with its kind."""
    return {record.value(span): span.kind for record in records for span in record.spans}


def occurs(value: str, text: str) -> bool:
    """Exactly, and as whole words: "Ann Lee" is not in "Ann Leeds"."""
    return value in text and bool(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text))


def name_and_town(fake: Faker) -> dict[str, str]:
    """Of an invented person. No two from one `fake` share a word."""
    return {
        "name": f"{fake.unique.first_name()} {fake.unique.last_name()}",
        "location": fake.unique.last_name() + fake.city_suffix(),
    }
