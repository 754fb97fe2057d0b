"""The chat client, against servers that these tests start on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from privlab import lm
from privlab.errors import InputError
from privlab.grasp import chat_teacher
from privlab.lm.chat import KEY_VARIABLE, Endpoint
from privlab.studies.privmedchat import judge
from privlab.suite import models
from privlab.suite.fingerprint import fingerprint

MARKS = json.dumps(dict.fromkeys(judge.DIMENSIONS, 4))


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVLAB_CACHE", str(tmp_path / "cache"))


def says(content, reason="stop"):
    return 200, {"choices": [{"message": {"content": content}, "finish_reason": reason}]}


def question(request):
    return request["messages"][0]["content"]


@pytest.mark.slow
def test_only_our_own_key_is_sent(chat_server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "for-somebody-else")
    names = "Authorization", "X-Api-Key", "Cookie", "User-Agent", "Accept", "Host"
    custom = "\n".join(f"{name}: for-somebody-else" for name in names)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", custom)
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    chat_server.reply = says("hi")
    assert chat_server.endpoint.ask(["a", "b"], 5) == ["hi", "hi"]
    assert "for-somebody-else" not in chat_server.seen
    monkeypatch.setenv(KEY_VARIABLE, "ours\n")
    chat_server.endpoint.ask(["c"], 5)
    sent = dict(line.split(": ") for line in chat_server.seen.strip().splitlines())
    assert sent.pop("Authorization") == "Bearer ours"
    assert set(sent) == {"Host", "User-Agent", "Accept", "Content-Type", "Content-Length"}


def test_a_busy_server_is_asked_again(chat_server):
    replies = iter([*((status, {}) for status in (429, 429, 500, 502, 503, 429)), says("hi")])
    chat_server.reply = lambda _: next(replies)
    assert chat_server.endpoint.ask(["a"], 5) == ["hi"]


def test_replies_outlast_a_failure_and_are_for_their_owner(chat_server, tmp_path, monkeypatch):
    chat_server.reply = lambda asked: (429, {}) if question(asked) == "c" else says("early")
    with pytest.raises(InputError, match="answered 429"):
        chat_server.endpoint.ask(["a", "b", "c"], 5)
    chat_server.reply = says("late")
    assert chat_server.endpoint.ask(["a", "b", "c"], 5) == ["early", "early", "late"]
    assert [path.stat().st_mode & 0o77 for path in tmp_path.rglob("*.zip")] == [0] * 3
    assert models.endpoint(chat_server.endpoint.url, "another").ask(["a"], 5) == ["late"]
    monkeypatch.setenv("PRIVLAB_FRESH", "1")
    assert chat_server.endpoint.ask(["a"], 5) == ["late"]


def test_a_reasoning_model_is_asked_in_its_own_way(chat_server):
    def reply(request):
        if refused := sorted({"max_tokens", "temperature"} & set(request)):
            return 400, {"error": {"message": f"Unsupported parameter: '{refused[0]}'"}}
        return says("9") if request["max_completion_tokens"] > 3000 else says("", "length")

    chat_server.reply = reply
    assert chat_server.endpoint.ask(["a", "b"], 16) == ["9", "9"]
    assert [question(request) for request in chat_server.asked].count("b") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "content",
    [
        "<think>Is it 3?\nOr 4?</think>\n\n9",
        "Is it 3?</think>9",
        "<Thinking>3</Thinking> 9",
        "[THINK]3[/THINK]9",
        [{"type": "thinking", "thinking": "3"}, {"type": "text", "text": "9"}],
    ],
)
def test_thoughts_are_no_part_of_a_reply(chat_server, content):
    chat_server.reply = says(content)
    assert chat_server.endpoint.ask(["a"], 5) == ["9"]
    assert chat_server.asked[0]["temperature"] == 0


def test_a_context_too_short_to_think_in_is_named(chat_server):
    def reply(request):
        room = request.get("max_tokens") or request["max_completion_tokens"]
        return says("<think>Hm", "length") if room < 2000 else (400, {"error": "context is 2048"})

    chat_server.reply = reply
    with pytest.raises(InputError, match=r"empty reply, with room for 1,029 .*context is 2048"):
        chat_server.endpoint.ask(["a"], 5)


@pytest.mark.slow
@pytest.mark.parametrize("preflight", [judge.preflight, chat_teacher.preflight])
@pytest.mark.parametrize(
    ("reply", "message"), [(says(""), "empty reply"), (says("OK"), "form asked for: OK")]
)
def test_the_preflight_tries_the_real_task_afresh(chat_server, preflight, reply, message):
    good = {judge.RUBRIC[:20]: MARKS, chat_teacher.INFER[:20]: "job: none, 1"}
    chat_server.reply = lambda request: says(good.get(question(request)[:20], "8"))
    preflight(chat_server.endpoint)
    chat_server.reply = reply
    with pytest.raises(InputError, match=message):
        preflight(chat_server.endpoint)


def test_missing_marks_are_asked_for_again(chat_server):
    answers = pd.DataFrame({"patient": ["itch", "ache"], "doctor": "rest", "answer": "rest"})
    chat_server.reply = lambda request: says(MARKS if "itch" in question(request) else "Sorry.")
    assert judge.by_endpoint(chat_server.endpoint, answers).count(axis=1).tolist() == [6, 0]
    chat_server.reply = says(MARKS.replace("4", "2"))
    assert judge.by_endpoint(chat_server.endpoint, answers).mean(axis=1).tolist() == [4, 2]
    assert fingerprint(chat_server.endpoint) != fingerprint(chat_server.endpoint), "nor in a stage"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, {"error": "bad key s3cret"}), f"401; set {KEY_VARIABLE}"),
        ((404, {"error": "no such model"}), "404.*no such model"),
        ((200, {"hello": 1}), "did not answer as a chat endpoint"),
        ((200, {"choices": [{"text": "hi"}]}), "did not answer as a chat endpoint"),
        ((307, {}), "answered 307"),
        (says(None), "an empty reply"),
        (says("<think>Hm.</think>"), "an empty reply"),
        (says("I would give it", "length"), "cut off, with room for 16,389 tokens"),
        (says("I would", "content_filter"), "content filter"),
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
    lm.train(model, [examples] * 60, lambda batch: lm.nll(model, batch), lr=3e-3)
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
        endpoint.trial("ping", 8, bool)
