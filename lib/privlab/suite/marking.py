"""Homework: the notebooks without their answers, and `privlab mark`."""

import ast
import importlib
import json
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from privlab.errors import InputError
from privlab.suite import attempts, notebooks, studies
from privlab.suite.files import replacing
from privlab.tables import writing

TAGS = {"exercise", "build-it"}  # of the cells that a student fills in
SOLUTION = re.compile(r"<details><summary>Solution</summary>.*?</details>\s*", re.DOTALL)
CASES = 100  # for each exercise; with fewer, a slip can pass on one seed and fail on the next


def _is_task(cell: dict[str, Any]) -> bool:
    return not TAGS.isdisjoint(cell["metadata"].get("tags", []))


def _functions(source: str) -> list[ast.FunctionDef]:
    return [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]


def _blanked(source: str) -> str:
    """Each function keeps its signature and docstring."""
    lines = source.split("\n")
    for function in reversed(_functions(source)):
        first = function.body[0]
        kept = first.end_lineno if ast.get_docstring(function) else first.lineno - 1
        while kept and lines[kept - 1].lstrip().startswith("#"):  # a hint
            kept -= 1
        lines[kept : function.end_lineno] = ["    raise NotImplementedError"]
    return "\n".join(lines)


def for_students(notebook: bytes) -> bytes:
    content = json.loads(notebook)
    for cell in content["cells"]:
        source = "".join(cell["source"])
        if _is_task(cell):
            cell |= {"source": _blanked(source), "outputs": [], "execution_count": None}
        elif cell["cell_type"] == "markdown":
            cell["source"] = SOLUTION.sub("", source)
    content["cells"] = [cell for cell in content["cells"] if cell["source"]]
    return json.dumps(content, indent=1, ensure_ascii=False).encode()


def solutions(notebook: Path) -> Iterator[tuple[str, str]]:
    """Each task's name and source. An exercise's is folded below; a "build it" cell is its own."""
    cells = notebooks.cells(notebook)
    for cell, below in zip(cells, [*cells[1:], None], strict=True):
        if _is_task(cell):
            folded = below and SOLUTION.match(below["source"])
            source = folded[0].split("```")[1].removeprefix("python") if folded else cell["source"]
            yield from ((function.name, source) for function in _functions(source))


def unseen_cases(study: studies.Study, seed: int) -> dict[str, list[attempts.Case]]:
    """New inputs for each exercise, with what its solution gives."""
    draws = importlib.import_module(f"privlab.studies.{study.name}.exercises").UNSEEN
    cases, ours = {}, notebooks.code(study.notebook)
    for name, source in solutions(study.notebook):
        solution, rng = attempts.defined(name, [*ours, source]), np.random.default_rng(seed)
        inputs = [draws[name](rng) for _ in range(CASES)]
        cases[name] = [(it, attempts.plain(solution(*deepcopy(it)))) for it in inputs]
    return cases


def _verdict(path: Path, name: str, cases: list[attempts.Case], seconds: float) -> str:
    """The attempt runs in a process of its own, which is not told the answers."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", attempts.__name__, str(path.resolve()), name]
        quiet: Any = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        Path(folder, attempts.INPUTS).write_bytes(pickle.dumps([it for it, _ in cases]))
        try:
            subprocess.run(command, cwd=folder, timeout=seconds, check=False, **quiet)
            outcomes = json.loads(Path(folder, attempts.OUTCOMES).read_bytes())
        except subprocess.TimeoutExpired:
            return f"it did not finish in {seconds:g} seconds"
        except (OSError, ValueError):
            return "it stopped Python"
    return attempts.verdict(cases, outcomes)


def _study_of(path: Path, tasks: dict[str, set[str]]) -> str:
    """By its exercises' names, since a student may have deleted all else."""
    names = set(re.findall(r"(?m)^(?:def )?(\w+) *[(=]", "\n".join(notebooks.code(path))))
    study = max(tasks, key=lambda it: len(tasks[it] & names))
    if not tasks[study] & names:
        raise InputError(f"{path} has none of the course's exercises")
    return study


def mark(folder: Path, out: Path, seed: int, seconds: float) -> pd.DataFrame:
    """Writes and returns a row for each notebook in `folder`, or in the folders within it."""
    writing.require_format(out)
    if out.exists():
        raise InputError(
            f"{out} exists, and may hold marks that you have changed; name another file"
        )
    found = [it for it in sorted(folder.rglob("*")) if it.suffix.lower() == ".ipynb"]
    found = [it for it in found if not any(p[0] == "." for p in it.relative_to(folder).parts)]
    if not found:
        raise InputError(f"{folder} holds no notebooks")
    tasks = {study.name: set(dict(solutions(study.notebook))) for study in studies.STUDIES}
    cases, rows = {}, []
    for path in found:
        row: dict[str, Any] = {"submission": path.relative_to(folder).as_posix()}
        try:
            name = _study_of(path, tasks)
        except InputError as error:
            rows.append(row | {"comments": f"not marked: {error}".replace(str(path), "it")})
        else:
            if name not in cases:
                cases[name] = unseen_cases(studies.find(name), seed)
            said = {task: _verdict(path, task, its, seconds) for task, its in cases[name].items()}
            marks = {task: int(verdict == attempts.CORRECT) for task, verdict in said.items()}
            comments = " | ".join(f"{task}: {said[task]}" for task in said if not marks[task])
            totals = {"study": name, "score": sum(marks.values()), "out_of": len(marks)}
            rows.append(row | totals | marks | {"comments": comments})
    table = pd.DataFrame(rows).convert_dtypes()
    table["comments"] = table.pop("comments")
    with replacing(out, private=True) as partial:
        writing.write(table, partial, out.suffix.lower())
    return table
