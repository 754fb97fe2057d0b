"""The error for input that the user can correct, and the wording of its commonest case."""

import math
import os
import re
import sys
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """Bad input. The message is one line that names the cause."""


def unknown(kind: str, name: object, valid: Iterable[object]) -> InputError:
    """The error for a name that is not in `valid`, suggesting the nearest one that is."""
    spellings = {str(option).casefold(): option for option in valid}
    nearest = get_close_matches(str(name).casefold(), spellings, n=1, cutoff=0)
    message = f"unknown {kind} {name!r}"
    if nearest:
        message += f"; the nearest is {spellings[nearest[0]]!r}"
    if 1 < len(spellings) <= 10:
        message += f" (choose from {', '.join(map(repr, spellings.values()))})"
    return InputError(message)


def option(name: str, *values: str) -> str:
    """How to set a parameter, in the words of whoever reads it: a command's, or a notebook's."""
    quoted = " or ".join(f'"{value}"' for value in values)
    in_kernel = "IPython" in sys.modules and sys.modules["IPython"].get_ipython()  # slow to import
    if in_kernel and not os.environ.get("PRIVLAB_OUT"):
        return f"{name} = {quoted}" if values else f"the parameter {name}"
    placeholder = len(values) == 1 and re.fullmatch(r"(\w+=)?NAME|{}", values[0])
    return f"-p {name} {values[0] if placeholder else quoted}".strip()


def require_within(name: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        span = f"{least:,} or more" if most == math.inf else f"from {least:,} to {most:,}"
        raise InputError(f"{name} must be {span}, not {value}")


def require_numbers(limits: Mapping[str, tuple[float, float]], /, **values: Any) -> None:
    """Each value must be within its limits, and whole if the lower one is an `int`."""
    for name, value in values.items():
        whole = isinstance(limits[name][0], int)
        if isinstance(value, bool) or not isinstance(value, Integral if whole else Real):
            raise InputError(f"{name} must be a {'whole ' * whole}number, not {value!r}")
        require_within(name, values[name], *limits[name])
