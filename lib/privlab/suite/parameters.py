"""A notebook's parameters: read from its tagged cell, and checked before anything runs.

Papermill only warns about a misspelt name and then runs with the defaults, so nothing reaches
it unchecked.
"""

import ast
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from privlab.errors import InputError, unknown
from privlab.suite.studies import PROFILES, Study, find

LARGEST_SEED = 2**32 - 1


class Parameter(NamedTuple):
    default: Any
    help: str


def declared(notebook: Path) -> dict[str, Parameter]:
    """The `name = literal  # help` lines of the cell tagged `parameters`."""
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    tagged = [cell for cell in cells if "parameters" in cell["metadata"].get("tags", [])]
    if len(tagged) != 1:
        raise InputError(f"{notebook.name} must have one cell tagged 'parameters'")
    source = "".join(tagged[0]["source"])
    lines = source.encode().splitlines()  # `ast` counts columns in bytes
    found = {}
    for node in ast.parse(source).body:
        if isinstance(node, ast.Assign):
            comment = lines[(node.end_lineno or 1) - 1][node.end_col_offset :].decode()
            name = ast.unparse(node.targets[0])
            found[name] = Parameter(ast.literal_eval(node.value), comment.strip(" #"))
    return found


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


def resolve(notebook: Path, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every parameter's value: the given ones, typed and checked, and the defaults."""
    known = declared(notebook)
    values = {name: parameter.default for name, parameter in known.items()}
    for name, value in given.items():
        if name not in known:
            raise unknown("parameter", name, known)
        values[name] = convert(name, value, known[name].default)
    if values["profile"] not in PROFILES:
        raise unknown("profile", values["profile"], PROFILES)
    if not 0 <= values["seed"] <= LARGEST_SEED:
        raise InputError(f"seed must be from 0 to {LARGEST_SEED}, not {values['seed']}")
    return values


def completed(run: Mapping[str, Any]) -> dict[str, Any]:
    """A stored run's parameters. One that is older than a parameter did what its default does."""
    known = declared(find(run["study"]).notebook)
    return {name: parameter.default for name, parameter in known.items()} | run["parameters"]


def for_run(study: Study, given: Mapping[str, Any]) -> dict[str, Any]:
    """As `resolve`, but at the paper profile the data is by default the paper's too."""
    defaults = {"data": study.paper_data} if given.get("profile") == "paper" else {}
    return resolve(study.notebook, {**defaults, **given})
