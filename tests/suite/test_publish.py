import pytest

from privlab.errors import InputError
from privlab.suite import parameters, studies
from privlab.suite import results as stored
from privlab.suite.publish import publish


@pytest.fixture
def published(tmp_path, monkeypatch, results):
    """Publishes a run with this cost and these parameters, and returns the reference's cost."""
    monkeypatch.setattr(stored, "reference_run", lambda _: tmp_path / "reference")
    notebook = studies.find(results["study"]).notebook

    def call(cost, cached, seconds=1.0, **given):
        results["parameters"] = parameters.resolve(notebook, {"profile": "smoke"} | given)
        results["stages"] = [{"name": "fit", "seconds": seconds, "cached": cached}]
        results["metrics"][2]["value"] = cost
        stored.write(tmp_path / "run", results)
        return stored.read(publish(tmp_path / "run"))["metrics"][2]["value"]

    return call


def test_stages_that_another_run_timed_cannot_replace_a_profiles_reference(published):
    assert published(2.0, cached=False) == 2.0
    assert published(2.0, cached=True, seconds=1.5) == 2.0
    with pytest.raises(InputError, match="moved a little"):
        published(2.01, cached=True, seconds=1.5)
    with pytest.raises(InputError, match=r"cost moved .* --fresh"):
        published(3.0, cached=True, seconds=1.5)
    assert published(3.0, cached=False) == 3.0


def test_an_amended_reference_counts_the_cost_of_the_stages_it_reused(published, results, tmp_path):
    results |= {"seconds": 61.0, "peak_memory_mb": 900}
    published(2.0, cached=False, seconds=60.0)
    results |= {"seconds": 2.0, "peak_memory_mb": 100}
    assert published(2.01, cached=True, seconds=60.0) == 2.01
    amended = stored.read(tmp_path / "reference" / results["study"])
    assert (amended["seconds"], amended["peak_memory_mb"]) == (62.0, 900)


def test_a_renewed_reference_is_no_longer_stale(published, tmp_path):
    published(2.0, cached=False)
    (marker := tmp_path / "reference" / "counterfactuals" / "stale.txt").touch()
    published(2.0, cached=True, seconds=1.5)
    assert marker.exists()
    published(3.0, cached=False)
    assert not marker.exists()


def test_a_benchmarks_second_seed_may_have_some_of_the_methods(published):
    assert published(2.0, cached=False, data="lending_club", seed=21, methods="dice") == 2.0
    with pytest.raises(InputError, match="default parameters"):
        published(2.0, cached=False, data="lending_club", methods="dice")


def test_a_resumed_benchmark_is_published(published):
    assert published(2.0, cached=True, data="lending_club") == 2.0
    assert published(3.0, cached=True, data="lending_club") == 3.0


@pytest.mark.parametrize("given", [{"k": 3}, {"data": "mine.csv"}, {"methods": "dice"}])
def test_another_setting_or_a_users_file_is_no_reference(published, given):
    with pytest.raises(InputError, match="default parameters"):
        published(2.0, cached=False, **given)
