"""What the paper profile asks for, and what it says when that is lacking."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import import_module
from types import SimpleNamespace

import pytest
import torch

from privlab import lm
from privlab.cli import main
from privlab.errors import InputError
from privlab.suite import parameters, preflight, studies

WITH_MODELS = ["cipo", "grasp", "patch", "privmedchat", "compare"]


@pytest.mark.parametrize("study", WITH_MODELS)
def test_without_a_gpu_it_names_the_model_before_any_work(study, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(lm, "locate", lambda name: pytest.fail("it went for a model"))
    monkeypatch.setattr("pooch.retrieve", lambda *_, **__: pytest.fail("it went for the data"))
    monkeypatch.delenv("PRIVLAB_DATA", raising=False)
    assert main(["run", study, "--profile", "paper", "--out", str(tmp_path / "run")]) == 2
    model = import_module(studies.find(study).package).PROFILES["paper"].model
    assert f"{model}, needs a CUDA GPU" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_a_gpu_that_is_too_small_is_refused_unless_a_model_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    card = SimpleNamespace(total_memory=24e9)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: card)
    values = {"profile": "paper", "device": "auto", "model": ""}
    preflight.require_gpu(values, "m", 16)
    preflight.require_gpu(values | {"model": "mine"}, "m", 40)
    with pytest.raises(InputError, match="of 40 GB, and this one has 24"):
        preflight.require_gpu(values, "m", 40)


def test_the_paper_profile_takes_the_papers_data_unless_told_otherwise():
    def data(**given):
        return parameters.for_run(studies.find("cipo"), given)["data"]

    assert data(profile="paper") == "r_tofu"
    assert data(profile="paper", data="builtin") == data(profile="laptop") == data() == "builtin"


@pytest.mark.slow
def test_a_gated_model_is_named_as_such(tmp_path):
    class Hub(BaseHTTPRequestHandler):
        """As the real one does, it lists a gated model's files to anyone, but serves none."""

        def do_GET(self):
            files = [{"type": "file", "path": "model.safetensors", "size": 1, "oid": "0" * 40}]
            about = files if "/tree/" in self.path else {"id": "lab/model", "sha": "0" * 40}
            body = json.dumps(about).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_HEAD(self):
            self.send_response(403)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        own = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        others = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        code = "from privlab import lm; lm.locate('lab/model')"
        done = subprocess.run(
            [sys.executable, "-c", code], env=others | own, capture_output=True, text=True
        )
        server.shutdown()
    assert "InputError: model 'lab/model' is gated: ask for access" in done.stderr
