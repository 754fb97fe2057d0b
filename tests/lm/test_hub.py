"""Models that are missing, damaged or unsafe, and models that need no network."""

import json
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants

from privlab import lm
from privlab.errors import InputError

SHARD = "model-00001-of-00002.safetensors"


@pytest.fixture
def folder(tmp_path):
    lm.tiny(["a few words"], 0).save(tmp_path / "model")
    return tmp_path / "model"


def configure(folder, **settings):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-9])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "loads no pickle"),
        (lambda f: cut_short(f / "model.safetensors"), "model.safetensors is damaged"),
        (lambda f: (f / "model.safetensors").rename(f / SHARD), "1 of its 2 files"),
        (lambda f: cut_short(f / "config.json"), "config.json is damaged"),
        (lambda f: (f / "config.json").unlink(), "merge an adapter"),
        (lambda f: (f / "tokenizer.json").unlink(), "no tokenizer"),
        (lambda f: configure(f, model_type="homemade"), "never runs a model's own code"),
        (lambda f: configure(f, architectures=["BertForMaskedLM"]), "not a causal"),
    ],
)
def test_an_unusable_model_is_refused_by_its_cause(folder, spoil, cause):
    lm.require_kind(str(folder))
    spoil(folder)
    with pytest.raises(InputError, match=cause):
        lm.require_kind(str(folder))


def test_code_that_comes_with_a_model_is_not_run(folder):
    (folder / "own.py").write_text("raise SystemExit('it ran')")
    configure(folder, auto_map=dict.fromkeys(["AutoConfig", "AutoModelForCausalLM"], "own.Model"))
    assert type(lm.load(str(folder)).network).__module__.startswith("transformers.models")


def test_a_wrong_id_and_no_network_are_told_apart(tmp_path, monkeypatch):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()

    def refusal(port):
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{port}")
        with pytest.raises(InputError) as refused:
            lm.locate("lab/model")
        return str(refused.value)

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        assert "check its spelling" in refusal(server.server_port)
        server.shutdown()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "check the network" in refusal(deaf.getsockname()[1])


@pytest.mark.slow
@pytest.mark.usefixtures("sealed")
def test_a_downloaded_model_is_loaded_and_saved_without_the_hub(folder, tmp_path, monkeypatch):
    repository, revision = tmp_path / "hub" / "models--lab--tiny", "0" * 40
    shutil.copytree(folder, repository / "snapshots" / revision)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(revision)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    code = "from privlab import lm; m = lm.load('lab/tiny'); m.add_lora(2); m.save('adapter')"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    saved = json.loads((tmp_path / "adapter" / "adapter_config.json").read_text())
    assert saved["base_model_name_or_path"] == "lab/tiny"


@pytest.mark.parametrize(
    "deed",
    [
        "import sys; sys.audit('socket.getaddrinfo', 'example.invalid', 80, 0, 0, 0)",
        "import sys; sys.audit('socket.connect', None, ('192.0.2.1', 80))",
        "import pickle; pickle.loads(pickle.dumps(print))",
    ],
)
def test_the_guard_notices(sealed, deed):
    assert subprocess.run([sys.executable, "-c", deed], capture_output=True).returncode
    assert sealed.read_text()
    sealed.write_text("")
