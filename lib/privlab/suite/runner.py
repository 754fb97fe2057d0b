"""Executes a study's notebook through Papermill."""

import importlib
import logging
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import nbformat
import papermill
from nbclient.exceptions import DeadKernelError
from nbclient.output_widget import OutputWidget
from nbformat.reader import NotJSONError
from papermill.clientwrap import PapermillNotebookClient
from traitlets.config import Config

from privlab.data.text import printable
from privlab.errors import InputError
from privlab.suite import choices, files, notebooks, pages, parameters, results
from privlab.suite.studies import STUDIES, Study

# Linux's allocator hands each large tensor's memory back at once, and the next must fault it in
# again. This keeps it, in huge pages. Other systems ignore the variable.
ALLOCATOR = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000"


class RunFailed(Exception):
    """A notebook did not finish. The message names the cell."""


def prepare(study: Study, given: Mapping[str, Any]) -> tuple[dict[str, Any], Sequence[str]]:
    """The study's resolved parameters, and how it has read the user's file, if there is one.

    Raises InputError before any work is done.
    """
    values = parameters.for_run(study, given)
    choices.require_known(study, values, notebooks.strings(study.path) if study.path else ())
    notes = study.package and importlib.import_module(study.package).preflight(values)
    return values, notes if notes and parameters.are_private(values) else ()


def execute(study: Study, values: Mapping[str, Any], run: Path, fresh: bool = False) -> None:
    folder = run.resolve() / study.folder
    _require_inputs_outside(folder, parameters.own_inputs(values) | {"notebook": study.notebook})
    path = folder / "notebook.ipynb"
    defaults = parameters.declared(study.notebook)
    # `Run` knows a user's parameters cell by the one that Papermill puts after it.
    changed = {n: it for n, it in values.items() if study.path or it != defaults[n].default}
    variables = {
        "PRIVLAB_OUT": str(folder),
        "PRIVLAB_FRESH": "1" if fresh else "",
        "GLIBC_TUNABLES": os.environ.get("GLIBC_TUNABLES", ALLOCATOR),
        "JUPYTER_PREFER_ENV_PATH": "1",  # the user may have another kernel called python3
    }
    if study.path:  # as in JupyterLab, it can import the files beside it
        paths = filter(None, [os.environ.get("PYTHONPATH"), str(study.path.parent)])
        variables["PYTHONPATH"] = os.pathsep.join(paths)
    # Papermill has no way to pass a kernel its environment, but the kernel inherits ours.
    with files.claimed(folder), patch.dict(os.environ, variables):
        try:
            execute_notebook(study.notebook, changed, path)
            if not (folder / results.FILE).exists():
                raise RunFailed("its last cell: it must call run.finish()")
        except (RunFailed, OSError):
            (folder / results.FILE).unlink(missing_ok=True)  # only a sound run has results
            raise
        finally:
            with suppress(FileNotFoundError, NotJSONError):  # it was cut off as it wrote
                executed = nbformat.read(path, as_version=4)
                pages.write_notebook(executed, folder / "notebook.html", study.title)


def _require_inputs_outside(folder: Path, inputs: Mapping[str, Path]) -> None:
    for name, path in inputs.items():
        if path.resolve().is_relative_to(folder):
            raise InputError(f"{name} is in {folder}, which this run would move; use another --out")


def execute_notebook(original: Path, values: dict[str, Any], path: Path) -> nbformat.NotebookNode:
    """Run a copy of `original` at `path`, which keeps what was finished if it fails."""
    source = nbformat.read(original, as_version=4)
    source.metadata.pop("widgets", None)
    source.metadata["papermill"] = {}
    # A user's notebook may name a kernel of their own machine, or none.
    source.metadata["kernelspec"] = {
        "name": "python3",
        "display_name": "Python 3",
        "language": "python",
    }
    ours = any(study.notebook == original for study in STUDIES)
    for cell in source.cells:
        if "parameters" in cell.metadata.setdefault("tags", []) and ours:
            cell.source = parameters.restored(original) or cell.source
    try:
        # nbclient echoes a widget's output to the kernel on the socket where it awaits the
        # cell's reply. Now and then that swallows the wake-up, and the run hangs for ever.
        with (
            patch.object(OutputWidget, "sync_state"),
            patch.object(
                logging.getLogger("papermill"), "disabled", True
            ),  # failures are worded below
            patch.object(PapermillNotebookClient, "log_output_message", staticmethod(_pass_on)),
        ):
            notebook = papermill.execute_notebook(
                source,
                str(path).replace("{", "{{").replace("}", "}}"),  # Papermill formats its paths
                values,
                progress_bar=False,
                stdout_file=sys.stdout,
                on_cell_start=_print_heading,
                coalesce_streams=True,
                shutdown_kernel="immediate",  # or after Ctrl-C it may print a traceback of its own
                config=Config(KernelManager={"transport_encryption": "auto"}),
            )
    except papermill.PapermillExecutionError as error:
        where = _name_cell(error.exec_count, error.source)
        raise RunFailed(f"{where}: {error.ename}: {error.evalue}") from error
    except DeadKernelError as error:
        cells = nbformat.read(path, as_version=4).cells
        last = [cell for cell in cells if cell.metadata.papermill.start_time][-1]
        where = _name_cell(last.execution_count, last.source)
        raise RunFailed(f"{where}: the kernel died, perhaps for lack of memory") from error
    except OSError as error:
        raise OSError(error.errno, error.strerror, error.filename or str(path)) from error
    _raise_widget_errors(notebook)
    return notebook


def _pass_on(output: nbformat.NotebookNode) -> None:
    """Papermill's own would show the terminal what is printed, but not what is said."""
    if output.output_type == "stream":
        terminal = sys.stderr if output.name == "stderr" else sys.stdout
        print(printable(output.text), end="", file=terminal, flush=True)
    elif output.get("metadata", {}).get(pages.SAID):
        print(printable(output.data["text/plain"]), flush=True)


def _print_heading(cell: nbformat.NotebookNode, cell_index: int) -> None:
    if cell.cell_type == "markdown":
        for line in cell.source.splitlines():
            if line.startswith("## "):
                print(f"── {line[3:]}", flush=True)


def _name_cell(count: int | None, source: str) -> str:
    first_line = source.strip().partition("\n")[0]
    return f"cell [{count or '*'}] ({first_line})"


def _raise_widget_errors(notebook: nbformat.NotebookNode) -> None:
    """A callback's error goes to its Output widget, where Papermill does not look."""
    saved = notebook.metadata.get("widgets", {}).get("application/vnd.jupyter.widget-state+json")
    models = saved["state"] if saved else {}

    def shows(model_id: str, wanted: str) -> bool:
        children = models.get(model_id, {}).get("state", {}).get("children", [])
        return model_id == wanted or any(
            shows(c.removeprefix("IPY_MODEL_"), wanted) for c in children
        )

    for model_id, model in models.items():
        for error in model["state"].get("outputs", []):
            if error["output_type"] == "error":
                places = (
                    _name_cell(cell.execution_count, cell.source)
                    for cell in notebook.cells
                    for output in cell.get("outputs", [])
                    if (view := output.get("data", {}).get(pages.WIDGET))
                    and shows(view["model_id"], model_id)
                )
                raise RunFailed(
                    f"{next(places, 'a cell')}: a widget's callback raised "
                    f"{error['ename']}: {error['evalue']}"
                )
