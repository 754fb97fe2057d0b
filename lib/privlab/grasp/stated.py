"""A job, an age or a place that a text states outright. Patterns find them, with no model."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from privlab.grasp import vocabulary
from privlab.grasp.comments import ENGLISH
from privlab.grasp.vocabulary import WORD, key

TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
YEARS = rf"(?:1[0-9]|[2-9]\d|(?:{TENS})(?:-\w+)?|(?:thir|four|fif|six|seven|eigh|nine)teen)"
UNITS = r"\s*(?:%|['’/:.,-]\d|(?:percent|min|hour|hr|day|week|month|mile|km|k\b|kg|lb|pound|page))"
AGES = [
    rf"\b(?:i['’]?m|i am|turn(?:ed|ing|s)?|aged?|age of)\s+(?:\w+ly\s+|almost\s+|now\s+)?"
    rf"({YEARS})\b(?!{UNITS})",
    rf"\b({YEARS}[ -]?(?:(?:years?|yrs?)[ -]old|y/?o))\b",
    r"(?<![$€£\w])(\d\d[fm])\b(?= here|[,)\]])",
    r"\bborn in ((?:19|20|['’])\d\d)\b",
    r"\bmy (?:early |mid[ -]|late )?([2-9]0['’]?s|(?:twen|thir|for|fif|six|seven|eigh)ties)\b",
    r"\bmy (\d\d(?:st|nd|rd|th) birthday)\b",
]
BEING = r"\b(?:i['’]?m|i am|as|being|became|been|i was) an? (?:[\w-]+ ){0,2}?"
LONGEST_PLACE = 3  # words


def _ages(text: str) -> Iterator[str]:
    for pattern in AGES:
        yield from re.findall(pattern, text, re.IGNORECASE)


@cache
def _job_pattern() -> re.Pattern[str]:
    titles = "|".join(map(re.escape, ENGLISH["occupations"]))
    forms = rf"{BEING}({titles})\b|\b({titles}) here\b|\bwork(?:ed|ing)? as an? ([\w-]+)"
    return re.compile(forms, re.IGNORECASE)


def _jobs(text: str) -> Iterator[str]:
    return ("".join(groups) for groups in _job_pattern().findall(text))


def _places(text: str) -> Iterator[str]:
    """An ordinary word, such as "turkey" or "reading", needs a capital within its sentence."""
    known, words = vocabulary.load(), list(WORD.finditer(text))
    for first, word in enumerate(words):
        within = bool(re.search(r"[\w,] $", text[: word.start()]))
        for last in words[first : first + LONGEST_PLACE]:
            spelt = re.sub("['’]s$", "", text[word.start() : last.end()])
            named = (spelt[0].isupper() and within) or not known.is_ordinary(key(spelt))
            if key(spelt) in known.countries and named:
                yield spelt


FINDERS: dict[str, Callable[[str], Iterable[str]]] = {
    **dict.fromkeys(["job", "occupation", "profession"], _jobs),
    "age": _ages,
    **dict.fromkeys(["place", "country", "city", "location"], _places),
}


def found(text: str, attributes: Iterable[str]) -> dict[str, list[str]]:
    """The words that state each of these attributes, for those that are known here by name."""
    words = {a: list(FINDERS[a.casefold()](text)) for a in attributes if a.casefold() in FINDERS}
    return {a: its for a, its in words.items() if its}
