"""Whole sweeps of a toy study: on this machine, and on two Ray nodes on loopback."""

import os
import secrets
import select
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import nbformat
import pandas as pd
import psutil
import pytest
from processes import gone, wait_until

from privlab.suite import results, studies

pytestmark = pytest.mark.slow
MANY_MACHINES = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"


def test_a_failed_point_stops_no_other_and_a_rerun_does_only_what_is_missing(
    toy, privlab, tmp_path
):
    out = tmp_path / "sweep"
    first = privlab("sweep", "toy", "--over", "level=-1,10", "--out", out, root=toy)
    assert first.returncode == 1
    assert "level=-1 failed: cell [3]" in first.stderr
    assert "too low" in (out / "index.html").read_text(encoding="utf-8")
    assert pd.read_csv(out / "metrics.csv")[["level", "seed", "value"]].to_dict("records") == [
        {"level": 10, "seed": 0, "value": 10}
    ]

    done = results.read(out / "level=10" / "toy")
    second = privlab("sweep", "toy", "--over", "level=10,20", "--out", out, root=toy)
    assert second.returncode == 0, second.stderr
    assert results.read(out / "level=10" / "toy") == done  # the same process made it
    assert list(pd.read_csv(out / "means.csv")["value"]) == [10, 20]
    assert (out / "figures" / "size.png").exists()
    assert "too low" in next(out.glob("earlier/*/index.html")).read_text(encoding="utf-8")


def test_an_interrupted_sweep_leaves_no_kernel(toy, tmp_path):
    code = "from privlab.cli import main; raise SystemExit(main())"
    handled = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {code}"
    command = [sys.executable, "-c", handled, "sweep", "toy", "--over", "seed=0", "--out", "out"]
    marker = tmp_path / "stalled"
    variables = os.environ | {"PYTHONPATH": str(toy / "lib"), "STALL": str(marker)}
    with subprocess.Popen(command, cwd=tmp_path, env=variables) as sweep:
        wait_until(lambda: marker.exists() and marker.read_text())
        sweep.send_signal(signal.SIGINT)
    assert sweep.returncode == 130
    wait_until(lambda: gone(int(marker.read_text())))


def kill_tree(process):
    if process.poll() is None:
        for each in [*psutil.Process(process.pid).children(recursive=True), process]:
            if not gone(each.pid):
                each.kill()
    process.wait()


@pytest.fixture
def cluster(toy, chat_server, tmp_path, monkeypatch):
    """A head and a worker, with one CPU each. Any point of `toy` that the worker takes stalls."""
    chat_server.reply = 200, {}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # Without this file Ray asks clouds' metadata addresses where it is, statistics or not.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    with ExitStack() as undo:
        trap = undo.enter_context(socket.create_server(("127.0.0.1", 0)))
        proxy = f"http://127.0.0.1:{trap.getsockname()[1]}"
        variables = dict.fromkeys(["http_proxy", "https_proxy"], proxy) | {
            "no_proxy": "127.0.0.1,127.0.0.2,127.0.0.3,localhost",
            "HOME": str(tmp_path),
            "PYTHONPATH": str(toy / "lib"),
            "RAY_TMPDIR": undo.enter_context(tempfile.TemporaryDirectory()),  # short, for sockets
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": chat_server.endpoint.url,  # it reports that they are off
            MANY_MACHINES: "0",  # which keeps the head and the driver to loopback
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

        def start(*options, **more):
            log = tmp_path / f"node{len(options)}.log"
            sizes = ["--num-cpus=1", f"--memory={2**31}", f"--object-store-memory={2**27}"]
            command = ["-u", "-m", "ray.scripts.scripts", "start", "--block", *sizes, *options]
            output = undo.enter_context(log.open("w"))
            node = subprocess.Popen(
                [sys.executable, *command], stdout=output, stderr=output, env=os.environ | more
            )
            undo.callback(kill_tree, node)
            wait_until(lambda: node.poll() is not None or "--block" in log.read_text())
            assert node.poll() is None, log.read_text()
            return node

        # Ray would swap 127.0.0.1 for an address that other machines can reach.
        start("--head", "--node-ip-address=127.0.0.2", f"--port={port}", "--include-dashboard=no")
        address, stalled = f"127.0.0.2:{port}", tmp_path / "stalled"
        joining = "--node-ip-address=127.0.0.3", f"--address={address}"
        worker = start(*joining, STALL=str(stalled), **{MANY_MACHINES: "1"})
        yield SimpleNamespace(address=address, worker=worker, stalled=stalled)
        if select.select([trap], [], [], 0)[0]:
            pytest.fail(f"a request was meant for another host: {trap.accept()[0].recv(200)}")


@pytest.mark.skipif(sys.platform != "linux", reason="it needs several loopback addresses")
def test_ray_brings_every_point_back_though_a_node_is_killed(toy, cluster, privlab, tmp_path):
    (data := tmp_path / "own.txt").write_text("four")
    out = tmp_path / "sweep"
    words = ["sweep", "toy", "--over", "seed=0,2", "-p", "data", data, "--ray", cluster.address]
    with ThreadPoolExecutor() as pool:
        sweep = pool.submit(privlab, *words, "--out", out, root=toy)
        wait_until(lambda: cluster.stalled.exists() or sweep.done())
        kill_tree(cluster.worker)
    assert sweep.result().returncode == 0, sweep.result().stderr
    assert cluster.stalled.exists()
    assert list(pd.read_csv(out / "metrics.csv")["value"]) == [5, 7]
    found = results.read(out / "seed=2" / "toy")
    assert found["parameters"]["data"] == str(data) != found["environment"]["read"]
    assert (out / "seed=2" / "toy" / "notebook.html").exists()
    assert "of which 2 are done" in privlab(*words, "--out", out, root=toy).stdout


@pytest.mark.skipif(sys.platform != "linux", reason="it needs several loopback addresses")
def test_ray_sweeps_a_hyperparameter_of_an_edited_study(toy, cluster, privlab, tmp_path):
    notebook = nbformat.read(studies.find("counterfactuals").notebook, as_version=4)
    notebook.cells[-1].source = "import beside\nbeside.note(run)\n" + notebook.cells[-1].source
    nbformat.write(notebook, mine := tmp_path / "mine.ipynb")
    note = "import os\ndef note(run): run.series['worker'] = 'STALL' in os.environ"
    (tmp_path / "beside.py").write_text(note)
    words = ["sweep", mine, "--profile", "smoke", "-p", "methods", "dice_published"]
    words += ["--over", "dice_published.diversity=0,1", "--ray", cluster.address]
    ran = privlab(*words, "--out", (out := tmp_path / "sweep"), root=toy)
    assert ran.returncode == 0, ran.stderr
    points = map(results.read, out.glob("*/mine"))
    assert {point["series"]["worker"] for point in points} == {True, False}

    def diversity(metrics, method):
        rows = pd.DataFrame(metrics).query("metric == 'diversity' and method == @method")
        return list(rows["value"])

    smoke = results.reference_run({"profile": "smoke", "data": "builtin"})
    whole = results.read(smoke / "counterfactuals")["metrics"]
    expected = diversity(whole, "no_diversity") + diversity(whole, "dice_published")
    assert diversity(pd.read_csv(out / "metrics.csv"), "dice_published") == pytest.approx(expected)
