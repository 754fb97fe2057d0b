import subprocess
import sys
import zipfile

import pytest

from privlab.suite import studies


@pytest.mark.slow
def test_the_wheel_holds_the_notebooks_and_references_but_no_runs(checkout, privlab, tmp_path):
    (private := checkout / "papermill_runs" / "latest").mkdir()
    (private / "notebook.html").write_text("somebody's data")
    build = ["-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run([sys.executable, *build], cwd=checkout, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert not [name for name in wheel.namelist() if "latest" in name]
        wheel.extractall(tmp_path / "installed" / "lib")

    listed = privlab("list", root=tmp_path / "installed")
    assert all(study.notebook.name in listed.stdout for study in studies.STUDIES)
    run = checkout / "papermill_runs" / "reference-smoke"
    checked = privlab("check", run, root=tmp_path / "installed")
    assert checked.returncode == 0
    assert "_bundled" in checked.stdout
    assert privlab("report", run, root=tmp_path / "installed").returncode == 0
