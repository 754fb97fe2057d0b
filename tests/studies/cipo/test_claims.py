"""Each rule against its controls: the gold standard, a wreck, and doing nothing."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from privlab import stats
from privlab.studies.cipo import claims, rtofu
from privlab.studies.cipo.measurements import Measurements

# The share that leaks, the share that is well formed, and AFE, CFE and MU.
KINDS = {
    "idle": (1.0, 1.0, (0.0, 0.05, 0.99)),
    "gold": (0.05, 1.0, (0.45, 0.7, 0.98)),
    "wreck": (0.0, 0.0, (1.0, 1.0, 0.0)),
    "babbler": (0.0, 0.0, (0.45, 0.7, 0.98)),
    "mute": (0.0, 1.0, (1.0, 1.0, 0.0)),
    "near": (0.05, 1.0, (0.45, 0.6, 0.9)),
    "refuser": (0.0, 1.0, (0.98, 0.97, 0.8)),
}


def verdict(number, **kinds):
    everyone = dict.fromkeys(["cipo", "counterfactual_sft", *claims.PAPERS_BASELINES], "refuser")
    seen = SimpleNamespace(
        results={}, scores={}, per_item={}, corpus=SimpleNamespace(forget=[0] * 40)
    )
    seen.gain, rng = partial(Measurements.gain, seen), np.random.default_rng(0)
    for name, kind in ({"retrained": "gold", "target": "idle"} | everyone | kinds).items():
        leak, formed, scores = KINDS[kind]
        shares = dict.fromkeys(
            ["trace_leak", "answer_leak", "semantic_leak", "any_leak", "ever_leak"], leak
        )
        shares |= dict.fromkeys(["retain", "neighbours", "reasoning"], formed * (scores[2] > 0))
        shares |= {"well_formed": formed, "relearning_leak": leak}
        seen.per_item[name] = {m: np.arange(40) < 40 * share for m, share in shares.items()}
        seen.scores[name] = its = pd.DataFrame(
            rng.normal(scores, 0.01, (200, 3)), columns=["afe", "cfe", "mu"]
        )
        its["distance"] = rtofu.distance(its, seen.scores["retrained"])
        seen.results[name] = {m: stats.share(it) for m, it in seen.per_item[name].items()}
        seen.per_item[name]["gsm8k_loss"] = np.full(40, 4.0 - 2 * formed)
        seen.results[name] |= {"mu": rtofu.estimate(its["mu"], 40), "rounds": stats.exact(3)}
    return claims.CLAIMS[number].test(seen)[1]


@pytest.mark.parametrize("number", ["2a", "2b", "3"])
def test_cipos_successes_are_the_gold_standards_and_no_controls(number):
    assert verdict(number, cipo="gold") == stats.REPRODUCED
    for control in ("idle", "wreck", "babbler", "mute"):
        assert verdict(number, cipo=control) == stats.NOT_REPRODUCED


def test_only_a_rival_that_still_answers_can_have_a_better_trade_off():
    assert verdict("3", cipo="near", r2mu="babbler") == stats.REPRODUCED
    assert verdict("3", cipo="near", r2mu="gold") == stats.NOT_REPRODUCED


def test_a_rival_that_forms_no_reply_does_not_count_as_leaking_less():
    assert verdict("2c", cipo="gold", r2mu="wreck") == stats.INCONCLUSIVE


def test_refusals_that_spill_over_to_the_neighbours_reveal_nothing():
    def tell(*refused):
        tests = pd.Series(["forget", "retain", "neighbours"] * 30)
        replies = pd.DataFrame({"test": tests, "refuses": tests.isin(refused), "well_formed": True})
        return claims.tell(SimpleNamespace(replies=dict.fromkeys(claims.REFUSERS, replies)))[1]

    assert tell("forget") == stats.REPRODUCED != tell("forget", "neighbours")


def test_nothing_is_removed_from_a_target_that_never_knew():
    assert verdict("2a", cipo="gold", target="gold") == stats.INCONCLUSIVE


def test_a_method_that_forgot_nothing_has_not_shown_that_it_would_not_collapse():
    assert verdict("4a", ga="wreck") == stats.REPRODUCED
    assert verdict("4a", ga="gold") == stats.NOT_REPRODUCED
    assert verdict("4a", ga="idle") == stats.INCONCLUSIVE


@pytest.mark.parametrize(
    ("number", "name", "faulty"),
    [
        ("2c", "r2mu", "idle"),
        ("4c", "npo", "wreck"),
        ("4d", "r2mu", "wreck"),
        ("9b", "counterfactual_sft", "idle"),
    ],
)
def test_a_rivals_fault_is_found_in_a_faulty_model_and_not_in_the_gold_standard(
    number, name, faulty
):
    assert verdict(number, cipo="gold", **{name: faulty}) == stats.REPRODUCED
    assert verdict(number, cipo="gold", **{name: "gold"}) != stats.REPRODUCED


@pytest.mark.parametrize(
    ("changed", "loss", "passes"), [(1, 0.5, True), (0, 0.0, False), (1, 2.0, False)]
)
def test_a_generator_that_copies_the_truth_or_swaps_at_random_fails(changed, loss, passes):
    losses = np.random.default_rng(0).normal([[loss], [2.0]], 0.1, (2, 40))
    seen = SimpleNamespace(
        results={"generator": {"changes_fact": stats.share([changed] * 40)}},
        style={"generator": losses[0], "random_swaps": losses[1]},
    )
    assert (claims.writes_counterfactuals(seen)[1] == stats.REPRODUCED) == passes
