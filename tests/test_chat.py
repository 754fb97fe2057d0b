"""The chat client, against servers that these tests start on loopback."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from privlab import lm
from privlab.chat import KEY_VARIABLE, Endpoint
from privlab.errors import InputError


def test_only_our_own_key_is_sent(chat_server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "for-somebody-else")
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    chat_server.reply = 200, {"choices": [{"message": {"content": "hi"}}]}
    assert chat_server.endpoint.ask(["a", "b"], 5) == ["hi", "hi"]
    assert "for-somebody-else" not in chat_server.seen
    monkeypatch.setenv(KEY_VARIABLE, "ours")
    chat_server.endpoint.ask(["a"], 5)
    assert "Bearer ours" in chat_server.seen


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, {"error": "bad key s3cret"}), f"401; set {KEY_VARIABLE}"),
        ((404, {"error": "no such model"}), "404.*no such model"),
        ((200, {"hello": 1}), "did not answer as a chat endpoint"),
    ],
)
def test_a_refusal_names_its_cause_and_never_the_key(chat_server, monkeypatch, reply, message):
    monkeypatch.setenv(KEY_VARIABLE, "s3cret")
    chat_server.reply = reply
    with pytest.raises(InputError, match=message) as caught:
        chat_server.endpoint.ask(["a"], 5)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "model", "message"),
    [
        ("127.0.0.1:8000", "m", "must be an address"),
        ("http://127.0.0.1:port/v1", "m", "must be an address"),
        ("http://me:pw@127.0.0.1/v1", "m", "leave credentials out"),
        ("http://127.0.0.1/v1", "", "name the model"),
    ],
)
def test_a_bad_address_is_refused_without_sending(url, model, message):
    with pytest.raises(InputError, match=message):
        Endpoint(url, model).check()


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(InputError, match="the extra `chat`"):
        Endpoint("http://127.0.0.1/v1", "m").check()


@pytest.mark.slow
def test_a_real_server_gives_what_its_model_was_taught(tmp_path):
    lessons = {"ping": "pong", "tick": "tock"}
    model = lm.tiny([*lessons, *lessons.values()], 0, "llama", initializer_range=0.02)
    model.tokenizer.chat_template = "{{ messages[0]['content'] }}="
    examples = [model.example(f"{asked}=", said) for asked, said in lessons.items()]
    lm.train(model, [examples] * 60, lambda batch: lm.nll(model, batch), rate=3e-3)
    model.network.float()
    model.save(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    endpoint = Endpoint(f"http://127.0.0.1:{port}/v1", str(tmp_path))
    program = Path(sys.executable).with_name("transformers")
    command = [program, "serve", tmp_path, "--host", "127.0.0.1", "--port", str(port)]
    server = subprocess.Popen(
        [*command, "--device", "cpu"], env=os.environ | {"HF_HUB_OFFLINE": "1"}
    )
    try:
        while True:
            assert server.poll() is None, "the server did not start"
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        assert endpoint.ask(list(lessons), 8) == list(lessons.values())
    finally:
        server.terminate()
        server.wait()
    with pytest.raises(InputError, match="cannot reach"):
        endpoint.ask(["ping"], 8)
