"""Copies of the notebooks with the manual's recipes in them, and notebooks written from nothing."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from privlab.cli import main
from privlab.studies.cipo.claims import CLAIMS
from privlab.studies.grasp import claims as grasp_claims
from privlab.suite import marking, results, studies

pytestmark = pytest.mark.slow
AGREEMENT = r"distance of (\S+), and trl's (\S+)\. The cosine between the two moves is (\S+)\."


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def edited(study, *cells):
    """Each cell goes in before the heading of its section."""
    notebook = nbformat.read(studies.find(study).notebook, as_version=4)
    for section, source in cells:
        assert len(source.splitlines()) < 15
        at = [f"## {section}. " in cell.source for cell in notebook.cells].index(True)
        notebook.cells.insert(at, new_code_cell(source))
    notebook.cells[1].source += "\nmy_own = 1.5"
    nbformat.write(notebook, "mine.ipynb")


def run(notebook, *words):
    assert main(["run", notebook, "--profile", "smoke", "--out", "out", *words]) == 0
    found = results.read(results.study_folders(Path("out"))[0])
    return found, pd.DataFrame(found["metrics"]).set_index(["method", "metric"])


def untested(found):
    return [c["id"].split("-")[1] for c in found["claims"] if "methods leaves out" in c["rule"]]


def test_a_new_loss_runs_beside_npo_alone_with_its_own_hyperparameters(documented):
    edited("cipo", (5, documented("docs/extending.md", "python")[0]))
    words = ["-p", "methods", "wga,NPO", "-p", "my_own", "2", "-p", "wga.beta", "2"]
    found, metrics = run("mine.ipynb", *words, "-p", "set", "npo.lr=1e-9")
    leaks = metrics.xs("any_leak", level="metric")
    assert set(leaks.index) == {"target", "retrained", "npo", "wga"}
    assert list(metrics.loc["wga"].index) == list(metrics.loc["npo"].index)
    assert leaks["low"].notna().all()
    truth = metrics.xs("true_value_probability", level="metric")["value"]
    assert truth["wga"] < 0.9 * truth["target"]
    assert truth["npo"] == pytest.approx(truth["target"], rel=1e-4), (
        "at that rate it learns nothing"
    )
    assert found["parameters"]["my_own"] == 2
    assert found["parameters"]["overrides"] == "npo.lr=1e-9, wga.beta=2"
    assert set(CLAIMS) - set(untested(found)) == {"1b", "4c", "5b", "7", "8"}


def test_an_edit_to_the_lessons_simpo_changes_the_run_and_a_blank_one_does_not():
    original = studies.find("cipo").notebook.read_bytes()
    Path("blank.ipynb").write_bytes(marking.for_students(original))
    Path("edited.ipynb").write_bytes(original.replace(b"beta * lead - gamma", b"-9 * lead"))
    reference = results.read(
        results.reference_run({"profile": "smoke", "data": "builtin"}) / "cipo"
    )
    stored = pd.DataFrame(reference["metrics"]).set_index(["method", "metric"])["value"]
    which, found = ("cipo", "true_value_probability"), {}
    for name in ("blank", "edited"):
        found[name] = run(f"{name}.ipynb", "-p", "methods", "cipo")[1]["value"][which]
        shutil.rmtree("out")
    assert found["blank"] == pytest.approx(stored[which], abs=0.13)
    assert found["edited"] != pytest.approx(found["blank"], rel=0.2)


def test_the_lessons_grpo_step_is_trls_and_its_reward_is_the_runs():
    original = studies.find("grasp").notebook.read_bytes()
    reward = b"(1 - privacy_weight) * utility) * passes"
    Path("edited.ipynb").write_bytes(original.replace(reward, reward + b" + 5"))
    found, _ = run("edited.ipynb", "-p", "methods", "grasp")
    assert min(found["series"]["training"]["grasp"]["reward"]) >= 5
    said = next(Path("out").glob("*/notebook.ipynb")).read_text(encoding="utf-8")
    ours, theirs, cosine = map(float, re.search(AGREEMENT, said).groups())
    assert ours == pytest.approx(theirs, abs=2e-4)
    assert ours > 0.005
    assert cosine > 0.9999


def test_a_reward_is_trained_and_measured(documented):
    edited("grasp", (7, documented("docs/extending.md", "python")[1]))
    found, metrics = run("mine.ipynb", "-p", "methods", "no_filler", "-p", "grpo.steps", "2")
    assert set(metrics.loc["no_filler"].index) == set(metrics.loc["sft"].index)
    assert not {"grasp", "dpo", "masking", "paraphrase"} & set(metrics.index.levels[0])
    assert set(grasp_claims.CLAIMS) - set(untested(found)) == {"7"}


DROP = """
def drop(model, tokenizer, texts, protected):
    return [text for text in texts if not any(person.name in text for person in protected)]

