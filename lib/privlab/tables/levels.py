"""A column of categories: which cells are missing, and which spellings are one value."""

import unicodedata
from collections import Counter
from collections.abc import Set

MISSING = {"", "n/a", "#n/a", "nan", "null", "<na>", "?"}
DOUBTFUL = {"na", "-"}  # also North America, and a blood group's minus
YES, NO = {"yes", "y", "true", "t", "1"}, {"no", "n", "false", "f", "0"}


def key(value: str, among: Set[str]) -> str:
    """The same for every spelling of one value. `among` is the column's values in lower case."""
    value = unicodedata.normalize("NFKC", value).casefold()
    value = value.removesuffix(".") if value[:-1].isalpha() else value
    if among - MISSING - DOUBTFUL <= YES | NO:
        return "yes" if value in YES else "no" if value in NO else value
    return {"y": "yes", "n": "no"}.get(value, value) if among & {"yes", "no"} else value


def merged(counts: Counter[str], gaps: Set[str]) -> dict[str, str | None]:
    """Each spelling's commonest form, or None if it is missing.

    `gaps` are the doubtful marks that the file is known to use for a missing value.
    """
    among = {value.casefold() for value in counts}
    others = [value for value in counts if value.casefold() not in MISSING | DOUBTFUL]
    keys = {value: key(value, among if len(among) <= 20 else set("_")) for value in counts}
    kinds = {keys[value] for value in others}
    codes = all(value == value.upper() and not value.isdigit() for value in others)
    missing = set(MISSING)
    if len(kinds) > 1 and (kinds == {"yes", "no"} or not codes):
        missing |= DOUBTFUL if kinds == {"yes", "no"} else gaps
    usual = {keys[value]: value for value, _ in counts.most_common()[::-1]}
    return {value: None if value.casefold() in missing else usual[keys[value]] for value in counts}
