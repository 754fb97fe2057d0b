"""Each column's type: the one that the user states, or the file stores, or its cells show."""

import re
from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from privlab.errors import option
from privlab.tables import kinds, levels, names, numbers
from privlab.tables.numbers import Number
from privlab.tables.table import Table

NUMBER, TEXT, DATE, ID = "number", "text", "date", "id"
MARKS = {"decimal point": False, "decimal comma": True}  # numbers, and whether by a comma
TYPES = (NUMBER, *MARKS, TEXT, DATE, ID)
PRICE = re.compile(r"[A-Za-z]{1,3} ?\d{1,3}([,.]\d{3})+([,.]\d\d)?")  # as in CAD 24,000
# Among numbers, these can only mean that there is none.
NO_NUMBER = levels.MISSING | levels.DOUBTFUL | {"unknown", "missing", "n.a.", ".", "--", "–", "—"}
NO_NUMBER |= {"#div/0!", "#value!", "#ref!", "#num!"}


class Typed(NamedTuple):
    kind: str
    why: str  # where that is not plain to see
    values: pd.Series  # NaN where there is none


@dataclass
class Column:
    table: Table
    name: str
    stated: str  # the type that the user gave it, if any
    counts: Counter[str] = field(init=False)
    known: Counter[str] = field(init=False)  # without the marks for a missing number
    numbers: dict[str, Number] = field(init=False)

    def __post_init__(self) -> None:
        self.counts = Counter(self.table.cells[self.name].tolist())
        self.known = Counter(
            {v: n for v, n in self.counts.items() if v.casefold() not in NO_NUMBER}
        )
        sure = self.stated in (NUMBER, *MARKS) or any(map(PRICE.fullmatch, self.known))
        found = {
            text: Number(float(text), float(text))
            if text in self.stored
            else numbers.parsed(text, sure)
            for text in self.known
        }
        # A unit that is no currency only counts on many values: "1st" and "2nd" are words.
        units = Counter(_singular(number.unit) for number in found.values() if number)
        self.numbers = {
            text: number
            for text, number in found.items()
            if number and np.isfinite(number.point or 0)
            if sure or _is_plain(number.unit) or units[_singular(number.unit)] > kinds.MAX_LEVELS
        }

    @property
    def stored(self) -> Set[str]:
        return self.table.stored[self.name] if self.table.stored else set()

    def mostly_numbers(self) -> bool:
        rows = sum(self.known[text] for text in self.numbers)
        return rows > self.known.total() / 2 or len(self.numbers) > max(len(self.known) / 2, 20)

    def fault(self, text: str, what: str) -> ValueError:
        row = (self.table.cells[self.name] == text).idxmax()
        return self.table.fault(what, row, self.name)

    def question(self, text: str, what: str, other: str = TEXT) -> ValueError:
        choose = option("types", f"{self.name}={NUMBER}", f"{self.name}={other}")
        return self.fault(text, f"{what}; say which it is with {choose}")

    def inferred(self) -> tuple[str, str]:
        """The type, and the reason for it."""
        known, name = self.known, self.name
        if not known:
            return TEXT, ""
        if kinds.are_dates(name, known):
            return DATE, ""
        plain = {
            text: n.point for text, n in self.numbers.items() if n.point is not None and not n.unit
        }
        whole = [value for value in plain.values() if value % 1 == 0]
        if why := kinds.why_id(name, known, whole if len(whole) == len(known) else []):
            return ID, why
        if not self.mostly_numbers():
            return TEXT, ""
        amounts = any(number.unit for number in self.numbers.values())
        if not amounts and (why := kinds.why_code(name, known)):
            return TEXT, why
        if self.table.stored is not None and not self.stored and not amounts:
            # Sheets often hold numbers as text: too many for categories, and uneven in length.
            slip = self.table.header > 0 and len(known) > known.total() / 2
            if not slip or len(set(map(len, known))) == 1:
                return TEXT, "as the file stores it"
        words = [text for text in known if text not in self.numbers]
        if words and len(known) <= kinds.MAX_LEVELS and all(known[word] > 2 for word in words):
            return TEXT, f"{words[0]!r} is one of its values"  # such as 0, 1, 2 and 3+
        declared = bool(self.stored) and self.table.header == 0  # not by a sheet's guess
        if not (words or amounts or declared) and (doubt := kinds.doubt(known, plain)):
            raise self.question(next(iter(known)), doubt, ID if "an id" in doubt else TEXT)
        listed = self.marks().get(True) if self.table.separator == "," else None
        if listed and not amounts and len(known) <= kinds.MAX_LEVELS:
            raise self.question(listed, f"{listed!r} may be a number or a list")
        return NUMBER, ""

    def as_numbers(self, decimal_comma: bool | None) -> Typed:
        for text in self.known:
            if text not in self.numbers and text.casefold() != "none":
                raise self.fault(
                    text,
                    f"{text[:40]!r} is not a number like the rest of the column; correct it, leave "
                    "the cell empty, or keep the column as text with "
                    + option("types", f"{self.name}=text"),
                )
        units = {_singular(n.unit): text for text, n in self.numbers.items() if n.point != 0}
        if len(units.keys() - {""}) > 1 or ("%" in units and len(units) > 1):
            one, other = list(units.values())[-2:]
            raise self.fault(other, f"{one!r} and {other!r} are in different units; use one")
        comma = self._decimal_comma(decimal_comma)
        read = {text: n.comma if comma else n.point for text, n in self.numbers.items()}
        cells = self.table.cells[self.name]
        values = np.array([read.get(text, np.nan) for text in cells.tolist()], float)
        whole = (values % 1 == 0).all() and np.abs(values).max() < 2**53
        how = ["with decimal commas"] * (comma and any("," in text for text in read))
        how += ["as fractions" if unit == "%" else f"in {unit}" for unit in units if unit]
        how += _gaps(self.counts, [text for text in self.counts if text not in read])
        return Typed(
            NUMBER, ", ".join(how), pd.Series(values.astype(int if whole else float), cells.index)
        )

    def has_fractions(self) -> bool:
        return any(text.startswith(("0.", "0,")) for text in self.numbers)

    def marks(self) -> dict[bool, str]:
        """A cell that needs a decimal comma (True), and one that needs a point, if any do."""
        return {n.point is None: text for text, n in self.numbers.items() if None in n[:2]}

    def _decimal_comma(self, elsewhere: bool | None) -> bool:
        if len(marks := self.marks()) == 2:
            commas = sum(self.counts[text] for text, n in self.numbers.items() if n.point is None)
            rarer = commas < self.known.total() / 2
            what = f"{marks[rarer]!r} and {marks[not rarer]!r} have different decimal marks"
            raise self.fault(marks[rarer], what)
        if (comma := MARKS.get(self.stated)) is not None:
            if text := marks.get(not comma, ""):
                raise self.fault(text, f"{text!r} is no number with a {self.stated}")
            return comma
        if marks:
            return next(iter(marks))
        for text, number in self.numbers.items():
            # Money seldom has three decimals, whatever the other columns suggest.
            odd = numbers.is_money(number.unit) and ("," if elsewhere else ".") in text
            if number.point != number.comma and (elsewhere is None or odd):
                choose = option("types", *(f"{self.name}={mark}" for mark in MARKS))
                what = f"{text!r} may hold a decimal mark or a thousands separator"
                raise self.fault(text, f"{what}; say which mark it has with {choose}")
        return bool(elsewhere)

    def as_text(self, kind: str, why: str, gaps: Set[str]) -> Typed:
        usual = levels.merged(self.counts, gaps)
        how = [why] * bool(why)
        how += [f"{text!r} is {to!r}" for text, to in usual.items() if to not in (text, None)][:5]
        how += [
            f"{to!r} is a value" for to in usual.values() if to and to.casefold() in levels.DOUBTFUL
        ]
        how += _gaps(self.counts, [text for text, to in usual.items() if to is None])
        cells = self.table.cells[self.name]
        values = pd.Series([usual[text] for text in cells.tolist()], cells.index, "str")
        return Typed(kind, ", ".join(dict.fromkeys(how)) if kind == TEXT else why, values)


