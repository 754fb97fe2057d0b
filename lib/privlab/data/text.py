"""Words and sentences, as every study counts them."""

import dataclasses
import hashlib
import json
import re
from typing import Any

import numpy as np


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?])\s+", text.strip())


def printable(text: str) -> str:
    """Without the control characters by which a user's text could steer a terminal."""
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", "\ufffd", text)


def digest(data: object) -> bytes:
    """SHA-256 of the values alone: to rename a class or a field changes nothing."""

    def plain(value: Any) -> Any:
        return value.item() if isinstance(value, np.generic) else dataclasses.astuple(value)

    return hashlib.sha256(json.dumps(data, default=plain, sort_keys=True).encode()).digest()


def checksum(data: object) -> str:
    """Of a study's data. The prefix names the scheme, since only like checksums can be compared."""
    return f"json:{digest(data).hex()}"
