"""What can be read from a notebook's file, without running it."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from privlab.errors import InputError


def cells(notebook: Path) -> list[dict[str, Any]]:
    """Each with its `source` as one text."""
    try:
        stored = json.loads(notebook.read_bytes())["cells"]
        return [cell | {"source": "".join(cell["source"])} for cell in stored]
    except OSError as error:
        raise InputError(f"{notebook}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{notebook} is not a notebook, or is damaged") from None


def code(notebook: Path) -> list[str]:
    return [cell["source"] for cell in cells(notebook) if cell["cell_type"] == "code"]


def _nodes(sources: list[str]) -> Iterator[ast.AST]:
    for source in sources:
        with suppress(SyntaxError):
            yield from ast.walk(ast.parse(re.sub(r"(?m)^[%!].*", "", source)))  # less its magics


def study_name(notebook: Path) -> str:
    """The name that it gives to `Run`, or else the file's."""
    for node in _nodes(code(notebook)):
        match node:
            case ast.Call(ast.Name("Run") | ast.Attribute(attr="Run"), arguments):
                named = arguments[0] if arguments else None
                return str(named.value) if isinstance(named, ast.Constant) else notebook.stem
    raise InputError(f'{notebook} records nothing: it needs run = Run("NAME", globals())')


def title(notebook: Path) -> str:
    prose = "\n".join(cell["source"] for cell in cells(notebook) if cell["cell_type"] == "markdown")
    return found[1] if (found := re.search(r"(?m)^# (.+)", prose)) else notebook.stem


def strings(notebook: Path) -> set[str]:
    """Among them are the names of its own methods."""
    constants = (node.value for node in _nodes(code(notebook)) if isinstance(node, ast.Constant))
    return {value for value in constants if isinstance(value, str)}


def modules_beside(notebook: Path) -> list[Path]:
    """The source files in its folder that it imports, directly or through each other."""
    found: list[Path] = []
    sources = code(notebook)
    while sources:
        imports = [
            node for node in _nodes(sources) if isinstance(node, ast.Import | ast.ImportFrom)
        ]
        names = {getattr(node, "module", None) or it.name for node in imports for it in node.names}
        tops = [notebook.with_name(name.partition(".")[0]) for name in sorted(names)]
        files = [file for top in tops for file in [top.with_suffix(".py"), *top.rglob("*.py")]]
        new = [file for file in dict.fromkeys(files) if file.is_file() and file not in found]
        found, sources = found + new, [file.read_text(encoding="utf-8") for file in new]
    return found
