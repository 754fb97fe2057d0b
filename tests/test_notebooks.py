"""Every notebook, end to end, at the smoke profile."""

import re
import subprocess
import sys

import nbformat
import pytest

from privlab.suite import results, studies

each_study = pytest.mark.parametrize("study", studies.STUDIES, ids=lambda study: study.name)


@pytest.mark.slow
@pytest.mark.usefixtures("sealed")
@each_study
def test_a_smoke_run_agrees_with_its_reference(study, privlab, tmp_path):
    ran = privlab("run", study.name, "--profile", "smoke", "--out", tmp_path)
    assert ran.returncode == 0, ran.stderr
    assert re.search(r"── 1\. .*: \d+\.\d s", ran.stdout, re.DOTALL), "no progress was shown"
    checked = privlab("check", tmp_path)
    assert checked.returncode == 0, checked.stdout + checked.stderr

    folder = tmp_path / study.name
    found = results.read(folder)
    assert {metric["metric"] for metric in found["metrics"]} <= set(study.tolerances)
    assert {claim["verdict"] for claim in found["claims"]} == {"not tested"}
    assert {path.stem for path in folder.glob("figures/*.png")} == set(found["series"]["figures"])
    assert list(folder.glob("models/**/*.safetensors"))
    assert f"{study.name}/notebook.html" in (tmp_path / "index.html").read_text(encoding="utf-8")
    cells = nbformat.read(folder / "notebook.ipynb", as_version=4).cells
    assert not [o.text for c in cells for o in c.get("outputs", []) if o.get("name") == "stderr"]


@pytest.mark.slow
@each_study
def test_marked_outputs_are_as_stored(study, smoke_copy, tmp_path):
    cells = nbformat.read(study.notebook, as_version=4).cells
    marked = [cell for cell in cells if "# NBVAL_CHECK_OUTPUT" in cell.source]
    assert marked
    assert all(cell.outputs for cell in marked), "nbval skips cells that were stored unexecuted"
    command = ["pytest", "--nbval-lax", "--nbval-current-env", smoke_copy(study.notebook, tmp_path)]
    ran = subprocess.run(
        [sys.executable, "-m", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout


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
    notebook = nbformat.read(studies.start_page(), as_version=4)
    marked = [cell for cell in notebook.cells if "# NBVAL_CHECK_OUTPUT" in cell.source]
    assert all(cell.outputs for cell in marked)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(SEALED))
    nbformat.write(notebook, tmp_path / "start.ipynb")
    command = ["pytest", "--nbval-lax", "--nbval-current-env", "start.ipynb"]
    ran = subprocess.run(
        [sys.executable, "-m", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout


@pytest.mark.slow
def test_a_planted_bug_makes_check_fail(checkout, privlab, tmp_path):
    """The cache holds the sound code's stages by now, so this also shows that it lets them go."""
    losses = checkout / "lib" / "privlab" / "counterfactuals" / "losses.py"
    source = losses.read_text(encoding="utf-8")
    losses.write_text(source.replace("- diversity * dpp", "+ diversity * dpp"), encoding="utf-8")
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
    assert spent["dp_sft"] < spent["privmedchat@public"] < spent["privmedchat"]
    assert "sweep" in found["series"]["figures"]
