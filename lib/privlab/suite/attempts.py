"""Runs a student's function on some inputs, and says whether it is right.

As a program, it does the running for `privlab mark`.
"""

import ast
import dis
import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from privlab.suite import notebooks

Case = tuple[tuple[Any, ...], Any]  # arguments, and the right answer
Draw = Callable[[np.random.Generator], tuple[Any, ...]]  # makes new arguments
CORRECT, NOT_ATTEMPTED = "correct", "not attempted"
INPUTS, OUTCOMES = "inputs.json", "outcomes.json"


def plain(value: Any) -> Any:
    """Arrays and tensors, with gradients or without, as lists and numbers."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def outcome(attempt: Callable[..., Any], arguments: Sequence[Any]) -> dict[str, Any]:
    try:
        return {"answer": plain(attempt(*deepcopy(arguments)))}  # an attempt may change them
    except NotImplementedError:
        return {}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def _agrees(answer: Any, expected: Any) -> bool:
    try:
        same_shape = np.shape(answer) == np.shape(expected)
        # Wide enough for the small constant that guards a division.
        return same_shape and np.allclose(answer, expected, rtol=2e-3, atol=1e-4)
    except (TypeError, ValueError):
        return False


def verdict(cases: Sequence[Case], outcomes: Iterable[Mapping[str, Any]]) -> str:
    for (arguments, expected), got in zip(cases, outcomes, strict=True):
        shown = ", ".join(repr(plain(argument)) for argument in arguments)
        if not got:
            return NOT_ATTEMPTED
        if "error" in got:
            return f"for ({shown}) it raised {got['error']}"
        if not _agrees(got["answer"], expected):
            return f"for ({shown}) it gave {got['answer']}, but the answer is {plain(expected)}"
    return CORRECT


def _binds(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.FunctionDef(name) | ast.ClassDef(name):
            return {name}
        case ast.Import(names) | ast.ImportFrom(names=names):
            return {(it.asname or it.name).partition(".")[0] for it in names}
        case ast.Assign(targets):
            return {n.id for it in targets for n in ast.walk(it) if isinstance(n, ast.Name)}
        case ast.AnnAssign(ast.Name(name)):
            return {name}
    return set()


def _reads(statement: ast.stmt) -> set[str]:
    """The global names that it uses, and not a function's own variables."""
    scopes, names = [compile(ast.Module([statement], []), "<cell>", "exec")], set[str]()
    while scopes:
        for instruction in dis.get_instructions(scopes.pop()):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                names.add(instruction.argval)
            elif isinstance(instruction.argval, CodeType):
                scopes.append(instruction.argval)
    return names


def defined(name: str, cells: Sequence[str]) -> Callable[..., Any]:
    """The function `name`. Only the statements that it rests on are run, so no model is trained."""
    statements: list[ast.stmt] = []
    for cell in cells:
        try:
            statements += ast.parse(re.sub(r"(?m)^[%!].*", "", cell)).body
        except SyntaxError:
            if f"def {name}" in cell:
                raise
    latest = {bound: it for it in statements for bound in _binds(it)}
    if name not in latest:
        raise NotImplementedError
    needed, waiting = set[ast.stmt](), [name, "*"]
    while waiting:
        if (statement := latest.get(waiting.pop())) and statement not in needed:
            needed.add(statement)
            waiting += _reads(statement)
    namespace: dict[str, Any] = {}
    for statement in filter(needed.__contains__, statements):
        exec(compile(ast.Module([statement], []), "<cell>", "exec"), namespace)
    return namespace[name]


def main(notebook: str, name: str) -> None:
    inputs, out = json.loads(Path(INPUTS).read_bytes()), Path(OUTCOMES).resolve()
    function = cache(lambda: defined(name, notebooks.code(Path(notebook))))
    outcomes = [
        outcome(lambda *given: function()(*given), [np.array(a) if array else a for a, array in it])
        for it in inputs
    ]
    out.write_text(json.dumps(outcomes, default=repr), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
