"""The rules, on controls whose verdicts are known."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from privlab import stats
from privlab.grasp.comments import Comment
from privlab.studies.grasp import claims, evaluation

AUTHORS = 60


def measured(**methods):
    """Each method is the share of authors that it exposes, and its utility."""
    comments = [Comment("a", f"{n:02}", {"job": "x"}) for n in range(AUTHORS)]
    eval_set, outcomes = evaluation.EvalSet(comments, [], None, None, None), {}
    for name, (leak, utility) in methods.items():
        right = pd.DataFrame({"attacker_accuracy": 1.0 * (np.arange(AUTHORS) < leak * AUTHORS)})
        rows = {"author": [it.author for it in comments], "utility": utility, "texts": 1}
        outcomes[name] = evaluation.Outcome([], right, pd.DataFrame(rows))
    results = {
        name: {"utility": stats.exact(np.mean(its[1]), AUTHORS)} for name, its in methods.items()
    }
    return SimpleNamespace(
        eval_set=eval_set,
        outcomes=outcomes,
        results=results,
        gap=lambda first, second: eval_set.gap(outcomes[first], outcomes[second]),
    )


@pytest.mark.parametrize(
    ("grasp", "wins"), [((0.3, 0.9), True), ((0.7, 1.0), False), ((0.1, 0.5), False)]
)
def test_neither_doing_nothing_nor_ruining_the_text_beats_the_masks(grasp, wins):
    seen = measured(grasp=grasp, azure=(0.55, 0.66))
    assert (claims.dominates(seen, "masking")[1] == stats.REPRODUCED) == wins


@pytest.mark.parametrize(
    ("utility", "verdict"), [(0.6, stats.REPRODUCED), (0.9, stats.INCONCLUSIVE)]
)
def test_a_short_run_can_show_a_hack_and_cannot_rule_one_out(utility, verdict):
    seen = measured(**{"grasp@short": (0.4, 0.9), "ablated": (0.3, utility)})
    assert claims.is_hacked(seen, "ablated")[1] == verdict


@pytest.mark.parametrize(
    ("utility", "expected"),
    [(0.9, 0.5 - 0.3), (0.8, 0.3 - 0.3), (0.5, 0.3 - 0.3), (1.0, 0.7 - 0.3)],
)
def test_a_rivals_curve_is_read_at_our_utility(utility, expected):
    accuracy, utilities = np.array([0.3, 0.7, 0.3]), np.array([utility, 1.0, 0.8])
    assert evaluation.lead_over_curve(accuracy, utilities) == pytest.approx(expected)


def test_doubt_about_the_utility_widens_the_lead():
    noise = np.tile([0.1, -0.1], AUTHORS // 2)
    widths = []
    for utility in (0.9, 0.9 + noise):
        seen = measured(ours=(0, utility), original=(1, 1.0), rival=(0, 0.8))
        ours, *curve = seen.outcomes.values()
        lead = seen.eval_set.lead_at_equal_utility(ours, curve)
        widths.append(lead.high - lead.low)
    assert widths[0] < 1e-6 < 0.1 < widths[1]


@pytest.mark.parametrize(("utility", "wins"), [(0.85, True), (0.95, False)])
def test_a_rival_that_stops_at_a_higher_utility_has_not_lost(utility, wins):
    seen = measured(grasp=(0.1, 0.9), **{"dpo@guesses_only": (0.6, utility)})
    ours, theirs = seen.outcomes.values()
    seen.curves = {"dpo": []}
    seen.lead = lambda *_: seen.eval_set.lead_at_equal_utility(ours, [theirs])
    assert (claims.below_curve(seen, "grasp", "dpo")[1] == stats.REPRODUCED) == wins
