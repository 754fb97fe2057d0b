"""Every notebook, end to end, at the smoke profile."""

import re
import subprocess
import sys

import nbformat
import papermill
import pytest

from privlab.suite import parameters, results, studies

each_study = pytest.mark.parametrize("study", studies.STUDIES, ids=lambda study: study.name)


@each_study
def test_papermill_finds_every_parameter(study):
    """It skips, with a warning, a line whose comment holds an equals sign."""
    found = papermill.inspect_notebook(study.notebook)
    assert list(found) == list(parameters.declared(study.notebook))


@each_study
def test_a_notebook_shows_its_studys_defaults(study):
    assert parameters.restored(study.notebook) is None
    assert set(parameters.declared(study.notebook)) == set(study.defaults)


@pytest.fixture(scope="module")
def smoke_runs(tmp_path_factory):
    return tmp_path_factory.mktemp("smoke")


@pytest.mark.slow
@pytest.mark.usefixtures("sealed")
@each_study
def test_a_smoke_run_agrees_with_its_reference(study, privlab, smoke_runs):
    out = smoke_runs / study.name
    ran = privlab("run", study.name, "--profile", "smoke", "--out", out)
    assert ran.returncode == 0, ran.stderr
    assert re.search(r"── 1\. .*: \d+\.\d s", ran.stdout, re.DOTALL), "no progress was shown"
    checked = privlab("check", out)
    assert checked.returncode == 0, checked.stdout + checked.stderr

    folder = out / study.name
    found = results.read(folder)
    assert {metric["metric"] for metric in found["metrics"]} <= set(study.tolerances)
    assert {claim["verdict"] for claim in found["claims"]} == {"not tested"}
    assert {path.stem for path in folder.glob("figures/*.png")} == set(found["series"]["figures"])
    assert list(folder.glob("models/**/*.safetensors"))
    assert f"{study.name}/notebook.html" in (out / "index.html").read_text(encoding="utf-8")
    cells = nbformat.read(folder / "notebook.ipynb", as_version=4).cells
    assert not [o.text for c in cells for o in c.get("outputs", []) if o.get("name") == "stderr"]


def passes_nbval(notebook, first_cell, folder):
    marked = [cell for cell in notebook.cells if "# NBVAL_CHECK_OUTPUT" in cell.source]
    assert marked
    assert all(cell.outputs for cell in marked), "nbval skips cells that were stored unexecuted"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(first_cell))
    nbformat.write(notebook, folder / "checked.ipynb")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--nbval-lax",
        "--nbval-current-env",
        "checked.ipynb",
    ]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout


# As after a kill, a stage is computed without whatever the one before left behind in memory.
RESUMED = """
import os
from privlab.suite.recording import Run

def every_other_one_afresh(run, *args, _stage=Run.stage, **kwargs):
    os.environ["PRIVLAB_FRESH"] = "1" if len(run.stages) % 2 else ""
    return _stage(run, *args, **kwargs)

Run.stage = every_other_one_afresh

# The cache needs the cells' history, which nbval would not keep. This cell stays out of it.
def with_history(*args, _run=get_ipython().run_cell, store_history=True, **kwargs):
    return _run(*args, store_history=True, **kwargs)

get_ipython().run_cell = with_history
"""


@pytest.mark.slow
@pytest.mark.usefixtures("sealed")  # whose module is part of the cache's keys
@each_study
def test_a_resumed_run_gives_the_same_metrics_and_the_stored_outputs(
    study, privlab, smoke_runs, smoke_copy, tmp_path, monkeypatch
):
    if not (whole := smoke_runs / study.name / study.name).exists():
        privlab("run", study.name, "--profile", "smoke", "--out", whole.parent)
    monkeypatch.setenv("PRIVLAB_OUT", str(resumed := tmp_path / study.name))
    notebook = nbformat.read(smoke_copy(study.notebook, tmp_path), as_version=4)
    passes_nbval(notebook, RESUMED, tmp_path)

    runs = [results.read(folder) for folder in (whole, resumed)]
    cached = [stage["cached"] for stage in runs[1]["stages"]]
    assert 0.3 < sum(cached) / len(cached) <= 0.55
    before, after = ([m for m in run["metrics"] if m["metric"] != "seconds"] for run in runs)
    assert after == before


SEALED = """
import sys
import torch

def refuse_the_network(event, args):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise AssertionError(f"{event}: {args}")

sys.addaudithook(refuse_the_network)
torch.nn.Linear.__init__ = torch.nn.Embedding.__init__ = None  # every model has one
"""


@pytest.mark.slow
def test_the_start_page_needs_no_model_or_network_and_is_as_stored(tmp_path):
    passes_nbval(nbformat.read(studies.start_page(), as_version=4), SEALED, tmp_path)


@pytest.mark.slow
@pytest.mark.usefixtures("sealed")
def test_a_planted_bug_makes_check_fail(checkout, privlab, tmp_path):
    """The cache holds the sound code's stages by now, so this also shows that it lets them go."""
    dice = checkout / "lib" / "privlab" / "counterfactuals" / "dice.py"
    source = dice.read_text(encoding="utf-8")
    dice.write_text(
        source.replace("self.proximity, self.diversity)", "self.proximity, 0)"), encoding="utf-8"
    )
    out = tmp_path / "run"
    ran = privlab("run", "counterfactuals", "--profile", "smoke", "--out", out, root=checkout)
    assert ran.returncode == 0, ran.stderr
    checked = privlab("check", out)
    assert checked.returncode == 1
    assert "dice_published / diversity moved" in checked.stdout
    assert "search /" not in checked.stdout


@pytest.mark.slow
def test_every_budget_and_variant_keeps_within_its_own_epsilon(privlab, tmp_path):
    options = ["-p", "extras", "true", "--out", tmp_path]
    ran = privlab("run", "privmedchat", "--profile", "smoke", *options)
    assert ran.returncode == 0, ran.stderr
    found = results.read(tmp_path / "privmedchat")
    spent = {m["method"]: m["value"] for m in found["metrics"] if m["metric"] == "epsilon"}
    for variant, budget in {"eps1": 1, "eps7": 7, "lora": 7}.items():
        for method in ("privmedchat", "dp_sft_full_budget"):
            assert budget - 0.05 < spent[f"{method}@{variant}"] <= budget
    for method in ("privmedchat@public", "dp_dpo", "dp_dpo@lora", "twin@dp"):
        assert 6.9 < spent[method] <= 7
    assert not {"twin", "sft", "rlhf", "hacked"} & set(spent)
    assert "sweep" in found["series"]["figures"]
