"""Progress on standard output, which a notebook shows and `privlab run` passes to the terminal."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def track(items: Iterable[T], label: str) -> Iterable[T]:
    """Iterate with a bar that appears after two seconds and goes away at the end."""
    return tqdm(items, f"  {label}", file=sys.stdout, leave=False, delay=2, mininterval=1, ncols=80)
