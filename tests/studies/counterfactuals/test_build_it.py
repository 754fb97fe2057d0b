"""What the reader builds is what the library does."""

import numpy as np
import pytest
import torch
from scipy.special import expit

from privlab.counterfactuals import dice, wachter
from privlab.studies.counterfactuals import exercises
from privlab.studies.counterfactuals.spec import STUDY
from privlab.suite import attempts, notebooks


@pytest.mark.parametrize("library", [wachter.wachter_descent, dice.dpp_diversity, dice.dice_loss])
def test_the_notebooks_function_equals_the_librarys(library):
    written = attempts.defined(library.__name__, notebooks.code(STUDY.notebook))
    rng = np.random.default_rng(0)
    for given in (exercises.UNSEEN[library.__name__](rng) for _ in range(10)):
        torch.testing.assert_close(written(*given), library(*given))


def test_the_descents_worked_cases_follow_from_gradients_by_hand():
    enough = np.array([80, 40])
    for (problem, start, steps), expected in exercises.DESCENT:
        x, mad, c = np.array(problem.applicant), np.array(problem.mad), start.numpy()
        weight, first, second = 1, 0, 0
        for step in range(1, steps + 1):
            row = x + c * mad
            f = expit(4 * (((row / enough) ** 2).sum(axis=-1, keepdims=True) - 1))
            weight = weight * np.where(f > 0.5, 0.98, 1.05)
            slope = weight * 2 * (f - 1) * f * (1 - f) * 8 * row * mad / enough**2 + np.sign(c)
            first, second = 0.9 * first + 0.1 * slope, 0.999 * second + 0.001 * slope**2
            c = c - 0.05 * first / (1 - 0.9**step) / np.sqrt(second / (1 - 0.999**step))
            c = c.clip(-x / mad, ([120, 60] - x) / mad)
        np.testing.assert_allclose(c, expected, rtol=1e-3)
