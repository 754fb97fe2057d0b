"""The parameter `overrides`, such as "cipo.lr=1e-3, sizes.rank=8", which reaches into settings.

Settings are dataclasses, named tuples, dicts, or the keywords of a function, in any nesting.
"""

import inspect
import math
import re
from collections.abc import Mapping
from dataclasses import is_dataclass, replace
from functools import partial
from typing import Any, TypeVar

from privlab.errors import InputError

T = TypeVar("T", bound=Any)
SCALAR = bool | int | float | str
TOP = "sizes."  # before a study's own settings, so that every name has a dot
PARAMETERS = ("model", "form")  # settings that have a parameter of their own


def convert(name: str, value: Any, default: Any) -> Any:
    """`value`, which may be text from a command line, as the type of the default."""
    kind, text = type(default), str(value)
    if kind is bool:
        if text.lower() not in ("true", "false"):
            raise InputError(f"{name} must be true or false, not {value!r}")
        return text.lower() == "true"
    try:
        return kind(text)
    except ValueError:
        wanted = "a whole number" if kind is int else "a number"
        raise InputError(f"{name} must be {wanted}, not {value!r}") from None


def parsed(overrides: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in re.findall(r"[^\s,;]+", re.sub(r"\s*=\s*", "=", overrides)):
        name, _, value = pair.partition("=")
        if not (name and value):
            raise InputError(f"overrides takes pairs such as cipo.lr=1e-3, not {pair!r}")
        if found.setdefault(name if "." in name else TOP + name, value) != value:
            raise InputError(f"{name} is given twice")
    return found


def fields(settings: Any) -> dict[str, Any]:
    if isinstance(settings, Mapping):
        return dict(settings)
    if hasattr(settings, "_asdict"):
        return settings._asdict()
    if is_dataclass(settings):
        return dict(vars(settings))
    if not callable(settings):
        return {}
    bound = partial(settings)
    declared = inspect.signature(bound.func).parameters.values()
    return {p.name: p.default for p in declared if p.default is not p.empty} | bound.keywords


def flattened(settings: Any, name: str = "") -> dict[str, Any]:
    """Each value that can be set, by its name. With no `name`, these are a study's sizes."""
    found: dict[str, Any] = {}
    for field, value in fields(settings).items():
        if not isinstance(value, SCALAR):
            found |= flattened(value, f"{name}.{field}".lstrip("."))
        elif name or field not in PARAMETERS:
            found[f"{name}.{field}" if name else TOP + field] = value
    return found


def applied(settings: T, overrides: str, name: str = "") -> T:
    """A copy of `settings`, with those of the overrides that name one of its values."""
    given, known, changes = parsed(overrides), flattened(settings, name), {}
    for field, value in fields(settings).items():
        path = f"{name}.{field}".lstrip(".")
        if not isinstance(value, SCALAR):
            if given.keys() & flattened(value, path).keys():
                changes[field] = applied(value, overrides, path)
        elif (full := path if name else TOP + field) in given and full in known:
            changes[field] = checked(full, given[full], value)
    if not changes:
        return settings
    if isinstance(settings, Mapping):
        changed: Any = {**settings, **changes}
    elif hasattr(settings, "_replace"):
        changed = settings._replace(**changes)
    else:
        remake: Any = replace if is_dataclass(settings) else partial
        changed = remake(settings, **changes)
    return changed


def checked(name: str, text: str, default: Any) -> Any:
    """A function's `beta=1` may still be set to 0.5, but a count stays whole."""
    counts = re.search(r"epochs|steps|size|rank|^sizes\.|\.counts?\.", name)
    value = convert(
        name, text, 0.0 if type(default) is int and "." in text and not counts else default
    )
    if type(value) in (int, float):
        if math.isnan(value) or value < 0 <= default:
            raise InputError(f"{name} must be 0 or more, not {text}")
        if not value and name.endswith((".epochs", "steps", "_size", "rank", "lr", "npo.beta")):
            raise InputError(f"{name} must be above 0")
    return value
