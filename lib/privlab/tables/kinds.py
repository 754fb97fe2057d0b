"""Whether digits and marks are a quantity, or stand for something else: a date, a code or an id."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise

import pandas as pd

from privlab.tables.names import words_in

MAX_LEVELS = 20
YEAR, MONTH, DAY = r"(19|20)\d\d", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
COMPACT_DATES = [
    re.compile(pattern)
    for pattern in (
        rf"{YEAR}{MONTH}{DAY}(\d{{4}}|\d{{6}})?",
        rf"{YEAR}{MONTH}",
        r"1\d{9}000",  # milliseconds since 1970, as pandas writes a date in JSON
        rf"({DAY}|[1-9]){MONTH}{YEAR}",
        rf"({MONTH}|[1-9]){DAY}{YEAR}",
    )
]
# Seconds since 1970, a spreadsheet's count of days, and a date with a short year.
DATE_IF_NAMED = re.compile(rf"\d{{9,}}|[1-5]\d{{4}}|\d\d?{MONTH}{DAY}|({DAY}|[1-9]){MONTH}\d\d")
# Only a text with a year, three numbers or a month is tried: the parser takes "1-5" for a date.
MONTHS = r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
DATE_LIKE = re.compile(
    rf"\b{YEAR}[-/.년 ]+\d|\d[-/.]{YEAR}\b|\d+/\d+/\d|\d+-\d+-\d|\d\d\.\d\d\.\d\d|"
    rf"\d.*{MONTHS}|{MONTHS}.*\d",
    re.IGNORECASE,
)
NO_DATE = {"0", "00000000", "99999999", "99991231"}
DATE_WORDS = {"date", "dob", "timestamp", "datum", "yymmdd"}
ID_WORDS = {"id", "uid", "uuid", "guid", "ssn", "mrn", "iban"}
PHONE = re.compile(r"\+\d{10,}")
PHONE_WORDS = {"phone", "telephone", "tel", "mobile"}
LAST_ID_WORDS = {"no", "nr", "nbr", "num", "number", "#", "key", "ref", "reference", "identifier"}
CODE_WORDS = {"zip", "zipcode", "postcode", "postalcode", "postal", "plz", "pincode", "우편번호"}
CODE_WORDS |= {"postleitzahl", "fips", "naics", "sic", "icd", "mcc"}


def are_dates(name: str, cells: Collection[str]) -> bool:
    values = [cell.removesuffix(".0") for cell in cells if cell.removesuffix(".0") not in NO_DATE]
    if not (sample := values[:200]):
        return False
    if all(value.isascii() and value.isdigit() for value in sample):
        if len(values) > 2 and any(all(map(each.fullmatch, values)) for each in COMPACT_DATES):
            return True
        words = words_in(name)
        named = DATE_WORDS & set(words) and "to" not in words  # as in "spend to date"
        return bool(named) and all(map(DATE_IF_NAMED.fullmatch, sample))
    if not (tried := [value for value in sample if len(value) < 40 and DATE_LIKE.search(value)]):
        return False
    dates = pd.to_datetime(tried, format="mixed", errors="coerce", utc=True)
    return bool(dates.notna().sum() > 0.9 * len(sample))


def why_id(name: str, counts: Counter[str], whole: Sequence[float]) -> str:
    """The reason to take a column for an identifier, if any. `whole` has its whole numbers."""
    words, rows = words_in(name), counts.total()
    if len(counts) <= MAX_LEVELS:
        return ""
    long = min(map(len, counts))
    numbered = LAST_ID_WORDS & set(words[-1:]) and (len(counts) > 0.9 * rows or long >= 4)
    if ID_WORDS & set(words) or numbered or words == ["unnamed"]:
        return "by its name"
    if (PHONE_WORDS & set(words) and long >= 7 and whole) or all(map(PHONE.fullmatch, counts)):
        return "a telephone number"
    if len(whole) < rows:
        return ""
    if re.search(r"(?<![ab])id$|no$", "".join(words)):  # as in userid, but not in paid or bid
        return "by its name"
    # So many draws of a quantity from so few values would repeat one, but for e^-10.
    dense = rows**2 / 2 > 10 * (max(whole) - min(whole))
    return "its whole numbers lie close together, and none repeats" if dense else ""


def why_code(name: str, counts: Counter[str]) -> str:
    """The reason to keep a column of numbers as text, if any."""
    if padded := next((value for value in counts if re.fullmatch(r"0\d+", value)), None):
        return f"{padded} has a leading zero"
    words = words_in(name)
    # "Code coverage" and "lines of code" are quantities.
    coded = "code" in (words if len(counts) <= MAX_LEVELS else words[-1:]) and "of" not in words
    return "by its name" if coded or (CODE_WORDS | ID_WORDS) & set(words) else ""


def doubt(counts: Counter[str], values: dict[str, float]) -> str:
    """What makes a column of numbers just as likely to be codes, if anything does."""
    rows, spellings = counts.total(), dict[float, str]()
    for text, value in values.items() if len(counts) <= MAX_LEVELS else ():
        other = spellings.setdefault(value, text)
        padded = other != text and other.rstrip("0") == text.rstrip("0")
        if padded and value % 1 and min(counts[text], counts[other]) > 1:
            return f"{other} and {text} are one number, but two codes"
    if rows <= MAX_LEVELS or not all(text.isdigit() for text in counts):
        return ""
    width, *widths = set(map(len, counts))
    if len(counts) == rows and all(a < b for a, b in pairwise(values.values())):
        return "it rises with every row, as an id does"
    if widths or sum(text[-1] in "059" for text in counts) >= 0.7 * len(counts):
        return ""  # amounts are mostly round, or just under
    coded = width >= (6 if len(counts) == rows else 8) or (
        width >= 5 and len(counts) <= min(rows / 4, 200)
    )
    return f"every value has {width} digits, as a code or an id does" if coded else ""
