"""Words and sentences, as every study counts them."""

import hashlib
import re


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?])\s+", text.strip())


def checksum(texts: object) -> str:
    """Of a study's data, by its `repr`."""
    return hashlib.sha256(repr(texts).encode()).hexdigest()
