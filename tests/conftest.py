import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import matplotlib
import nbformat
import pytest
from hypothesis import settings
from nbformat.v4 import new_code_cell

from privlab.suite import studies

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """One cache for all the tests, so that later notebook runs reuse the first one's stages."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PRIVLAB_CACHE", str(shared / "cache"))
        patch.delenv("PRIVLAB_OUT", raising=False)
        patch.delenv("PRIVLAB_FRESH", raising=False)
        yield


@pytest.fixture
def checkout(tmp_path):
    """A copy of the project that a test may edit."""
    copy = tmp_path / "checkout"
    for name in ("lib", "notebooks", "data", "docs", "figures"):
        shutil.copytree(ROOT / name, copy / name)
    for reference in ROOT.glob("papermill_runs/reference*"):
        shutil.copytree(reference, copy / "papermill_runs" / reference.name)
    for name in ("pyproject.toml", "README.md", "CHANGELOG.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture(scope="session")
def privlab():
    """Runs the command in a process of its own, on the library in `root`."""

    def call(*words, root=ROOT, start=subprocess.run, **options):
        command = [sys.executable, "-c", "from privlab.cli import main; raise SystemExit(main())"]
        paths = filter(None, [str(root / "lib"), os.environ.get("PYTHONPATH")])
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return start([*command, *map(str, words)], env=environment, **output, **options)

    return call


@pytest.fixture
def sealed(tmp_path_factory, monkeypatch):
    """The test fails if a process that it starts goes beyond loopback, or loads a pickle."""
    (log := tmp_path_factory.mktemp("sealed") / "log").touch()
    for name in list(os.environ):  # these would silence telemetry, or hide it behind a proxy
        if name.upper().endswith(("_PROXY", "_OFFLINE", "_TELEMETRY", "_TRACK")) or name == "CI":
            monkeypatch.delenv(name)
    monkeypatch.setenv("SEALED_LOG", str(log))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests" / "sealed"), prepend=os.pathsep)
    yield log
    assert log.read_text(encoding="utf-8") == ""


@pytest.fixture
def add_toy(checkout):
    """Gives the copy of the project one more study, `toy`, whose notebook has these cells."""

    def add(work, parameters='profile = "smoke"\nseed = 0\ndata = "builtin"\nlevel = 1.0'):
        package = checkout / "lib" / "privlab"
        (package / "toy.py").write_text("def preflight(parameters): pass")
        with (package / "suite" / "studies.py").open("a") as listing:
            listing.write("STUDIES += (Study('toy', 'Toy', 'toy', 'privlab.toy', (), {}, {}),)\n")
        notebook = nbformat.read(studies.start_page(), as_version=4)
        notebook.cells = [new_code_cell(parameters, metadata={"tags": ["parameters"]})]
        notebook.cells.append(new_code_cell(work))
        nbformat.write(notebook, checkout / "notebooks" / "toy.ipynb")
        return checkout

    return add


@pytest.fixture(scope="session")
def documented():
    """The blocks of code in one language on a page of the manual."""

    def blocks(page, language):
        text = (ROOT / page).read_text(encoding="utf-8")
        return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)

    return blocks


@pytest.fixture(scope="session")
def smoke_copy():
    """Writes a notebook, with its stored outputs, so that it opens at the smoke profile."""

    def write(notebook, folder):
        text = notebook.read_text(encoding="utf-8")
        assert text.count('profile = \\"laptop\\"') == 1
        copy = folder / notebook.name
        copy.write_text(text.replace('profile = \\"laptop\\"', 'profile = \\"smoke\\"'), "utf-8")
        return copy

    return write


@pytest.fixture
def chat_server():
    """A mock on loopback. Its `reply` is a status and a body, or makes them from the request."""
    from privlab.suite import (
        models,
    )  # slow, and the process that only hands out tests need not wait

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            server.seen, reply = str(self.headers), server.reply
            status, body = reply(server.asked[-1]) if callable(reply) else reply
            self.send_response(status)
            self.send_header("Retry-After", "0.001")
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        server.endpoint = models.endpoint(f"http://127.0.0.1:{server.server_port}/v1", "m")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def results():
    """A small, complete results.json."""
    return {
        "study": "counterfactuals",
        "profile": "laptop",
        "parameters": {"profile": "laptop", "seed": 0, "data": "builtin"},
        "environment": {"data_checksum": "abc"},
        "seconds": 1.0,
        "peak_memory_mb": 1,
        "stages": [],
        "metrics": [
            {"method": "search", "metric": name, "value": value, "low": 0, "high": 9, "n": 5}
            for name, value in {"usable": 0.9, "violations": 0, "cost": 2.0}.items()
        ],
        "claims": [
            {"id": "counterfactuals-1", "statement": "", "paper": "", "measured": ""}
            | {"verdict": "reproduced"}
        ],
        "series": {},
    }
