"""What `check` and the report make of reference runs on several seeds."""

from copy import deepcopy
from pathlib import Path

import pytest

from privlab import folders
from privlab.cli import main
from privlab.suite import publish, seeds, studies
from privlab.suite.results import read, reference_run, write


@pytest.fixture
def run(results, tmp_path, monkeypatch):
    """`results` is seed 0 of three. `cost` is 2, 3 and 4 in them, and the rest never moves."""
    results["metrics"][2]["method"] = "vae"
    results["metrics"].append(results["metrics"][2] | {"method": "search"})
    (tmp_path / "notebooks").symlink_to(studies.start_page().parent)
    monkeypatch.setattr(folders, "project", lambda: tmp_path)
    monkeypatch.setitem(vars(studies.find(results["study"])), "headline", ())  # so all count
    monkeypatch.setitem(vars(studies.find(results["study"])), "is_chaotic", True)
    others = [(0, "laptop", 2, "reproduced"), (5, "laptop", 3, "inconclusive")]
    others += [(6, "laptop", 4, "reproduced"), (0, "smoke", 99, "not tested")]
    for seed, profile, cost, verdict in others:
        each = deepcopy(results)
        each["parameters"] |= {"seed": seed, "profile": profile}
        each["metrics"][2]["value"] = each["metrics"][3]["value"] = cost
        each["claims"][0]["verdict"] = verdict
        write(reference_run(each["parameters"]) / each["study"], each)

    def written():
        write(tmp_path / "run" / results["study"], results)
        return str(tmp_path / "run")

    return written


def test_only_runs_that_differ_in_the_seed_alone_count(run, results):
    spread = seeds.spread(results)
    assert spread.seeds == [0, 5, 6]
    assert list(spread.deviations.values()) == [0, 0, 1, 1]
    assert spread.verdicts == {"counterfactuals-1": {"reproduced": 2, "inconclusive": 1}}
    results["parameters"]["profile"] = "smoke"
    assert seeds.spread(results) is None


@pytest.mark.parametrize(
    ("is_chaotic", "index", "value", "status"),
    [
        (True, 2, 4.9, 0),
        (True, 2, 5.1, 1),
        (False, 2, 2.2, 1),
        (True, 0, 0.92, 0),
        (True, 0, 0.94, 1),
    ],
)
def test_only_a_chaotic_studys_metric_may_move_by_three_deviations(
    run, results, monkeypatch, is_chaotic, index, value, status
):
    monkeypatch.setitem(vars(studies.find(results["study"])), "is_chaotic", is_chaotic)
    results["metrics"][index]["value"] = value
    assert main(["check", run()]) == status


@pytest.mark.parametrize(("verdict", "status"), [("inconclusive", 0), ("not reproduced", 1)])
def test_a_verdict_may_be_any_that_a_seed_gave(run, results, verdict, status):
    results["claims"][0]["verdict"] = verdict
    assert main(["check", run()]) == status


def test_against_a_named_run_the_spread_excuses_nothing(run, results):
    reference = str(reference_run(results["parameters"]))
    results["metrics"][2]["value"] = 3
    assert main(["check", run(), "--against", reference]) == 1


def test_another_seed_is_checked_against_its_own_reference(run, results, capsys):
    results["parameters"]["seed"], results["metrics"][3]["value"] = 6, 4
    assert main(["check", run()]) == 0
    assert "reference-seed6" in capsys.readouterr().out
    results["parameters"]["seed"] = 7
    assert main(["check", run()]) == 2


@pytest.mark.parametrize(("cost", "left"), [(4.5, [0, 5, 6]), (9, [0, 6])])
def test_publishing_results_that_moved_retires_older_seeds(run, results, tmp_path, cost, left):
    results["parameters"]["seed"], results["environment"]["commit"] = 6, "newer"
    results["metrics"][2]["value"], results["metrics"][3]["value"] = cost, 4
    results["series"] = {"large": [1]}
    published = publish.publish(Path(run()) / results["study"])
    assert seeds.spread(results).seeds == left
    assert read(published)["series"] == {}


def test_the_report_says_how_often_each_verdict_held(run, tmp_path):
    assert main(["report", run()]) == 0
    page = (tmp_path / "run" / "index.html").read_text(encoding="utf-8")
    assert "seeds 0, 5, 6:</i> <strong>reproduced</strong> on 2, <strong>inconclusive" in page


@pytest.mark.parametrize(("benchmark", "said"), [("builtin", False), ("real", True)])
def test_the_report_marks_a_demonstration(run, results, tmp_path, monkeypatch, benchmark, said):
    monkeypatch.setitem(vars(studies.find(results["study"])), "verdict_data", benchmark)
    assert main(["report", run()]) == 0
    page = (tmp_path / "run" / "index.html").read_text(encoding="utf-8")
    assert ("(a demonstration, on invented data)" in page) == said
