"""All the code that may have shaped what is in memory. It is part of every key of the cache.

Nothing here asks which code a stage reaches, since in Python nobody can tell. Every source file
counts, and so does every cell that the kernel has run.
"""

import ast
import hashlib
import re
import site
import sys
import time
from collections.abc import Iterator
from functools import cache
from importlib.metadata import distributions, version
from itertools import takewhile
from pathlib import Path
from typing import Any

from IPython import get_ipython

import privlab
from privlab import folders

INSTALLED = (sys.prefix, sys.base_prefix, site.getusersitepackages())
PACKAGES = re.compile(r"[/\\](site|dist)-packages[/\\]")  # also of another environment
# These name a file, and how to read it. What was read counts in their place.
READING = ("data", "columns", "sheet", "encoding")
# What is computed between the stages, such as a forest, may change with these.
NUMERICAL = ("torch", "transformers", "peft", "numpy", "pandas", "scipy", "scikit-learn", "faker")


def _users_modules() -> Iterator[Path]:
    """What has been imported from outside the environment, such as a file beside the notebook."""
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")  # no lazy module is woken
        theirs = isinstance(file, str) and not (file.startswith(INSTALLED) or PACKAGES.search(file))
        if theirs and name.partition(".")[0] != "privlab" and Path(str(file)).is_file():
            yield Path(str(file))


@cache
def _packages() -> list[tuple[str, str]]:
    return sorted({(str(each.name), str(each.version)) for each in distributions()})


def sources() -> str | None:
    """A digest of the source files, and of the versions of Python and of every package.

    None if a file was saved after privlab was imported: memory may then hold either version.
    None too in a kernel that keeps no history of its cells, as under nbval.
    """
    if (shell := get_ipython()) and not any(shell.history_manager.input_hist_parsed):
        return None
    digest = hashlib.sha256(repr((sys.version, _packages())).encode())
    for path in [*folders.library(), *sorted(_users_modules())]:
        content, status = path.read_bytes(), path.stat()
        saved = status.st_mtime, status.st_ctime
        if any(privlab.IMPORTED_AT <= moment <= time.time() for moment in saved):
            return None
        digest.update(path.name.encode() + hashlib.sha256(content).digest())
    return digest.hexdigest()


@cache
def release() -> dict[str, str]:
    """What two machines must share to share stages: privlab's code, and some minor versions."""
    digests = (hashlib.sha256(it.read_bytes().replace(b"\r\n", b"\n")) for it in folders.library())
    code = hashlib.sha256("".join(sorted(it.hexdigest() for it in digests)).encode()).hexdigest()
    return {"privlab": code} | {name: ".".join(version(name).split(".")[:2]) for name in NUMERICAL}


def lesson() -> tuple[Any, ...]:
    """As `sources` and `cells`, with every parameter, and with nothing of this machine."""
    opening = takewhile(lambda values: values is not None, (values for _, values in _history()))
    values = {name: it for cell in opening for name, it in (cell or {}).items()}
    theirs = [path.read_bytes() for path in sorted(_users_modules())]
    return release(), theirs, sorted(values.items()), cells()


def _outline(node: Any) -> Any:
    """A syntax tree without its empty fields, which differ between versions of Python."""
    if isinstance(node, ast.AST):
        fields = [(name, it) for name, it in ast.iter_fields(node) if it is not None and it != []]
        return type(node).__name__, [(name, _outline(it)) for name, it in fields]
    return list(map(_outline, node)) if isinstance(node, list) else node


def _history() -> Iterator[tuple[str, dict[str, Any] | None]]:
    shell = get_ipython()
    return map(_parsed, shell.history_manager.input_hist_parsed if shell else [])


@cache
def _parsed(cell: str) -> tuple[str, dict[str, Any] | None]:
    """The cell without its comments and layout, and its values if it only gives names to some."""
    try:
        tree = ast.parse(cell)
    except SyntaxError:
        return cell, None
    try:
        body: list[Any] = tree.body
        values = {name.id: ast.literal_eval(line.value) for line in body for name in line.targets}
    except (AttributeError, ValueError, TypeError):
        return ascii(_outline(tree)), None
    plain = all(isinstance(value, str | int | float) for value in values.values())
    return ascii(_outline(tree)), values if plain else None


def cells() -> list[Any]:
    """Every cell that this kernel has run, in order. Outside a kernel there are none.

    The opening cells of parameters enter by their values, each from the first cell that names it.
    So it is all one whether Papermill or the reader set it, and earlier cells keep their stages.
    """
    history: list[Any] = []
    unnamed: dict[str, Any] = {}
    for code, values in _history():
        if values is not None and not history:
            unnamed |= values
        else:
            named = [
                name for name in sorted(unnamed) if ascii(name) in code and name not in READING
            ]
            history.append((code, {name: unnamed.pop(name) for name in named}))
    return history
