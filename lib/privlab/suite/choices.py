"""Which of a study's methods a run has, and with which hyperparameters."""

import ast
from collections.abc import Collection, Iterable, Mapping
from importlib import import_module
from typing import Any

from privlab.errors import unknown
from privlab.suite import hyperparameters
from privlab.suite.spec import Study


def selected(study: Study, methods: str) -> set[str]:
    """The names in the parameter, and the methods that those are built on. Empty means all."""
    names = {it.partition("@")[0] for it in methods.replace(",", " ").casefold().split()}
    while not (needed := {it for name in names for it in study.methods.get(name, ())}) <= names:
        names |= needed
    return names


def tunable(study: Study, values: Mapping[str, Any]) -> dict[str, Any]:
    """Each hyperparameter of one of the suite's studies, with its value."""
    package = import_module(study.package) if study.package else None
    listed = getattr(package, "hyperparameters", None)
    return hyperparameters.flattened(listed(values)) if listed else {}


def require_known(study: Study, values: Mapping[str, Any], own: Collection[str] = ()) -> None:
    """`own` has the names of the notebook's own methods, whose hyperparameters it checks itself."""
    methods = [*study.methods, *(name.casefold() for name in own)]
    for name in sorted(selected(study, values.get("methods", "")) - {*methods}):
        raise unknown("method", name, study.methods or methods)
    if overrides := hyperparameters.parsed(values.get("overrides", "")):
        known = tunable(study, values)
        for name, text in overrides.items():
            if name in known:
                hyperparameters.checked(name, text, known[name])
            elif (head := name.partition(".")[0]) not in own or head in study.methods:
                raise unknown("hyperparameter", name, known)


class Needs(ast.NodeTransformer):
    """In a cell, a line `run.needs(…)` becomes an `if` around the lines up to the next such line.

    So a lesson's cells need no indentation, and the last line of one is still displayed. Where the
    `if` fails, each `run.claim` in it is recorded as not tested.
    """

    def __init__(self, is_run: Any) -> None:
        self.is_run = is_run  # of a variable's name

    def _calls(self, statement: ast.AST, method: str) -> ast.Call | None:
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), called)) as call):
                return call if called == method and self.is_run(name) else None
        return None

    def _untested(self, block: Iterable[ast.stmt]) -> list[ast.stmt]:
        made: list[ast.stmt] = []
        for claim in filter(None, (self._calls(statement, "claim") for statement in block)):
            kept = [it for it in claim.keywords if it.arg in ("number", "statement", "paper")]
            assert isinstance(claim.func, ast.Attribute)
            untested = ast.Attribute(claim.func.value, "leave_untested", ast.Load())
            made.append(ast.Expr(ast.Call(untested, claim.args[:3], kept)))
        return made

    def visit_Module(self, cell: ast.Module) -> ast.Module:
        body: list[ast.stmt] = []
        guard = None
        for statement in cell.body:
            if test := self._calls(statement, "needs"):
                body.append(guard := ast.If(test, [ast.Pass()], []))
            else:
                (guard.body if guard else body).append(statement)
                if guard:
                    guard.orelse += self._untested([statement])
        if guard and isinstance(last := guard.body[-1], ast.Expr):
            keep, clear, show = ast.parse("_shown = ...; _shown = None; _shown").body
            assert isinstance(keep, ast.Assign)
            keep.value, guard.body[-1] = last.value, keep
            guard.orelse.append(clear)
            body.append(show)
        return ast.fix_missing_locations(ast.Module(body, []))
