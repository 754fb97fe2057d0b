"""Runs that are killed, interrupted, short of room or in each other's way."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from processes import gone, wait_until

from privlab.suite import results

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name == "nt", reason="it needs signals")]

STAGES = """
import os, pathlib, resource, zipfile
import numpy as np
from privlab import stats
from privlab.suite.recording import Run

def die(*_):
    os.kill(os.getpid(), 9)

def draw(number, seed):
    fault = os.environ["FAULT"]
    if fault == f"in stage {number}":
        die()
    if fault == f"writing stage {number}":
        zipfile.ZipFile.close = die
    if fault == f"no room for stage {number}":
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
    return np.random.default_rng([number, seed]).random(10_000)

run = Run("toy", globals())
for number in (1, 2):
    run.record(str(number), total=stats.exact(run.stage(f"s{number}", draw, number, seed).sum()))
if os.environ["FAULT"] == "writing results":
    pathlib.Path.replace = die
run.finish()
"""
# It imports no torch, and so starts in seconds.
STALL = """
import os, pathlib, time
pathlib.Path("kernel.tmp").write_text(str(os.getpid()))
os.rename("kernel.tmp", "kernel")
time.sleep(600)
"""


def test_a_run_resumes_after_each_kind_of_death(add_toy, privlab, tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVLAB_CACHE", str(cache := tmp_path / "cache"))
    root, folder = add_toy(STAGES), tmp_path / "out" / "toy"
    faults = {
        "in stage 1": ("the kernel died", 0),
        "writing stage 2": ("the kernel died", 1),
        "no room for stage 2": (f"cannot write to the cache in {cache}", 1),
        "writing results": ("the kernel died", 2),
    }
    for fault, (message, kept) in faults.items():
        monkeypatch.setenv("FAULT", fault)
        ran = privlab("run", "toy", "--out", folder.parent, root=root)
        assert ran.returncode == 1
        assert "Traceback" not in ran.stderr
        assert message in ran.stderr
        assert len(list(cache.rglob("*.zip"))) == kept
        assert not (folder / results.FILE).exists()

    monkeypatch.setenv("FAULT", "")
    assert privlab("run", "toy", "--out", folder.parent, root=root).returncode == 0
    found = results.read(folder)
    assert all(stage["cached"] for stage in found["stages"])
    totals = [np.random.default_rng([number, 0]).random(10_000).sum() for number in (1, 2)]
    assert [metric["value"] for metric in found["metrics"]] == pytest.approx(totals, rel=1e-5)
    assert not list(cache.rglob("*.partial"))

    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    listing = ["git", "ls-files", "--others", "--exclude-standard", "out", "cache"]
    assert subprocess.check_output(listing, cwd=tmp_path) == b""


@pytest.mark.parametrize("sign", ["SIGINT", "SIGKILL"])
def test_no_kernel_outlives_its_run_and_no_run_disturbs_another(sign, add_toy, privlab, tmp_path):
    def hearing():  # a shell's background jobs ignore Ctrl-C
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    where = {"root": add_toy(STALL), "cwd": tmp_path}
    first = privlab("run", "toy", start=subprocess.Popen, preexec_fn=hearing, **where)
    try:
        wait_until((tmp_path / "kernel").exists)
        kernel = int((tmp_path / "kernel").read_text())
        second = privlab("run", "toy", **where)
        assert second.returncode == 2
        assert "another run is writing" in second.stderr
        assert not list(tmp_path.rglob("earlier"))

        first.send_signal(getattr(signal, sign))
        errors = first.communicate(timeout=120)[1]
        wait_until(lambda: gone(kernel))
    finally:
        first.kill()
    if sign == "SIGINT":
        assert first.returncode == 130
        assert errors.splitlines() == ["privlab: interrupted; finished stages are cached"]


def test_a_notebook_that_cannot_be_written_is_named(add_toy, privlab, tmp_path):
    def cramped():
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    root = add_toy("display({'text/plain': 'x' * 2_000_000}, raw=True)")
    ran = privlab("run", "toy", "--out", tmp_path, root=root, preexec_fn=cramped)
    assert ran.returncode == 1
    assert ran.stderr == f"privlab: {tmp_path / 'toy' / 'notebook.ipynb'}: File too large\n"


def test_a_run_will_not_move_its_own_input(add_toy, privlab, tmp_path):
    (data := tmp_path / "toy" / "mine.csv").parent.mkdir()
    data.touch()
    ran = privlab("run", "toy", "-p", "data", data, "--out", tmp_path, root=add_toy(""))
    assert ran.returncode == 2
    assert "which this run would move" in ran.stderr
    assert data.exists()


def test_it_uses_its_own_python_and_any_terminal(add_toy, privlab, tmp_path, monkeypatch):
    (other := tmp_path / "kernels" / "python3").mkdir(parents=True)
    spec = {"argv": ["false"], "display_name": "Another", "language": "python"}
    (other / "kernel.json").write_text(json.dumps(spec))
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("JUPYTER_PREFER_ENV_PATH", "0")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    root = add_toy("import sys; print('ε', sys.prefix)")
    ran = privlab("run", "toy", "--out", tmp_path / "out", root=root)
    assert f"? {sys.prefix}" in ran.stdout, ran.stderr
