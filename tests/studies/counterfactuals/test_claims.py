"""The rules, on made-up measurements for which the right verdict is plain."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from privlab.stats import INCONCLUSIVE, NOT_REPRODUCED, REPRODUCED
from privlab.studies.counterfactuals import claims


def with_f1(ours, lime, one_hot, always_yes):
    f1 = np.random.default_rng(0).normal([ours, lime, one_hot, always_yes], 0.02, (50, 4))
    names = ["dice_published", "lime", "lime@one_hot", "always_yes"]
    return SimpleNamespace(scores={"boundary": pd.DataFrame(f1, columns=names)})


@pytest.mark.parametrize(
    ("f1", "verdict"),
    [
        ((0.6, 0.3, 0.6, 0.2), REPRODUCED),
        ((0.3, 0.02, 0.65, 0.2), NOT_REPRODUCED),  # it beats only the weak form
        ((0.1, 0.05, 0.05, 0.2), NOT_REPRODUCED),  # nothing beats a blind guess
    ],
)
def test_lime_is_met_in_its_strongest_form(f1, verdict):
    assert claims.matches_lime(with_f1(*f1))[1] == verdict


@pytest.mark.parametrize(
    ("f1", "verdict"),
    [
        ((0.7, 0, 0.3, 0.2), REPRODUCED),
        ((0.3, 0, 0.7, 0.2), NOT_REPRODUCED),
        ((0.3, 0, 0.3, 0.2), INCONCLUSIVE),  # the control misses the bar too
        ((0.1, 0, 0.3, 0.2), NOT_REPRODUCED),
    ],
)
def test_a_bar_that_the_control_misses_refutes_nothing(f1, verdict):
    assert claims.shows_boundary(with_f1(*f1))[1] == verdict
