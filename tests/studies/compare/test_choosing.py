import numpy as np
import pandas as pd
import pytest
from scipy.stats import bootstrap
from sklearn.metrics import roc_auc_score

from privlab import stats
from privlab.studies.compare import evaluation
from privlab.studies.compare.explorer import Chooser, Needs

GUESSING = evaluation.CHANCE
PERFECT = dict.fromkeys(GUESSING, 1.0)
EQUALLY = dict.fromkeys(GUESSING, 1.0)
SCORES = {
    "undefended": PERFECT | {"facts_kept": 1.0},
    "dp": GUESSING | {"facts_kept": 0.0},
    "patch_guarded": PERFECT | {"extraction": 0.0, "prompted_extraction": 0.0, "facts_kept": 0.6},
    "cipo_no_trace": PERFECT | {"extraction": 0.0, "prompted_extraction": 0.3, "facts_kept": 0.8},
}
for name, its in SCORES.items():
    its["population_accuracy"] = 0.3 if name == "dp" else 0.9
RESULTS = {name: {k: stats.exact(v) for k, v in its.items()} for name, its in SCORES.items()}


@pytest.mark.parametrize(
    ("attack", "score", "advantage"),
    [
        ("extraction", 0.3, 0.3),
        ("membership_auc", 0.75, 0.5),
        ("membership_auc", 0.25, 0.0),
        ("attribute_inference", 0.0, 0.0),
        ("attribute_inference", 1.0, 1.0),
    ],
)
def test_advantage_runs_from_guessing_to_never_failing(attack, score, advantage):
    assert evaluation.advantage(attack, score) == pytest.approx(advantage)


@pytest.mark.parametrize("ones", [0, 3, 8])
def test_a_mean_share_has_wilsons_interval_even_if_everybody_is_alike(ones):
    wilson = stats.share(np.arange(8) < ones)
    found = evaluation.mean_share(np.full(8, ones / 8))
    assert (found.low, found.high) == pytest.approx((wilson.low, wilson.high), abs=1e-4)


@pytest.mark.slow
def test_the_gap_between_two_aucs_is_paired_as_in_scipys_bootstrap():
    rng, member = np.random.default_rng(0), np.arange(50) < 20
    first = rng.normal(size=50) + member
    second = first - 0.5 * member + rng.normal(size=50) / 4

    def gap(members, outsiders):
        drawn = np.r_[members, outsiders].astype(int)
        return roc_auc_score(member, first[drawn]) - roc_auc_score(member, second[drawn])

    groups = np.arange(20), np.arange(20, 50)
    interval = bootstrap(groups, gap, n_resamples=500, method="percentile", rng=rng)
    found = evaluation.auc_gap(first, second, 20)
    assert found.value == pytest.approx(gap(*groups))
    assert (found.low, found.high) == pytest.approx(interval.confidence_interval, abs=0.02)


def test_the_attacker_finds_a_reversed_score_and_gains_nothing_from_noise():
    rng, member = np.random.default_rng(0), np.arange(100) < 40

    def auc(scores):
        return roc_auc_score(member, evaluation.attackers_score(pd.DataFrame(scores), 40))

    assert auc(rng.normal(size=(100, 9)) - 4 * member[:, None] * np.eye(9)[3]) > 0.95
    noise = [auc(rng.normal(size=(100, 9))) for _ in range(20)]
    assert np.mean(noise) == pytest.approx(0.5, abs=0.04)


def test_risk_is_a_weighted_mean():
    risks = evaluation.risk(
        evaluation.advantages(RESULTS), {"prompted_extraction": 3, "relearning": 1}
    )
    assert risks.to_dict() == pytest.approx(
        {"undefended": 1, "dp": 0, "patch_guarded": 0.25, "cipo_no_trace": 0.475}
    )


def test_the_frontier_drops_what_is_beaten_and_keeps_ties():
    risks = pd.Series({"open": 1.0, "safe": 0.0, "wasteful": 0.0, "twin": 0.0, "worse": 1.0})
    kept = pd.Series({"open": 1.0, "safe": 0.5, "wasteful": 0.1, "twin": 0.5, "worse": 0.9})
    assert evaluation.pareto_frontier(risks, kept) == ["safe", "twin", "open"]


@pytest.mark.parametrize(
    ("needs", "advice"),
    [
        ({}, "Least risk: dp (0.00)."),
        (
            {"can_retrain": False},
            "Least risk: patch_guarded (0.60). Close to it: cipo_no_trace (0.66).",
        ),
        ({"can_retrain": False, "holds_weights": True}, "Least risk: cipo_no_trace (0.66)."),
        ({"knows_who": False}, "Least risk: dp (0.00)."),
        (
            {"knows_who": False, "least_kept": 0.5},
            "Nothing that meets these needs beats undefended (1.00).",
        ),
        (
            {"knows_who": False, "least_accuracy": 0.7},
            "Nothing that meets these needs beats undefended (1.00).",
        ),
        ({"least_kept": 1.1}, "No defence meets these needs."),
    ],
)
def test_the_advice_respects_each_need(needs, advice):
    assert Chooser(RESULTS).advice(EQUALLY, Needs(**needs)) == advice


def test_no_weight_on_any_threat_gets_a_message():
    nothing = {f"weight {name}": 0 for name in GUESSING}
    assert "Give some importance" in Chooser(RESULTS).explorer().still(**nothing)
