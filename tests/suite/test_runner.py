"""The runner, on a two-cell notebook put in the place of a real one."""

import json
import subprocess
import sys

import nbformat
import papermill
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from privlab import folders
from privlab.cli import main
from privlab.suite import runner, studies

pytestmark = pytest.mark.slow
STUDY = studies.find("counterfactuals")
FINISH = "import os, pathlib; pathlib.Path(os.environ['PRIVLAB_OUT'], 'results.json').touch()"
KERNEL = {"kernelspec": {"name": "python3", "display_name": "", "language": "python"}}


@pytest.fixture
def execute(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "project", lambda: tmp_path)
    STUDY.notebook.parent.mkdir()

    def call(code, **values):
        cells = [new_code_cell('text = ""', metadata={"tags": ["parameters"]}), new_code_cell(code)]
        cells.append(new_code_cell(FINISH))
        nbformat.write(new_notebook(cells=cells, metadata=KERNEL), STUDY.notebook)
        runner.execute(STUDY, values, tmp_path / "out {1}")

    return call


def test_a_parameter_stays_text_and_output_reaches_the_terminal(execute, capsys):
    text = "C:\\new \"{x}\" '$y'\n é 🙂"
    execute("import json; print(json.dumps(text))", text=text)
    assert json.dumps(text) in capsys.readouterr().out


def test_what_is_said_reaches_the_terminal_as_text(execute, capsys):
    execute("from privlab.suite.teaching import say; say('Mind <this>\\x1b[2J'); say('No', True)")
    shown = capsys.readouterr().out
    assert "Mind <this>" in shown
    assert "\x1b" not in shown
    assert "No" not in shown


def test_a_failure_names_its_cell_and_loses_nothing(execute, tmp_path):
    (folder := tmp_path / "out {1}" / STUDY.name).mkdir(parents=True)
    (folder / "results.json").write_text("from before")
    with pytest.raises(runner.RunFailed, match=r"cell \[2\] \(1 / 0\): ZeroDivisionError"):
        execute("1 / 0")
    assert {path.name for path in folder.glob("[!.]*")} == {"notebook.ipynb", "notebook.html"}
    assert next(folder.parent.glob("earlier/*/*/results.json")).read_text() == "from before"
    assert main(["check", str(folder.parent)]) == 1


@pytest.mark.parametrize(
    "widget",
    [
        "w.interact(lambda x: 1 / x, x=w.IntSlider());",
        "w.VBox([w.interactive_output(lambda x: 1 / x, {'x': w.IntSlider()})])",
    ],
)
def test_a_widget_whose_callback_raises_fails_the_run(execute, widget):
    with pytest.raises(runner.RunFailed, match=r"cell \[2\].*callback raised ZeroDivisionError"):
        execute(f"import ipywidgets as w\n{widget}")


def test_a_dead_kernel_is_reported(execute):
    with pytest.raises(runner.RunFailed, match="the kernel died"):
        execute("import os; os._exit(1)")


def test_plain_papermill_also_refuses_a_misspelt_parameter(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="nearest is 'seed'"):
        papermill.execute_notebook(
            STUDY.notebook, tmp_path / "n.ipynb", {"sede": 1, "profile": "smoke"}
        )


def test_peak_memory_is_not_that_of_the_process_which_started_the_run():
    child = "from privlab.suite.environment import peak_memory_mb as peak; print(peak())"
    command = [sys.executable, "-c", child]
    parent = f"import os; big = b'1' * 2**30; os.execv({sys.executable!r}, {command!r})"
    assert 20 < int(subprocess.check_output([sys.executable, "-c", parent])) < 1024
