"""What every format is read into: rows of texts, and the types that the file stored."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, time
from decimal import Decimal
from numbers import Real

from privlab.tables import limits


@dataclass
class Grid:
    """Rows are keyed by their number in the file. A format with named fields has them in row 0."""

    how: str  # the format, in words
    rows: dict[int, list[str]] = field(default_factory=dict)
    separator: str = ""  # empty for a format that stores types
    quoted: bool = False  # whether its first line opens with a quotation mark
    declared: bool = False  # whether each column has a type of its own, as in Parquet
    places: list[int] = field(default_factory=list)  # each column's number, if some are skipped
    # By column: the texts that stand for stored numbers, and whether it holds lists or objects.
    numbers: defaultdict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    nested: set[int] = field(default_factory=set)
    booleans: set[int] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def written(self, value: object, row: int, column: int) -> str:
        """A stored value as text, with a record of its type."""
        if value is None or value != value:
            return ""
        if isinstance(value, bool):
            self.booleans.add(column)
        elif isinstance(value, Real | Decimal):
            self.numbers[column].add(text := str(value).removesuffix(".0"))
            return text
        if isinstance(value, list | dict):
            self.nested.add(column)
            value = json.dumps(value, default=str, ensure_ascii=False)
        elif isinstance(value, datetime) and value.time() == time():
            value = value.date()
        try:
            text = value.decode() if isinstance(value, bytes) else str(value)
            if len(text) > limits.MAX_CHARACTERS:
                raise limits.too_long(f"row {row}")
            text.encode()
        except UnicodeDecodeError:  # an image, say
            self.nested.add(column)
            return repr(value)[:20]
        except UnicodeEncodeError as error:
            half = error.object[error.start]
            raise ValueError(f"row {row} has {half!a}, which is half of a character") from None
        return text
