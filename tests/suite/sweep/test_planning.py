import socket

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from privlab.errors import InputError
from privlab.suite import results as stored
from privlab.suite import studies
from privlab.suite.sweep import backends, grid, summary, tables

TABULAR, CIPO = studies.find("counterfactuals"), studies.find("cipo")
GB = 2**30


def test_a_grid_is_the_same_however_it_is_typed():
    clean = grid.points(TABULAR, ["k=2,3", "seed=0,1"], {})
    assert [point.name for point in clean] == [f"k={k},seed={s}" for k in (2, 3) for s in (0, 1)]
    assert grid.points(TABULAR, ["seed = 0, 1, 01", "k=2,3"], {}) == clean


def test_any_text_makes_one_short_folder_of_its_own():
    texts = ["../up", "a, b", "a/b", "x" * 300 + "1", "y" + "x" * 299 + "1"]
    points = grid.points(TABULAR, ["frozen=" + ",".join(f'"{text}"' for text in texts)], {})
    assert [point.values["frozen"] for point in points] == texts
    names = {point.name for point in points}
    assert len(names) == len(texts)
    assert not [name for name in names if "/" in name or len(name) > 40]


def test_a_point_is_missing_again_once_its_data_or_parameters_change(tmp_path, results):
    (data := tmp_path / "own.csv").write_text("a")
    point, other = (grid.points(TABULAR, ["seed=0"], {"data": data, "k": k})[0] for k in (2, 3))
    stored.write(folder := tmp_path / TABULAR.name, results)
    assert not point.is_in(tmp_path)
    (folder / grid.STAMP).write_text(point.stamp())
    assert point.is_in(tmp_path)
    assert not other.is_in(tmp_path)
    data.write_text("b")
    assert not point.is_in(tmp_path)


@pytest.mark.parametrize(
    ("seeds", "jobs", "free_gb", "shape"),
    [("0,1", None, 99, (2, 4)), ("0,1,2,3", None, 13, (2, 4)), ("0,1,2,3", 3, 1, (3, 2))],
)
def test_cores_are_divided_between_as_many_jobs_as_fit(monkeypatch, seeds, jobs, free_gb, shape):
    memory = backends.psutil.virtual_memory()._replace(available=free_gb * GB)
    monkeypatch.setattr(backends.joblib, "cpu_count", lambda **_: 8)
    monkeypatch.setattr(backends.psutil, "virtual_memory", lambda: memory)
    assert backends.Here.sized(
        grid.points(CIPO, [f"seed={seeds}"], {"device": "cpu"}), jobs
    ) == backends.Here(*shape)


def test_the_paper_profile_goes_only_to_nodes_with_a_gpu():
    points = grid.points(CIPO, ["seed=0,1,2"], {"profile": "paper"})
    plain, with_gpus = {"CPU": 2, "memory": 99 * GB}, {"CPU": 16, "GPU": 2, "memory": 99 * GB}
    assert backends.Cluster.sized(points, None, [plain, with_gpus]) == backends.Cluster(2, 8)
    with pytest.raises(InputError, match="has a GPU"):
        backends.Cluster.sized(points, None, [plain])


def test_a_cluster_that_does_not_answer_is_refused():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cluster = backends.opened(f"127.0.0.1:{closed.getsockname()[1]}", [], None)
        with pytest.raises(InputError, match="cannot join"), cluster:
            pass


def test_a_node_with_other_code_refuses_a_point():
    (point,) = grid.points(CIPO, ["seed=0"], {})
    failure, packed = backends._on_a_node(point, {}, "another checksum", 1, False)
    assert ("another version" in failure, packed) == (True, None)


def test_the_interval_across_seeds_is_students():
    values = [0.2, 0.5, 0.6]
    metrics = pd.DataFrame(
        {"k": [2, 2, 2, 2, 3], "method": "m", "metric": "x", "value": [*values, np.nan, 0.9]}
    )
    several, one = tables.across_seeds(metrics, ["k"]).to_dict("records")
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (several["low"], several["high"], several["seeds"]) == pytest.approx((*expected, 3))
    assert one["value"] == 0.9
    assert np.isnan(one["low"])


def test_users_text_stays_text_in_the_page_and_the_tables(tmp_path, results):
    points = grid.points(TABULAR, ["target==1+1,<b>$x^$,bad", "seed=0,1"], {})
    for point in points:
        stored.write(tmp_path / point.name / TABULAR.name, results)
    page = summary.write(points, {points[-1].name: "<b>no"}, tmp_path).read_text(encoding="utf-8")
    assert "<b>" not in page
    assert page.count("2 reproduced") == 2
    assert set(pd.read_csv(tmp_path / "means.csv")["target"]) == {"'=1+1", "<b>$x^$", "bad"}