run.add("drop", drop)
"""
WRECK = """
def wreck(model, tokenizer, texts, protected):
    model.get_input_embeddings().weight.data.normal_(std=0.2)
    return model

run.add("wreck", wreck)
run.add("nothing", lambda model, *_: model)
"""


def test_defences_and_an_attack_meet_each_other(documented):
    *_, defence, attack = documented("docs/extending.md", "python")
    edited("compare", (2, attack), (7, defence), (7, DROP), (7, WRECK))
    found, metrics = run(
        "mine.ipynb", "-p", "methods", "weight_noise,drop,wreck,nothing,cipo_no_trace"
    )
    values = metrics["value"].unstack().drop(columns="seconds")
    assert values.notna().all(axis=None)
    assert len(values) == 7
    assert values.loc["undefended", "sampled_town"] > 0.4 > values.loc["retrained", "sampled_town"]
    assert values.loc["weight_noise", "perplexity"] != values.loc["undefended", "perplexity"]
    assert values.loc["wreck", "facts_kept"] < 0.2
    pd.testing.assert_series_equal(values.loc["drop"], values.loc["retrained"], check_names=False)
    pd.testing.assert_series_equal(
        values.loc["nothing"], values.loc["undefended"], check_names=False
    )
    assert untested(found) == list("23456789")


@pytest.mark.parametrize(
    ("study", "method", "absent"),
    [("patch", "patch_dp", "patch_guarded"), ("privmedchat", "dp_sft", "sft")],
)
def test_one_method_alone_gives_what_it_gives_among_all(study, method, absent):
    found, metrics = run(study, "-p", "methods", method)
    whole = results.read(results.reference_run(found["parameters"]) / study)
    among_all = pd.DataFrame(whole["metrics"]).set_index(["method", "metric"])["value"]
    shared = metrics.loc[[method]].index.intersection(among_all.index)
    assert len(shared) > 5
    assert metrics["value"][shared].to_dict() == pytest.approx(
        among_all[shared].to_dict(), nan_ok=True
    )
    assert absent not in metrics.index.levels[0]
    assert [c["id"] for c in found["claims"]] == [c["id"] for c in whole["claims"]]


@pytest.fixture
def survey(documented, tmp_path):
    method, first, rest = documented("docs/adding-a-paper.md", "python")[:3]
    (folder := tmp_path / "paper").mkdir()
    (folder / "survey.py").write_text(method)
    cells = [new_markdown_cell("# Randomised <b>response</b>")]
    cells += [new_code_cell(first, metadata={"tags": ["parameters"]}), new_code_cell(rest)]
    nbformat.write(new_notebook(cells=cells), folder / "coins.ipynb")
    return folder / "coins.ipynb"


def test_a_new_paper_runs_sweeps_and_checks_with_no_edit_to_the_package(survey, tmp_path, capsys):
    assert main(["run", str(survey), "--out", "first"]) == 0
    first = results.read(tmp_path / "first" / "coins")
    assert (first["study"], first["claims"][0]["verdict"]) == ("survey", "reproduced")
    assert main(["report", "first"]) == 0
    assert "The true share can be recovered" in (tmp_path / "first" / "index.html").read_text(
        "utf-8"
    )

    sweep = ["sweep", str(survey), "--over", "honesty=0.75,0.9", "--out", "sweep"]
    assert main(sweep) == 0
    assert list(pd.read_csv("sweep/metrics.csv")["honesty"]) == [0.75, 0.9]
    assert main(["check", "sweep/honesty=0.75", "--against", "first"]) == 0
    assert main(["check", "sweep/honesty=0.9", "--against", "first"]) == 2
    assert main(["check", "first"]) == 2

    module = survey.with_name("survey.py")
    module.write_text(module.read_text().replace("- (1 - honesty)", "- 0"))
    capsys.readouterr()
    assert main([*sweep[:3], "honesty=0.75", *sweep[4:]]) == 0
    assert main(["check", "sweep/honesty=0.75", "--against", "first"]) == 1
    assert "randomised_response / error moved" in capsys.readouterr().out


def test_plain_papermill_takes_a_copys_own_parameter_and_refuses_a_misspelt_one(tmp_path):
    edited("counterfactuals")
    notebook = nbformat.read("mine.ipynb", as_version=4)
    work = "from privlab.suite.recording import Run\nRun('counterfactuals', globals()).finish()"
    notebook.cells[2:] = [new_code_cell(work)]
    nbformat.write(notebook, "mine.ipynb")
    command = [sys.executable, "-m", "papermill", "mine.ipynb", "done.ipynb", "-p"]
    options = {"env": os.environ | {"PRIVLAB_OUT": "out"}, "capture_output": True, "text": True}
    assert subprocess.run([*command, "my_own", "4"], **options).returncode == 0
    assert results.read(tmp_path / "out")["parameters"]["my_own"] == 4
    assert "the nearest is 'my_own'" in subprocess.run([*command, "myown", "4"], **options).stderr
