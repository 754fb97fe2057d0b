"""A notebook's parameters: read from its tagged cell, and checked before anything runs.

Papermill only warns about a misspelt name and then runs with the defaults, so nothing reaches
it unchecked.
"""

import ast
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from privlab.errors import InputError, require_numbers, unknown
from privlab.suite import notebooks
from privlab.suite.hyperparameters import SCALAR, convert, parsed
from privlab.suite.spec import CHOICES, EVERY
from privlab.suite.studies import PROFILES, STUDIES, Study, named

LARGEST_SEED = 2**32 - 1
OWN_INPUTS = ("data", "model", "teacher_model")  # each may be a folder


class Parameter(NamedTuple):
    default: Any
    help: str


Known = dict[str, Parameter]


def _tagged(notebook: Path) -> str:
    """The source of the cell tagged `parameters`."""
    cells = notebooks.cells(notebook)
    tagged = [cell for cell in cells if "parameters" in cell.get("metadata", {}).get("tags", [])]
    if len(tagged) != 1:
        raise InputError(f"{notebook.name} must have one cell tagged 'parameters'")
    return tagged[0]["source"]


def _statements(source: str) -> list[ast.stmt]:
    try:
        return ast.parse(source).body
    except SyntaxError:
        return []


def _assigned(source: str) -> dict[str, Parameter]:
    """A cell's `name = value  # help` lines. The value is None unless it is a plain literal."""
    lines = source.encode().splitlines()  # `ast` counts columns in bytes
    found = {}
    for node in _statements(source):
        match node:
            case ast.Assign([ast.Name(name)], given) | ast.AnnAssign(ast.Name(name), _, given):
                comment = lines[(node.end_lineno or 1) - 1][node.end_col_offset :].decode()
                found[name] = Parameter(_literal(given), comment.strip(" #"))
    return found


def _literal(node: Any) -> Any:
    match node:
        case ast.Call(ast.Name("Path") | ast.Attribute(attr="Path"), [ast.Constant(str(path))]):
            return path
    try:
        return value if isinstance(value := ast.literal_eval(node), SCALAR) else None
    except (ValueError, TypeError):
        return None


def _with_defaults(saved: Known, fixed: Mapping[str, Any]) -> Known:
    found = {name: it for name, it in saved.items() if name in fixed or it.default is not None}
    return found | {
        name: Parameter(default, saved[name].help if name in saved else "")
        for name, default in fixed.items()
    }


def declared(notebook: Path) -> Known:
    """In the suite's notebooks, a study's own defaults stand, whatever a reader has saved.

    In a user's notebook, even a copy of one of those, the values that it holds do.
    """
    saved = _assigned(_tagged(notebook))
    if own := [study for study in STUDIES if study.notebook == notebook]:
        return _with_defaults(saved, own[0].defaults)
    fixed = dict(named(notebooks.study_name(notebook)).defaults)
    for name in fixed.keys() & saved.keys():
        if saved[name].default is None:
            raise InputError(f"{notebook.name}: {name} must be a plain number, text or Path")
        fixed[name] = convert(name, saved[name].default, fixed[name])
    return _with_defaults(saved, fixed)


def in_kernel(study: Study, history: Sequence[str]) -> Known:
    """The study's parameters and the running notebook's own, from the cells that have been run.

    Papermill puts its values in a cell after the tagged one. Without that, it is the first cell
    that gives a name to a plain value.
    """
    earlier = [_assigned(cell) for cell in history[:-1]]
    saved = next((it for it in earlier if any(p.default is not None for p in it.values())), {})
    for at in [i for i, cell in enumerate(history) if cell.startswith("# Parameters\n")][-1:]:
        saved = earlier[at - 1]
        for name in _assigned(history[at]).keys() - saved.keys() - study.defaults.keys():
            raise unknown("parameter", name, [*saved, *study.defaults])
    return _with_defaults(saved, study.defaults)


def restored(notebook: Path) -> str | None:
    """The cell's source with the defaults put back, or None if it has them."""
    known = declared(notebook)
    if known.items() <= _assigned(_tagged(notebook)).items():
        return None
    others = [
        ast.unparse(node)
        for node in _statements(_tagged(notebook))
        if not (isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in known)
    ]
    return "\n".join(
        [f"{name} = {it.default!r}  # {it.help}" for name, it in known.items()] + others
    )


def own_inputs(values: Mapping[str, Any]) -> dict[str, Path]:
    """The parameters that name a user's file or folder."""
    found = {}
    for name, value in values.items():
        if isinstance(value, str) and value and name not in ("profile", *CHOICES):
            # `os.path` takes a text that is too long for a path, where `Path` would raise.
            folder = name in OWN_INPUTS or any(slash in value.strip("/") for slash in "/\\")
            if (os.path.exists if folder else os.path.isfile)(os.path.expanduser(value)):
                found[name] = Path(value).expanduser()
    return found


def are_private(values: Mapping[str, Any]) -> bool:
    """Whether a run reads a user's own file or model, and so must be kept from other users."""
    return bool(own_inputs(values))


def is_override(name: str) -> bool:
    return "." in name or name == "set"


def typed(known: Known, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every parameter's value: the given ones, typed and checked, and the defaults.

    A notebook need not declare `profile`, `seed` and `data`, but its results always have them.
    """
    values = {name: parameter.default for name, parameter in known.items()}
    values |= {name: default for name, default in EVERY.items() if name not in values}
    pairs = []
    for name, value in given.items():
        if name in known:
            values[name] = convert(name, value, known[name].default)
        elif is_override(name) and "overrides" in known:
            pairs.append(value if name == "set" else f"{name}={value}")
        elif name not in EVERY or value != EVERY[name]:
            raise unknown("parameter", name, known)
    if "overrides" in values:
        merged = parsed(values["overrides"]) | parsed(" ".join(pairs))  # the given ones win
        values["overrides"] = ", ".join(f"{name}={merged[name]}" for name in sorted(merged))
    if values["profile"] not in PROFILES:
        raise unknown("profile", values["profile"], PROFILES)
    require_numbers({"seed": (0, LARGEST_SEED)}, seed=values["seed"])
    return values


def resolve(notebook: Path, given: Mapping[str, Any]) -> dict[str, Any]:
    return typed(declared(notebook), given)


def completed(run: Mapping[str, Any]) -> dict[str, Any]:
    """A stored run's parameters. One that is older than a parameter did what its default does."""
    return {**named(run["study"]).defaults, **run["parameters"]}


def for_run(study: Study, given: Mapping[str, Any]) -> dict[str, Any]:
    """As `resolve`, but at the paper profile the built-in data gives way to the paper's."""
    values = resolve(study.notebook, given)
    paper = given.get("profile") == "paper" and "data" not in given and values["data"] == "builtin"
    return values | {"data": study.paper_data} if paper else values
