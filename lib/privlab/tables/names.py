"""Names of columns and values, as people type them."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Sequence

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


def mapped(columns: str, roles: Sequence[str]) -> dict[str, str]:
    """The parameter `columns`, such as "question=Frage, answer=Antwort", by role."""
    found: dict[str, str] = {}
    for pair in listed(columns):
        role, _, name = (part.strip() for part in pair.partition("="))
        if not name:
            raise InputError(f"columns takes pairs such as {roles[0]}=YOUR_NAME, not {pair!r}")
        if found.setdefault(find_name(role, roles, "name before = in columns:"), name) != name:
            raise InputError(f"columns names {role!r} twice")
    return found
