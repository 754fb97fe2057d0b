from copy import deepcopy

import pytest

from privlab.cli import main
from privlab.suite import seeds
from privlab.suite.regression import differences
from privlab.suite.results import reference, reference_run, write
from privlab.suite.studies import STUDIES


@pytest.fixture
def check(tmp_path, results, capsys):
    """Checks `results`, as the test has edited it, against how it began."""
    write(tmp_path / "before" / "counterfactuals", deepcopy(results))

    def call():
        write(tmp_path / "after" / "counterfactuals", results)
        status = main(["check", str(tmp_path / "after"), "--against", str(tmp_path / "before")])
        return status, "".join(capsys.readouterr())

    return call


@pytest.mark.parametrize(
    ("index", "value", "status"),
    [
        (0, 0.92, 0),
        (0, 0.94, 1),
        (0, 0.86, 1),
        (1, 0.001, 1),
        (2, 2.09, 0),
        (2, 2.11, 1),
        (2, None, 1),
    ],
)
def test_each_metric_has_its_own_tolerance(check, results, index, value, status):
    results["metrics"][index]["value"] = value
    got, said = check()
    assert got == status
    assert (f"search / {results['metrics'][index]['metric']}" in said) == bool(status)


@pytest.mark.parametrize(("profile", "status"), [("laptop", 0), ("smoke", 1)])
def test_a_metric_outside_the_headline_is_listed_and_fails_only_at_smoke(
    check, results, tmp_path, profile, status
):
    results["profile"], results["metrics"][0]["method"] = profile, "spheres"
    write(tmp_path / "before" / "counterfactuals", results)
    results["metrics"][0]["value"] = 0.1
    got, said = check()
    assert got == status
    assert "spheres / usable moved from 0.9 to 0.1" in said


@pytest.mark.parametrize("study", STUDIES, ids=lambda study: study.name)
def test_a_method_that_does_nothing_fails_on_the_headline(study):
    stored, run = reference(study.name), reference(study.name)
    assert set(study.headline) <= {f"{m['method']} {m['metric']}" for m in stored["metrics"]}
    method, idle, metric = {
        "cipo": ("cipo", "target", "any_leak"),
        "grasp": ("grasp", "sft", "attacker_accuracy"),
        "patch": ("patch_guarded", "undefended", "recall"),
        "privmedchat": ("privmedchat", None, "entity_f1_gain"),
        "counterfactuals": ("dice_published", "no_diversity", "diversity"),
        "compare": ("dp", "undefended", "membership_auc"),
    }[study.name]
    metrics = {(m["method"], m["metric"]): m for m in run["metrics"]}
    metrics[method, metric]["value"] = metrics[idle, metric]["value"] if idle else 0
    assert len(differences(run, stored, seeds.spread(stored), study.headline)) == 1


def test_a_missing_metric_and_a_changed_verdict_are_both_named(check, results):
    del results["metrics"][0]
    results["claims"][0]["verdict"] = "inconclusive"
    status, said = check()
    assert status == 1
    assert "search / usable is missing" in said
    assert "counterfactuals-1 changed from reproduced to inconclusive" in said


def test_a_checksum_of_another_scheme_says_nothing_of_the_data(check, results):
    results["environment"]["data_checksum"] = "json:def"
    assert check()[0] == 0


@pytest.mark.parametrize(
    ("part", "name"), [("parameters", "seed"), ("environment", "data_checksum")]
)
def test_unlike_runs_are_refused(check, results, part, name):
    results[part][name] = 7
    status, said = check()
    assert status == 2
    assert "not comparable" in said


@pytest.mark.parametrize(("k", "status"), [(4, 0), (5, 2)])
def test_a_run_older_than_a_parameter_had_its_default(check, results, k, status):
    assert "k" not in results["parameters"]
    results["parameters"]["k"] = k
    assert check()[0] == status


@pytest.mark.parametrize(
    ("switches", "folder"),
    [
        ({"extras": False}, "reference"),
        ({"extras": True, "general": True}, "reference-extras"),
        ({"extras": False, "sweep": True}, "reference-sweep"),
    ],
)
def test_a_reference_is_named_after_its_slow_sections(switches, folder):
    assert reference_run({"profile": "laptop", "data": "builtin", **switches}).name == folder


@pytest.mark.parametrize("edit", [{"format": 99}, {"metrics": [{}]}, {"claims": None}])
def test_unreadable_results_are_refused(check, results, edit):
    results |= edit
    assert check()[0] == 2


def test_a_run_is_not_blamed_for_a_stale_reference(check, results, tmp_path):
    (tmp_path / "before" / "counterfactuals" / "stale.txt").write_text("The split changed.\n")
    assert check()[0] == 0
    results["metrics"][0]["value"] = 0.1
    status, said = check()
    assert status == 2, "nothing was compared"
    assert "the reference is stale. The split changed." in said
    assert "moved" not in said

    other = results | {"study": "patch", "metrics": []}
    for run in ("before", "after"):
        write(tmp_path / run / "patch", other)
    assert check()[0] == 0
    write(tmp_path / "after" / "patch", other | {"claims": []})
    assert check()[0] == 1


def test_an_unfinished_run_fails(tmp_path):
    (tmp_path / "counterfactuals").mkdir()
    (tmp_path / "counterfactuals" / "notebook.ipynb").touch()
    assert main(["check", str(tmp_path)]) == 1


def test_copies_under_other_names_are_compared_unless_several_could_be_meant(
    tmp_path, results, capsys
):
    for folder in ("before/mine", "after/changed"):
        write(tmp_path / folder, results)
    command = ["check", str(tmp_path / "after"), "--against", str(tmp_path / "before")]
    assert main(command) == 0
    write(tmp_path / "before" / "another", results)
    assert main(command) == 2
    assert "name one study of a run" in capsys.readouterr().err


def test_a_damaged_run_of_another_study_does_not_stop_a_check(check, tmp_path):
    (other := tmp_path / "before" / "cipo").mkdir()
    (other / "results.json").write_text("{")
    assert check()[0] == 0
