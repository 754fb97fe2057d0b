"""The parameters `methods` and `overrides`, and a user's notebook, with no kernel."""

import ast
from dataclasses import dataclass
from typing import NamedTuple

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from privlab.cli import main
from privlab.errors import InputError
from privlab.suite import choices, hyperparameters, notebooks, parameters, studies
from privlab.suite.recording import Run
from privlab.suite.sweep import grid


class Counts(NamedTuple):
    people: int = 4


@dataclass(frozen=True)
class Sizes:
    rank: int = 2
    counts: Counts = Counts()


def loss(x, beta=1, on=True):
    return x, beta, on


def test_overrides_reach_into_any_nesting_and_leave_the_original():
    given = {"rank": 2, "inner": Sizes(), "loss": loss}
    changed = hyperparameters.applied(
        given, "rank=3; inner.counts.people = 9,loss.beta=0.5 loss.on=False"
    )
    assert (changed["rank"], changed["inner"]) == (3, Sizes(2, Counts(9)))
    assert changed["loss"]("x") == ("x", 0.5, False)
    assert given == {"rank": 2, "inner": Sizes(), "loss": loss}


@pytest.mark.slow
@pytest.mark.parametrize("study", studies.STUDIES, ids=lambda study: study.name)
def test_every_listed_hyperparameter_can_be_set_to_its_own_value(study):
    values = parameters.for_run(study, {})
    listed = choices.tunable(study, values)
    assert len(listed) > 10
    choices.require_known(study, parameters.for_run(study, listed))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["-p", "methods", "cipo,npoo"], "unknown method 'npoo'; the nearest is 'npo'"),
        (["-p", "cipo.lrr", "1"], "the nearest is 'cipo.lr'"),
        (["-p", "set", "cipo.lr"], "takes pairs"),
        (["-p", "cipo.lr", "fast"], "cipo.lr must be a number"),
        (["-p", "cipo.lr", "-1"], "0 or more"),
        (["-p", "cipo.epochs", "1.5"], "whole number"),
        (["-p", "cipo.epochs", "0"], "above 0"),
        (["-p", "cipo.lr", "1", "-p", "set", "cipo.lr=2"], "given twice"),
    ],
)
def test_a_bad_choice_is_refused_before_any_work(words, cause, tmp_path, capsys):
    assert main(["run", "cipo", "--profile", "smoke", "--out", str(tmp_path / "out"), *words]) == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_hyperparameter_is_an_axis_of_a_sweep():
    points = grid.points(studies.find("cipo"), ["cipo.lr=1e-3,2e-3"], {"set": "rank=8"})
    assert [point.varied for point in points] == [{"cipo.lr": 0.001}, {"cipo.lr": 0.002}]
    assert points[1].values["overrides"] == "cipo.lr=0.002, sizes.rank=8"


CELL = """
log.append("always")
run.needs("patch_dp", "undefended")
log.append("patch_dp")
run.claim(1, "One.", paper="p", rule="r", measured="m", verdict="reproduced")
run.needs("apneap@variant")
log.append("cipo")
run.claim(2, "Two.", "p", "r", unknown_until_now := "m", "reproduced")
run.needs("dp")
"shown"
"""


@pytest.mark.parametrize(
    ("methods", "log", "tested", "shown"),
    [
        ("", ["always", "patch_dp", "cipo"], [True, True], "shown"),
        ("patch_dp", ["always", "patch_dp"], [True, False], "shown"),
        ("APNEAP", ["always", "cipo"], [False, True], None),
    ],
)
def test_needs_skips_lines_and_leaves_their_claims_untested(methods, log, tested, shown):
    run = Run("patch", names := {"methods": methods, "log": []})
    cell = choices.Needs(lambda name: name == "run").visit(ast.parse(CELL))
    exec(compile(cell, "cell", "exec"), names | {"run": run}, made := {})
    assert (names["log"], made["_shown"]) == (log, shown)
    assert [run.claims[n]["verdict"] == "reproduced" for n in (1, 2)] == tested
    assert run.claims[2]["statement"] == "Two."


def test_what_is_added_is_never_left_out_in_silence(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVLAB_OUT", str(tmp_path))
    (run := Run("compare", {})).add("mine", loss)
    with pytest.raises(InputError, match="no cell ran it"):
        run.finish()
    assert list(run.added()) == ["mine"]
    with pytest.raises(InputError, match="move it above"):
        run.add("late", loss)
    with pytest.raises(InputError, match="is taken"):
        run.add_attack("relearning", loss)
    with pytest.raises(InputError, match="no place"):
        Run("patch", {}).add("mine", loss)
    with pytest.raises(InputError, match=r"the nearest is 'mine\.beta'"):
        Run("compare", {"overrides": "mine.bta=2"}).configured("mine", loss)


def written(path, first, rest='run = Run("cipo", globals())'):
    cells = [new_code_cell(first, metadata={"tags": ["parameters"]}), new_code_cell(rest)]
    nbformat.write(new_notebook(cells=cells), path)
    return str(path)


def test_a_copys_saved_values_are_its_defaults(tmp_path):
    path = written(tmp_path / "a.ipynb", 'seed = 3\ndata = Path("x.csv")\nk: int = 2\nmany = [1]')
    values = parameters.for_run(studies.find(path), {"k": "5"})
    assert (values["seed"], values["data"], values["k"], values["extras"]) == (3, "x.csv", 5, False)
    assert "many" not in values


@pytest.mark.parametrize(
    ("first", "rest", "cause"),
    [
        ("seed = 0", "print(1)", "records nothing"),
        ("data = pick()", 'Run("cipo", globals())', "data must be a plain"),
    ],
)
def test_an_unusable_notebook_is_refused(first, rest, cause, tmp_path, capsys):
    assert main(["run", written(tmp_path / "a.ipynb", first, rest)]) == 2
    assert cause in capsys.readouterr().err


def test_the_modules_beside_a_notebook_are_those_that_it_imports(tmp_path):
    (tmp_path / "tools").mkdir()
    for name, code in {"a": "from tools.b import x", "tools/b": "import os", "unused": ""}.items():
        (tmp_path / f"{name}.py").write_text(code)
    written(path := tmp_path / "a.ipynb", "", "%time 1\nimport a, numpy")
    assert notebooks.modules_beside(path) == [tmp_path / "a.py", tmp_path / "tools" / "b.py"]
