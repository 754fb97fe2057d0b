"""Several studies in one command."""

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from privlab.cli import main
from privlab.suite import results

pytestmark = pytest.mark.slow
PARAMETERS = 'profile = "smoke"\nseed = 0\ndata = "builtin"'
# It ends only once the other has begun, so the two cannot have run in turn.
MEETING = """
import pathlib, time
from privlab.suite.recording import Run

run, here = Run({name!r}, globals()), pathlib.Path({folder!r})
(here / {name!r}).touch()
for _ in range(1200):
    if (here / {other!r}).exists():
        break
    time.sleep(0.1)
else:
    raise TimeoutError
print("met")
{end}
"""


def test_they_run_side_by_side_and_one_fails_alone(tmp_path, capsys):
    for name, other, end in [("good", "bad", "run.finish()"), ("bad", "good", "1 / 0")]:
        work = MEETING.format(name=name, other=other, folder=str(tmp_path), end=end)
        cells = [new_code_cell(PARAMETERS, metadata={"tags": ["parameters"]}), new_code_cell(work)]
        nbformat.write(new_notebook(cells=cells), tmp_path / f"{name}.ipynb")
    (out := tmp_path / "out").mkdir()
    (out / "mine.txt").touch()
    notebooks = [str(tmp_path / f"{name}.ipynb") for name in ("good", "bad")]
    assert main(["run", *notebooks, "--jobs", "2", "--out", str(out)]) == 1
    said = capsys.readouterr()
    assert {"good: met", "bad: met"} <= set(said.out.splitlines())
    assert "bad failed in cell" in said.err
    assert "ZeroDivisionError" in said.err
    assert results.read(out / "good")["study"] == "good"
    assert "good/notebook.html" in (out / "index.html").read_text(encoding="utf-8")
    assert not (out / ".gitignore").exists(), "git would lose sight of the user's own files"
