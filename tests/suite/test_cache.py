import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from privlab import folders
from privlab.cli import main
from privlab.studies.privmedchat.profiles import LAPTOP
from privlab.suite import cache
from privlab.suite.fingerprint import fingerprint
from privlab.suite.recording import Run

SOURCE = """
SCALE = 2
def helper(x):
    return x * SCALE
class Model:
    def loss(self, x):
        return helper(x) + 1
def train(x, rate=0.1):
    return [Model().loss(v) * rate for v in x]
def plot():
    return "red"
"""


def key(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return fingerprint(namespace["train"])


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("SCALE = 2", "SCALE = 3", True),
        ("x * SCALE", "x / SCALE", True),
        ("+ 1", "- 1", True),
        ("rate=0.1", "rate=0.2", True),
        ('"red"', '"blue"', False),
        ("def helper(x):", "\n\n# A comment\ndef helper(x):", False),
    ],
)
def test_the_key_follows_the_code_that_a_stage_reaches(old, new, matters):
    assert (key(SOURCE) != key(SOURCE.replace(old, new))) == matters


def test_the_key_follows_the_content_of_data():
    def values(n):
        layer = torch.nn.Linear(1, 1)
        layer.load_state_dict({"weight": torch.ones(1, 1), "bias": torch.full((1,), n)})
        return [np.array([n]), torch.tensor(n), pd.DataFrame({"a": [str(n)]}), {"n": {n}}, layer]

    for one, same, other in zip(values(1.0), values(1.0), values(2.0), strict=True):
        assert fingerprint(one) == fingerprint(same) != fingerprint(other)


def test_values_come_back_as_they_went_in():
    frame = pd.DataFrame({"n": [1, 2], "s": ["a", None]}, index=[5, 3])
    cache.store("k", {1: (frame, np.eye(2)), "t": [torch.ones(2).bfloat16(), None, 0.1]})
    value = cache.load("k")
    pd.testing.assert_frame_equal(value[1][0], frame)
    np.testing.assert_array_equal(value[1][1], np.eye(2))
    assert value["t"][0].dtype == torch.bfloat16
    assert value["t"][1:] == [None, 0.1]


@pytest.mark.slow
def test_a_stage_is_reused_unless_changed_damaged_or_fresh(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVLAB_CACHE", str(tmp_path))

    def reused(value=7):
        run = Run("counterfactuals", {})
        assert run.stage("s", np.full, 1000, value).sum() == 1000 * value
        return run.stages["s"]["cached"]

    assert [reused(), reused()] == [False, True]
    (entry,) = tmp_path.rglob("*.zip")
    whole = entry.read_bytes()
    for damaged in (whole[:100], whole[:4000] + b"\xff" + whole[4001:]):
        entry.write_bytes(damaged)
        assert [reused(), reused()] == [False, True]
    assert not reused(8)
    monkeypatch.setenv("PRIVLAB_FRESH", "1")
    assert not reused()


def test_outside_a_notebook_no_small_step_is_remembered():
    assert cache.remembered(secrets.token_hex, 16) != cache.remembered(secrets.token_hex, 16)


def test_dataclasses_and_named_tuples_count_by_their_values_and_methods():
    source = """
import dataclasses, typing
@dataclasses.dataclass(frozen=True)
class Sizes:
    rank: int = 8
class Reward(typing.NamedTuple):
    weight: float = 0.5
    def of(self, x): return x + 1
def train(): return Reward().of(Sizes().rank)
"""
    edits = [("", ""), ("8", "9"), ("0.5", "0.6"), ("+ 1", "+ 50")]
    assert len({key(source.replace(*edit)) for edit in edits}) == 4
    assert key(source) == key(source)
    assert (
        fingerprint(LAPTOP) == fingerprint(replace(LAPTOP)) != fingerprint(replace(LAPTOP, rank=1))
    )


def test_the_cache_is_for_its_owner_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVLAB_CACHE", str(tmp_path / "new"))
    Run("counterfactuals", {}).stage("s", str.upper, "a secret")
    assert list(tmp_path.rglob("*.zip"))
    assert not [path for path in tmp_path.rglob("*") if path.stat().st_mode & 0o077]


def test_no_changed_byte_gives_another_value(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVLAB_CACHE", str(tmp_path))
    cache.store("k", [np.arange(3), "text"])
    whole, refused = cache.entry_path("k").read_bytes(), 0
    for at, byte in enumerate(whole):
        cache.entry_path("k").write_bytes(whole[:at] + bytes([byte ^ 12]) + whole[at + 1 :])
        try:
            numbers, text = cache.load("k")
        except KeyError:
            refused += 1
        else:
            assert (numbers.tolist(), text) == ([0, 1, 2], "text")
    assert refused > len(whole) / 2


def test_clearing_takes_the_stages_and_leaves_the_users_files(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVLAB_CACHE", str(tmp_path))
    Run("counterfactuals", {}).stage("s", str.upper, "a secret")
    (folder := cache.entry_path("").parent).joinpath(f".{'a' * 64}.zip.1.partial").write_text(
        "A SECRET"
    )
    for own in (tmp_path / "thesis.zip", folder / "mine.zip", tmp_path / "locks" / "door"):
        own.write_text("mine")
    with folders.stage_lock("b" * 64):
        cache.store("b" * 64, "a run is about to read this")
        assert main(["clear-cache"]) == 0
    left = {path.name for path in tmp_path.rglob("*") if path.is_file() and path.read_bytes()}
    assert left == {"thesis.zip", "mine.zip", "door", ".gitignore", "b" * 64 + ".zip"}


def test_a_repeated_call_is_a_stage_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVLAB_CACHE", str(tmp_path))
    run, later = Run("counterfactuals", {}), Run("counterfactuals", {})
    found = [each.stage("s", time.perf_counter_ns) for each in (run, run, later, later)]
    assert found[0] != found[1]
    assert found[2:] == found[:2]


def test_two_runs_at_once_compute_a_stage_once(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVLAB_CACHE", str(tmp_path))
    runs = [Run("counterfactuals", {}), Run("counterfactuals", {})]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda run: run.stage("s", time.sleep, 0.5), runs))
    assert sorted(run.stages["s"]["cached"] for run in runs) == [False, True]


def test_a_failed_write_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVLAB_CACHE", str(tmp_path))
    with pytest.raises(TypeError):
        cache.store("k", [np.ones(3), object()])
    assert not [path for path in tmp_path.rglob("*") if path.suffix in (".zip", ".partial")]
