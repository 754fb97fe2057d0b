"""A teacher's run, packed, and opened by a student whose processor rounds otherwise."""

import json
import zipfile

import nbformat
import pytest
from nbformat.v4 import new_code_cell

from privlab.suite import packs, results

pytestmark = pytest.mark.slow

FIRST = """
import os
from privlab.suite.recording import Run

run = Run("toy", globals())
rounding = float(os.environ["ROUNDING"])
first = run.stage("first", lambda x: x + 1, level + rounding)
"""
SECOND = 'second = run.stage("second", lambda x: 10 * x, first + rounding)'
THIRD = """
third = run.stage("third", lambda x: x + 5, second)
run.series["found"] = [first, second, third]
run.finish()
"""


@pytest.fixture
def course(add_toy, privlab, tmp_path, monkeypatch):
    """Runs a command, with the cache and the rounding of a teacher's machine or a student's."""
    root = add_toy(FIRST, 'profile = "smoke"\nseed = 0\ndata = "builtin"\nlevel = 1.0\nmodel = ""')
    notebook = nbformat.read(path := root / "notebooks" / "toy.ipynb", as_version=4)
    notebook.cells += [new_code_cell(SECOND), new_code_cell(THIRD)]
    nbformat.write(notebook, path)

    def command(who, words, status=0):
        monkeypatch.setenv("PRIVLAB_CACHE", str(tmp_path / who))
        monkeypatch.setenv("ROUNDING", "0" if who == "teacher" else "0.25")
        ran = privlab(*words.split(), root=root, cwd=tmp_path)
        assert ran.returncode == status, ran.stderr
        return ran.stdout + ran.stderr

    command("teacher", "run toy --out run")
    command("teacher", "pack run --out toy.pack")
    return command


def test_a_student_gets_the_teachers_stages_up_to_the_first_change(course, checkout, tmp_path):
    def found(words):
        course("student", f"run {words} --out theirs")
        run = results.read(tmp_path / "theirs" / words.split()[0].removesuffix(".ipynb"))
        return run["series"]["found"], [stage["cached"] for stage in run["stages"]]

    assert "toy, with its default parameters" in course("student", "unpack toy.pack")
    assert found("toy") == ([2, 20, 25], [True] * 3)
    original = (checkout / "notebooks" / "toy.ipynb").read_text()
    (tmp_path / "mine.ipynb").write_text(original.replace("10 * x", "100 * x"))
    assert found("mine.ipynb") == ([2, 225, 230], [True, False, False])
    assert "edited one" in course("student", "pack theirs/mine --out more.pack", 2)
    assert found("toy -p level 2") == ([3.25, 35, 40], [False] * 3)
    assert found("toy --fresh") == ([2.25, 25, 30], [False] * 3)

    course("teacher", "run toy -p model mine --out private")
    assert "your own data or model" in course("teacher", "pack private --out more.pack", 2)
    assert not (tmp_path / "more.pack").exists()


def test_a_pack_is_checked_before_any_of_it_is_installed(course, tmp_path):
    with zipfile.ZipFile(tmp_path / "toy.pack") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members[packs.MANIFEST])
    first, _, last = manifest["stages"]
    changes = {
        "checksum is wrong": {last: members[first]},
        "misnamed": {packs.MANIFEST: json.dumps(manifest | {"stages": {"../up": ""}})},
        'pip install "torch==1.0.*"': {
            packs.MANIFEST: json.dumps(manifest | {"code": manifest["code"] | {"torch": "1.0"}})
        },
    }
    for message, changed in changes.items():
        with zipfile.ZipFile(tmp_path / "bad.pack", "w") as archive:
            for name, content in (members | changed).items():
                archive.writestr(name, content)
        assert message in course("student", "unpack bad.pack", 2)
    (tmp_path / "bad.pack").write_bytes((tmp_path / "toy.pack").read_bytes()[:-50])
    assert "damaged" in course("student", "unpack bad.pack", 2)
    assert not list((tmp_path / "student").rglob("*.zip"))
    assert "would be overwritten" in course("teacher", "pack run --out bad.pack", 2)
