"""Runs a student's function on some inputs, and says whether it is right.

As a program, it does the running for `privlab mark`.
"""

import ast
import dis
import json
import pickle
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np
from IPython.core.inputtransformer2 import TransformerManager

from privlab.suite import notebooks

Case = tuple[tuple[Any, ...], Any]  # arguments, and the right answer
Draw = Callable[[np.random.Generator], tuple[Any, ...]]  # makes new arguments
CORRECT, NOT_ATTEMPTED = "correct", "not attempted"
INPUTS, OUTCOMES = "inputs.pickle", "outcomes.json"


def plain(value: Any) -> Any:
    """Tables, arrays and tensors, with gradients or without, as lists and numbers."""
    if hasattr(value, "to_numpy"):
        value = value.to_numpy()
    if hasattr(value, "tolist"):
        return value.tolist()
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def _has_gradient(value: Any) -> bool:
    return getattr(value, "requires_grad", False) is True


def outcome(attempt: Callable[..., Any], arguments: Sequence[Any]) -> dict[str, Any]:
    try:
        answer = attempt(*deepcopy(arguments))  # an attempt may change them
        if any(map(_has_gradient, arguments)) and not _has_gradient(answer):
            raise TypeError("the result has no gradient; compute it in torch, and detach nothing")
        return {"answer": plain(answer)}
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
        case ast.AnnAssign(ast.Name(name)) | ast.AugAssign(ast.Name(name)):
            return {name}
        case ast.Try() | ast.If():
            within = (it for it in ast.walk(statement) if isinstance(it, ast.stmt))
            return {name for it in within if it is not statement for name in _binds(it)}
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


def _keeps_result(statement: ast.stmt, name: str) -> bool:
    match statement:
        case ast.Assign(value=ast.Call(ast.Name(called))):
            return called == name
    return False


def _statements(name: str, cells: Sequence[str]) -> list[ast.stmt]:
    statements: list[ast.stmt] = []
    for cell in cells:
        python = TransformerManager().transform_cell(re.sub(r"\A\s*%%.*", "", cell))
        try:
            statements += ast.parse(python).body
        except SyntaxError:
            if f"def {name}" in cell:
                raise
    return statements


def defined(name: str, cells: Sequence[str]) -> Callable[..., Any]:
    """The function `name`, as it stands when the notebook checks it.

    Only the statements that it rests on are run, so no model is trained.
    """
    statements = _statements(name, cells)
    places = defaultdict(list)
    for place, statement in enumerate(statements):
        for its in _binds(statement):
            places[its].append(place)
    # `f = f(x)` keeps a result under the function's name, and is no new attempt.
    attempts = [it for it in places[name] if not _keeps_result(statements[it], name)]
    if not attempts:
        raise NotImplementedError
    places[name], later = attempts, range(attempts[-1] + 1, len(statements))
    calls = (it for it in later if isinstance(statements[it], ast.Expr))
    checked = next((it for it in calls if name in _reads(statements[it])), len(statements))
    needed, waiting = set[int](), [attempts[-1], *places["*"]]
    while waiting:
        if (place := waiting.pop()) not in needed:
            needed.add(place)
            for bound in (places[read] for read in _reads(statements[place])):
                # A name is read as its statement runs, or later, as the function is called.
                waiting += [it for it in bound if it < place][-1:]
                if isinstance(statements[place], ast.FunctionDef) or place == attempts[-1]:
                    waiting += [it for it in bound if it < checked][-1:] or bound[:1]
    namespace: dict[str, Any] = {}
    for place in sorted(needed):
        exec(compile(ast.Module([statements[place]], []), "<cell>", "exec"), namespace)
    return namespace[name]


def main(notebook: str, name: str) -> None:
    inputs, out = pickle.loads(Path(INPUTS).read_bytes()), Path(OUTCOMES).resolve()
    function = cache(lambda: defined(name, notebooks.code(Path(notebook))))
    outcomes = [outcome(lambda *given: function()(*given), it) for it in inputs]
    out.write_text(json.dumps(outcomes, default=repr), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
