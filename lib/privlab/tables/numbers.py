"""Numbers as people write them: decimal points or commas, thousands, currencies and units."""

import math
import re
import unicodedata
from typing import NamedTuple

WITH_POINT = re.compile(
    r"(\d*|[1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d+)?(?<=\d)\.?([eE][+-]?\d+)?", re.ASCII
)
WITH_COMMA = re.compile(r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?(?<=\d)([eE][+-]?\d+)?", re.ASCII)
PARTS = re.compile(
    r"(?P<sign>[+-]?)(?P<before>[^\d().,+-]{0,4}|Rs\. ?)(?P<inner>[+-]?)"
    r"(?P<digits>[\d.,]*\d\.?(?:[eE][+-]?\d+)?) ?(?P<after>[^\d()+-]{0,12}|[ck]?m[23])(?P<last>-?)"
)
# Accountants put a negative in brackets, and write a dash for nothing.
OWED, NOTHING = re.compile(r"([^\d()]*)\(([^()]*)\)([^\d()]*)"), re.compile(r"- ?(\S)|(\S) ?-")
PLAIN = re.compile(r"-?\d{1,15}\.(\d\d?|\d{4,20})", re.ASCII)  # spares most cells the rest
NARROW = str.maketrans("−－０１２３４５６７８９．，％", "--0123456789.,%")
THOUSANDS = re.compile(r"(?<=\d)[\s'’](?=\d{3})")
CURRENCIES = {"usd", "eur", "gbp", "chf", "krw", "jpy", "inr", "rs", "rs.", "kr", "zł", "원", "円"}


class Number(NamedTuple):
    point: float | None  # its value if the decimal mark is a point, and None if it cannot be
    comma: float | None
    unit: str = ""


def is_money(unit: str) -> bool:
    return unit in CURRENCIES or any(unicodedata.category(sign) == "Sc" for sign in unit)


def parsed(text: str, any_prefix: bool = False) -> Number | None:
    """Unless `any_prefix`, letters before the digits make a code, as in Q1."""
    if text.isdigit() and text.isascii() and len(text) < 300:
        return Number(float(text), float(text))
    if PLAIN.fullmatch(text):
        return Number(float(text), None)
    if (dash := NOTHING.fullmatch(text)) and is_money(dash[1] or dash[2]):
        return Number(0, 0, dash[1] or dash[2])
    owed = OWED.fullmatch(text)
    bare = THOUSANDS.sub("", "".join(owed.groups()) if owed else text).translate(NARROW)
    if len(text) > 60 or not (parts := PARTS.fullmatch(bare)):
        return None
    before, digits = parts["before"].strip().casefold(), parts["digits"]
    signs = "-" * bool(owed) + parts["sign"] + parts["inner"] + parts["last"]
    if len(signs) > 1 or not (any_prefix or before in ("", "%") or is_money(before)):
        return None
    unit = before + parts["after"].strip().casefold()

    def value(pattern: re.Pattern[str], plain: str) -> float | None:
        if not pattern.fullmatch(digits) or not math.isfinite(size := float(plain)):
            return None
        size = float(f"{size / 100:.15g}") if unit == "%" else size
        return -size if signs == "-" else size

    point = value(WITH_POINT, digits.replace(",", ""))
    comma = value(WITH_COMMA, digits.replace(".", "").replace(",", "."))
    return None if point is None and comma is None else Number(point, comma, unit)
