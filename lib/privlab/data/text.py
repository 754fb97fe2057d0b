"""Words and sentences, as every study counts them."""

import hashlib
import re


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?])\s+", text.strip())


def printable(text: str) -> str:
    """Without the control characters by which a user's text could steer a terminal."""
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", "\ufffd", text)


def checksum(texts: object) -> str:
    """Of a study's data, by its `repr`."""
    return hashlib.sha256(repr(texts).encode()).hexdigest()
