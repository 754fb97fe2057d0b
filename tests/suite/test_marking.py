import json

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from privlab.cli import main
from privlab.suite import attempts, marking, studies

STUDY = studies.find("counterfactuals")
SOLUTIONS = dict(marking.solutions(STUDY.notebook))


def test_a_students_notebooks_hold_no_solution(tmp_path):
    assert main(["init", str(tmp_path), "--student"]) == 0
    for study in studies.STUDIES:
        notebook = nbformat.read(tmp_path / study.notebook.name, as_version=4)
        nbformat.validate(notebook)
        text = "\n".join(cell.source for cell in notebook.cells)
        assert "Solution" not in text
        for name, solution in marking.solutions(study.notebook):
            assert f"def {name}(" in text
            returns = [line for line in solution.splitlines() if line.startswith("    return")]
            assert returns[-1] not in text


def test_a_build_it_cell_keeps_its_signature_and_is_its_own_solution(tmp_path):
    source = 'def twice(x):\n    """Double it."""\n    y = x + x\n    return y\n\n\ncheck(twice)'
    notebook = new_notebook(cells=[new_code_cell(source, metadata={"tags": ["build-it"]})])
    nbformat.write(notebook, path := tmp_path / "n.ipynb")
    (cell,) = json.loads(marking.for_students(path.read_bytes()))["cells"]
    assert cell["source"] == source.replace("y = x + x\n    return y", "raise NotImplementedError")
    assert list(marking.solutions(path)) == [("twice", source)]


@pytest.mark.parametrize(
    "cells",
    [
        ["def f(x): return 2 * x\nfor n in (1, 2):\n    %time f(n)\nprint?"],
        ["%%time\ndef f(x): return 2 * x", "not Python at all"],
        ["K = 2\ndef f(x, k=K): return k * x\ncheck(f)", "K = 5"],
        ["def f(x): return K * x\nK = 1\nK += 1\ncheck(f)", "K = 5"],
        ["def f(x): return twice(x)\ncheck(f)", "def twice(x): return 2 * x"],
        ["def f(x): return 0", "def f(x): return 2 * x", "f = f(3)"],
        ["from math import *\nfrom itertools import *", "f = lambda x: sqrt(4) * x"],
        [
            "try:\n    import math as m\nexcept ImportError: pass",
            "def f(x): return m.ceil(1.5) * x",
        ],
        ["x = train_a_model()", "def f(x): return 2 * x"],
    ],
)
def test_an_answer_is_what_the_notebook_would_have_checked(cells):
    assert attempts.defined("f", cells)(3) == 6


def test_a_table_is_an_answer():
    assert attempts.outcome(pd.DataFrame, [[[1, 2]]]) == {"answer": [[1, 2]]}


def hand_in(path, **answers):
    notebook = nbformat.reads(marking.for_students(STUDY.notebook.read_bytes()), as_version=4)
    for cell in notebook.cells:
        for name, answer in answers.items():
            if f"def {name}(" in cell.source:
                cell.source = answer
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, path)


@pytest.mark.slow
def test_a_folder_of_submissions_is_marked_on_unseen_inputs(tmp_path):
    folder, out = tmp_path / "in", tmp_path / "marks.csv"
    remembered = """from privlab.studies.counterfactuals import exercises
def dpp_diversity(*given):
    return next((a for its, a in exercises.DIVERSITY if str(its) == str(given)), 0)"""
    hand_in(folder / "a" / "Any name.IPYNB", **SOLUTIONS)
    hand_in(folder / "a" / ".ipynb_checkpoints" / "old.ipynb")
    hand_in(folder / "=blank.ipynb")
    hand_in(
        folder / "c.ipynb",
        median_absolute_deviation="def median_absolute_deviation(*_):\n    while True: pass",
        dpp_diversity=remembered,
        cheapest_change=SOLUTIONS["cheapest_change"],
    )
    (folder / "d.ipynb").write_text("{ cut sho")
    nbformat.write(new_notebook(cells=[new_code_cell("def dice_loss(): ...")]), folder / "e.ipynb")
    words = ["mark", str(folder), "--out", str(out), "--timeout", "20"]
    assert main(words) == 0
    marks = pd.read_csv(out, index_col="submission")
    assert marks["score"].fillna(-1).to_dict() == {
        "'=blank.ipynb": 0,
        "a/Any name.IPYNB": 5,
        "c.ipynb": 1,
        "d.ipynb": -1,
        "e.ipynb": 0,
    }
    assert ",counterfactuals,5,5,1,1,1,1,1," in out.read_text()
    assert "did not finish" in marks["comments"]["c.ipynb"]
    assert "diversity: for (" in marks["comments"]["c.ipynb"]
    assert marks["comments"]["d.ipynb"].startswith("not marked")
    assert main(words) == 2, "marks that a teacher may have edited were overwritten"
