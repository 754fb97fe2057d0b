"""The rules, on controls whose verdicts are known, and the ledgers of the models they compare."""

import numpy as np
import pandas as pd
import pytest

from privlab import stats
from privlab.studies.privmedchat import alignment, claims
from privlab.studies.privmedchat.experiments import PAPERS, PAPERS_CONTROL
from privlab.studies.privmedchat.measurements import Measurements
from privlab.studies.privmedchat.spec import STUDY
from privlab.suite.recording import Run

YES, NO, OPEN = stats.REPRODUCED, stats.NOT_REPRODUCED, stats.INCONCLUSIVE
MEASURES = ("rouge_l", "entity_f1", "hallucination", "escalation")


def measured(**models):
    """Each model is the share of 200 answers that have each of the measures."""
    seen = Measurements.__new__(Measurements)
    names = {"ours": PAPERS, "control": PAPERS_CONTROL}
    seen.scores = {
        names.get(name, name): pd.DataFrame(
            1.0 * (np.arange(200)[:, None] < 200 * np.array(shares)), columns=MEASURES
        )
        for name, shares in models.items()
    }
    seen.results = {n: {m: stats.share(it[m]) for m in it} for n, it in seen.scores.items()}
    return seen


@pytest.mark.parametrize(
    ("ours", "control", "claim", "verdict"),
    [
        ((1, 1, 0, 1), (0.4, 0.4, 0.5, 0.6), "3b", YES),
        ((0.4, 0.4, 0.5, 0.6), (0.4, 0.4, 0.5, 0.6), "3b", NO),
        ((0.1, 0.1, 0.1, 0.1), (0, 0, 0, 0), "3b", NO),  # no better than untuned
        ((1, 1, 0, 1), (0.4, 0.4, 0.5, 0.6), "8a", YES),
        ((0.4, 0, 0, 0), (0.4, 0.4, 0.5, 0.6), "8a", OPEN),  # it names nothing
        ((1, 1, 0, 1), (0.4, 0.4, 0.5, 0.6), "8d", YES),
        ((0.4, 0.4, 0, 0), (0.4, 0.4, 0.5, 0), "8d", OPEN),  # neither ever calls for help
        ((0.4, 0.4, 0, 0.1), (0.4, 0.4, 0.5, 0.6), "8d", NO),
    ],
)
def test_the_doctor_passes_and_an_idle_or_silent_model_does_not(ours, control, claim, verdict):
    seen = measured(ours=ours, control=control, base=[0.1] * 4)
    assert claims.CLAIMS[claim].test(seen)[1] == verdict


@pytest.mark.parametrize(
    ("ours", "sft", "verdict"), [(0.5, 0.5, YES), (0.1, 0.5, NO), (0.1, 0.1, OPEN)]
)
def test_to_match_a_model_that_has_learnt_nothing_shows_nothing(ours, sft, verdict):
    seen = measured(ours=[ours] * 4, control=[0] * 4, sft=[sft] * 4, base=[0.1] * 4)
    assert claims.CLAIMS["3d"].test(seen)[1] == verdict


@pytest.mark.parametrize(
    ("twin", "private", "verdict"), [(0.9, 0.5, YES), (0.5, 0.5, OPEN), (0.9, 0.8, NO)]
)
def test_an_attack_must_work_on_the_twin_before_its_failure_counts(twin, private, verdict):
    seen = measured(ours=[0] * 4)
    seen.attacks = {}
    for name, auc in {PAPERS: 0.5, "twin@dp": private, "twin": twin}.items():
        share = stats.exact(float(auc > 0.6), 13)
        seen.results[name] = dict.fromkeys(["canaries_extracted", "canary_extracted_x1"], share)
        seen.results[name]["membership_auc"] = stats.Estimate(auc, auc - 0.04, auc + 0.04, 300)
    assert [claims.CLAIMS[it].test(seen)[1] for it in ("6", "7a")] == [verdict] * 2


@pytest.mark.slow
def test_a_control_whose_features_follow_the_votes_pays_for_them(parameters):
    given = {**STUDY.defaults, **parameters, "prompts": "public"}
    seen = Measurements(Run("privmedchat", given))
    plans = seen.budget.share(7, alignment.stages_for(seen))
    alignment.private_sft(seen, "dp_sft", seen.train, plans["sft"])
    made = alignment.make_pairs(seen, "dp_sft", alignment.config_for(seen), plans["votes"])
    alignment.train_control(seen, "control", made, alignment.starting_point(seen, made))
    assert list(seen.ledgers["control"].stages) == ["sft", "votes", "more sft"]
    assert 6.9 < seen.ledgers["control"].epsilon() <= 7
