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
from privlab.suite.studies import PROFILES, STUDIES, Study, find

LARGEST_SEED = 2**32 - 1
OWN_INPUTS = ("data", "model", "teacher_model")  # each may be a path


class Parameter(NamedTuple):
    default: Any
    help: str


def _tagged(notebook: Path) -> tuple[str, list[ast.stmt]]:
    """The source of the cell tagged `parameters`, and its statements if it is plain Python."""
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    tagged = [cell for cell in cells if "parameters" in cell["metadata"].get("tags", [])]
    if len(tagged) != 1:
        raise InputError(f"{notebook.name} must have one cell tagged 'parameters'")
    try:
        return (source := "".join(tagged[0]["source"])), ast.parse(source).body
    except SyntaxError:
        return "", []


def _saved(notebook: Path) -> dict[str, Parameter]:
    """The cell's `name = value  # help` lines. A value that is no literal is None."""
    source, statements = _tagged(notebook)
    lines = source.encode().splitlines()  # `ast` counts columns in bytes
    found = {}
    for node in statements:
        if isinstance(node, ast.Assign):
            comment = lines[(node.end_lineno or 1) - 1][node.end_col_offset :].decode()
            try:
                value = ast.literal_eval(node.value)
            except (ValueError, TypeError):
                value = None
            found[ast.unparse(node.targets[0])] = Parameter(value, comment.strip(" #"))
    return found


def declared(notebook: Path) -> dict[str, Parameter]:
    """A study's own defaults stand, whatever a reader has saved in its notebook."""
    saved, study = _saved(notebook), [each for each in STUDIES if each.notebook == notebook]
    fixed = study[0].defaults if study else {}
    found = {name: it for name, it in saved.items() if name in fixed or it.default is not None}
    return found | {
        name: Parameter(default, saved[name].help if name in saved else "")
        for name, default in fixed.items()
    }


def restored(notebook: Path) -> str | None:
    """The cell's source with the defaults put back, or None if it has them."""
    known = declared(notebook)
    if known.items() <= _saved(notebook).items():
        return None
    others = [
        ast.unparse(node)
        for node in _tagged(notebook)[1]
        if not (isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in known)
    ]
    return "\n".join(
        [f"{name} = {it.default!r}  # {it.help}" for name, it in known.items()] + others
    )


def are_private(values: Mapping[str, Any]) -> bool:
    """Whether a run reads a user's own file or model, and so must be kept from other users."""
    named = (values.get(name, "") for name in OWN_INPUTS)
    return any(name and Path(name).expanduser().exists() for name in named)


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
