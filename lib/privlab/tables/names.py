"""Names of columns and values, as people type them."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from privlab.errors import InputError, unknown


def plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFC", name)).casefold()


def matching(name: str, names: Iterable[str]) -> list[str]:
    names = list(names)
    return [name] if name in names else [each for each in names if plain(each) == plain(name)]


def find_name(name: str, names: Sequence[str], kind: str) -> str:
    """The one of `names` that the user means, whatever its case, spaces or hyphens."""
    if len(matches := matching(name, names)) != 1:
        raise unknown(kind, name, names)
    return matches[0]


def listed(text: str) -> list[str]:
    """Items with commas between them. One that holds a comma is in double quotes."""
    items = (item for line in csv.reader(text.splitlines(), skipinitialspace=True) for item in line)
    return [item.strip() for item in items if item.strip()]


def pairs(text: str, parameter: str, example: str) -> Iterator[tuple[str, str]]:
    """The two sides of each item of a parameter such as "question=Frage, answer=Antwort"."""
    for pair in listed(text):
        left, _, right = (part.strip() for part in pair.partition("="))
        if not right:
            raise InputError(f"{parameter} takes pairs such as {example}, not {pair!r}")
        yield left, right


def mapped(columns: str, roles: Sequence[str]) -> dict[str, str]:
    """The parameter `columns`, by role."""
    found: dict[str, str] = {}
    for role, name in pairs(columns, "columns", f"{next(iter(roles), '')}=YOUR_NAME"):
        if found.setdefault(find_name(role, roles, "name before = in columns:"), name) != name:
            raise InputError(f"columns names {role!r} twice")
    return found


def words_in(name: str) -> list[str]:
    """In lower case: customerID, customer_id and "Customer ID" give the same two."""
    return re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