def _is_plain(unit: str) -> bool:
    return unit in ("", "%") or numbers.is_money(unit)


def _singular(unit: str) -> str:
    return unit.removesuffix("s") if len(unit) > 2 else unit


def _gaps(counts: Counter[str], missing: list[str]) -> list[str]:
    marks = "".join(f", {text!r}" for text in missing if text)
    count = sum(counts[text] for text in missing)
    return [f"{count:,} missing{marks.replace(',', ', counting', 1)}"] * bool(count)


def stated_types(table: Table, types: str) -> dict[str, str]:
    """The parameter `types`, such as "Zip=text, Income=number", by column."""
    return {
        table.column(name): names.find_name(kind, TYPES, "type")
        for name, kind in names.pairs(types, "types", "Zip=text")
    }


def typed(table: Table, stated: Mapping[str, str]) -> dict[str, Typed]:
    """Raises InputError for a column that can be read in two ways."""
    columns = {name: Column(table, name, stated.get(name, "")) for name in table.cells}
    found = {
        name: (NUMBER if it.stated in MARKS else it.stated, "") if it.stated else it.inferred()
        for name, it in columns.items()
    }
    numeric = [columns[name] for name, (kind, _) in found.items() if kind == NUMBER]
    # Columns that read only one way settle the others. One of few values may be clauses: 1.1, 1.2.
    telling = [it for it in numeric if len(it.known) > kinds.MAX_LEVELS or it.has_fractions()]
    marks = {comma for column in telling for comma in column.marks()}
    decimal_comma = marks.pop() if len(marks) == 1 else False if table.separator == "," else None
    gaps = levels.DOUBTFUL & {text.casefold() for column in numeric for text in column.counts}
    return {
        name: columns[name].as_numbers(decimal_comma)
        if kind == NUMBER
        else columns[name].as_text(kind, why, gaps)
        for name, (kind, why) in found.items()
    }
