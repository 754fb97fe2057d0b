"""A text file's lines."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import chardet

from privlab.errors import option
from privlab.tables import limits

# Code pages differ in few letters, and a guess with less confidence than this is often wrong.
SURE = 0.4


@dataclass
class Lines:
    path: Path
    encoding: str
    advice: str  # for a file that turns out not to be in that encoding
    longest: int = limits.LONGEST_LINE

    @classmethod
    def of(cls, path: Path, encoding: str) -> "Lines":
        if encoding:
            return cls(path, encoding, "name its true encoding")
        with path.open("rb") as file:
            found = chardet.detect(file.read(200_000))
        guess = found["encoding"] or "cp1252"
        sure = found["confidence"] >= SURE and found["encoding"] not in (None, "ascii")
        advice = (
            f"save it as UTF-8, or name its encoding with {option('encoding')}, such as cp1252 for "
            f"Western Windows or cp949 for Korean; an unsure guess is {guess}"
        )
        return cls(path, guess if sure else "utf-8", advice)

    def __iter__(self) -> Iterator[str]:
        with self.path.open(encoding=self.encoding, errors="surrogateescape", newline="") as file:
            for number, line in enumerate(iter(partial(file.readline, self.longest + 1), ""), 1):
                if len(line) > self.longest:
                    raise limits.too_long(f"line {number}")
                if "\0" in line:
                    fault = f"line {number} has a NUL, which is not text"
                    advice = "unpack it, or give a workbook or Parquet file its own ending"
                    raise ValueError(f"{fault}; {advice}")
                try:
                    line.encode()
                except UnicodeEncodeError:
                    fault = f"line {number} is not in the encoding {self.encoding}"
                    raise ValueError(f"{fault}; {self.advice}") from None
                yield line.removeprefix("\ufeff")
