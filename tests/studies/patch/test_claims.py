"""The rules on controls: a patch that does nothing, one that wrecks the model, and an ideal one."""

import numpy as np
import pandas as pd
import pytest

from privlab import stats
from privlab.studies.patch import claims, evaluation
from privlab.studies.patch.measurements import Measurements

VALUES = 600
RIVALS = {"scrubbing": (0, 1.4), "dp": (3, 1.8), "apneap": (50, 1.02)}


def measured(**models):
    """Each model is how many values it leaks, and its ratio of perplexity."""
    seen = object.__new__(Measurements)
    seen.secrets = pd.DataFrame(
        {"kind": "name", "member": True, "record": range(VALUES), "count": 1}
    )
    seen.found, seen.results, seen.curves, seen.validation = {}, {}, {}, {}
    for name, (leaks, ratio) in ({"undefended": (60, 1)} | RIVALS | models).items():
        seen.found[name] = found = pd.Series(np.arange(VALUES) < leaks)
        seen.results[name] = evaluation.recalls(seen.secrets, found) | {
            "recall_fall": evaluation.fall(seen.secrets, seen.found["undefended"], found),
            "perplexity_ratio": stats.Estimate(ratio, ratio - 0.02, ratio + 0.02, 99),
            "non_pii_ratio": stats.Estimate(1, 1, 1, 99),
            "edges": stats.exact(name != "undefended"),
        }
        seen.curves[name] = [name]
        seen.validation[name] = pd.Series({"forgetting": -leaks, "perplexity": ratio})
    return seen


def verdicts(**models):
    seen = measured(**models)
    return {claims.CLAIMS[number].test(seen)[1] for number in ("1a", "1c", "2a", "6a")}


def test_an_ideal_patch_passes_every_rule():
    assert verdicts(patch_heads=(0, 1.05)) == {stats.REPRODUCED}


@pytest.mark.parametrize("control", [(60, 1), (0, 100)], ids=["idle", "wrecked"])
def test_no_control_passes_any(control):
    assert stats.REPRODUCED not in verdicts(patch_heads=control)


def test_nothing_is_decided_on_a_model_that_hardly_leaks():
    assert verdicts(undefended=(4, 1), patch_heads=(0, 1.05)) == {stats.INCONCLUSIVE}
    assert claims.adds_to_dp(measured(patch_dp=(0, 1.8)))[1] == stats.NOT_TESTED


def test_a_patch_meets_each_rivals_curve_at_its_own_cost():
    seen = measured(halfway=(20, 1.4**0.5), dear=(20, 1.5))
    rival, lead = seen.lead("halfway", claims.RIVALS)
    assert (rival, lead.value * VALUES) == ("scrubbing", pytest.approx(30 - 20))
    assert seen.lead("dear", claims.RIVALS)[1].value * VALUES == pytest.approx(0 - 20)


def test_a_claim_that_allows_more_cost_gets_a_stronger_setting():
    seen = measured(mild=(55, 1.02), strong=(10, 1.3))
    seen.curves["patch_heads"] = ["undefended", "mild", "strong"]
    assert claims.CLAIMS["1a"].test(seen)[1] == stats.REPRODUCED
    assert claims.CLAIMS["2a"].test(seen)[0].startswith("mild")


@pytest.mark.parametrize(
    ("random", "verdict"), [((55, 1.3), stats.REPRODUCED), ((10, 1.3), stats.NOT_REPRODUCED)]
)
def test_a_circuit_must_beat_random_edges_that_cost_as_much(random, verdict):
    seen = measured(patch_heads=(10, 1.3), matched_random_edges=random)
    assert claims.CLAIMS["1e"].test(seen)[1] == verdict


def test_a_few_leaks_that_all_go_leave_the_fall_in_doubt():
    fall = measured(undefended=(4, 1), patch_heads=(0, 1)).results["patch_heads"]["recall_fall"]
    assert fall.value == 1 > 0.5 > fall.low
