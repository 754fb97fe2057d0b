"""The error for input that the user can correct, and the wording of its commonest case."""

from collections.abc import Iterable
from difflib import get_close_matches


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


def require_within(name: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        raise InputError(f"{name} must be from {least:,} to {most:,}, not {value}")
