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
    seen.found, seen.results, seen.curves = {}, {}, {name: [name] for name in RIVALS}
    for name, (leaks, ratio) in ({"undefended": (60, 1)} | RIVALS | models).items():
        seen.found[name] = found = pd.Series(np.arange(VALUES) < leaks)
        seen.results[name] = evaluation.recalls(seen.secrets, found) | {
            "recall_fall": evaluation.fall(seen.secrets, seen.found["undefended"], found),
            "perplexity_ratio": stats.Estimate(ratio, ratio - 0.02, ratio + 0.02, 99),
            "non_pii_ratio": stats.Estimate(1, 1, 1, 99),
        }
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


def test_a_patch_meets_the_best_rival_that_costs_no_more():
    seen = measured(mild=(30, 1.01), fair=(30, 1.2), dear=(30, 1.5))
    rivals = [seen.best_as_cheap(name, claims.RIVALS) for name in ("mild", "fair", "dear")]
    assert rivals == ["undefended", "apneap", "scrubbing"]
