"""The wheel, in an environment of its own. `make test-wheel` also installs its dependencies."""

import ast
import json
import re
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from privlab.suite import studies

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def requirements(*extras):
    lines = [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]
    found = map(Requirement, PROJECT["dependencies"] + lines)
    here = (each for each in found if not each.marker or each.marker.evaluate())
    return {canonicalize_name(each.name): each.specifier for each in here}


@pytest.mark.slow
def test_the_wheel_runs_a_study_anywhere_and_holds_nobodys_run(checkout, tmp_path):
    (private := checkout / "papermill_runs" / "latest").mkdir()
    (private / "notebook.html").write_text("somebody's data")
    build = ["-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run([sys.executable, *build], cwd=checkout, check=True)
    with zipfile.ZipFile(wheel := next(tmp_path.glob("*.whl"))) as content:
        assert not [name for name in content.namelist() if "latest" in name]

    # It borrows our dependencies. A folder named in a .pth file does not bring its own .pth files,
    # so the checkout stays out of reach.
    venv.create(home := tmp_path / "env")
    paths = sysconfig.get_paths("venv", {"base": home, "platbase": home})
    install = ["--python", home, "install", "--quiet", "--no-deps", "--no-index", wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (home / "share").symlink_to(Path(sys.prefix, "share"))  # nbconvert's templates

    def privlab(*words):
        command = [Path(paths["scripts"], "privlab"), *words]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        privlab("init", "course")
        privlab("run", "counterfactuals", "--profile", "smoke")
        assert str(home) in privlab("check", "papermill_runs/latest")
    assert all((tmp_path / "course" / study.notebook.name).exists() for study in studies.STUDIES)
    found = json.loads(next(tmp_path.glob("papermill_runs/*/*/results.json")).read_bytes())
    assert found["environment"]["commit"] is None, "the kernel used the checkout"


def test_everything_that_is_imported_is_declared():
    sources = [path.read_text(encoding="utf-8") for path in ROOT.glob("lib/**/*.py")]
    for path in ROOT.glob("notebooks/*.ipynb"):
        cells = json.loads(path.read_bytes())["cells"]
        sources += ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    imported = set()
    for node in (node for source in sources for node in ast.walk(ast.parse(source))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module] if hasattr(node, "module") else [it.name for it in node.names]
            imported |= {name.partition(".")[0] for name in names}
    declared, providers = set(requirements("chat", "ray")), packages_distributions()
    # xgboost is imported only to explain a model that the user made with it.
    outside = imported - sys.stdlib_module_names - {"privlab", "xgboost"}
    assert not [n for n in outside if declared.isdisjoint(map(canonicalize_name, providers[n]))]


def test_the_exact_versions_lie_within_the_ranges():
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").split()
    pins = {canonicalize_name(name): pin for name, pin in (line.split("==") for line in lines)}
    ranges = requirements("chat", "ray", "dev")
    del ranges["privlab"]
    assert not [name for name, allowed in ranges.items() if pins[name] not in allowed]


def test_the_citation_is_of_this_version():
    citation = (ROOT / "CITATION.cff").read_text(encoding="utf-8")
    assert re.search("^version: (.*)", citation, re.MULTILINE)[1] == PROJECT["version"]
