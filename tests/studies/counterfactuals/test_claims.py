"""The rules, on made-up measurements for which the right verdict is plain."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from privlab.stats import INCONCLUSIVE, NOT_REPRODUCED, REPRODUCED
from privlab.studies.counterfactuals import claims


def with_f1(ours, rival, always_yes):
    f1 = np.random.default_rng(0).normal([ours, rival, rival, always_yes], 0.02, (50, 4))
    names = ["dice_published", "lime", "best_rows", "always_yes"]
    return SimpleNamespace(scores={"boundary": pd.DataFrame(f1, columns=names)})


@pytest.mark.parametrize(
    ("f1", "verdict"),
    [
        ((0.6, 0.6, 0.2), REPRODUCED),
        ((0.3, 0.65, 0.2), NOT_REPRODUCED),
        ((0.3, 0.02, 0.2), INCONCLUSIVE),
    ],
)
def test_to_beat_a_lime_that_knows_nothing_shows_nothing(f1, verdict):
    assert claims.matches_lime(with_f1(*f1), "lime")[1] == verdict


@pytest.mark.parametrize(
    ("f1", "verdict"),
    [
        ((0.45, 0.45, 0.2), REPRODUCED),
        ((0.25, 0.45, 0.2), NOT_REPRODUCED),
        ((0.2, 0.45, 0.2), NOT_REPRODUCED),
        ((0.1, 0.15, 0.2), INCONCLUSIVE),
    ],
)
def test_the_boundary_is_judged_between_a_blind_guess_and_the_best_rows(f1, verdict):
    assert claims.shows_boundary(with_f1(*f1))[1] == verdict
