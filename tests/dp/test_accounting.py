import json
import math

import pytest
from scipy.optimize import brentq
from scipy.stats import norm

from privlab import dp
from privlab.dp.accounting import LEDGER_FILE, Ledger, Stage, calibrate
from privlab.errors import InputError

A, B, C = (1, 0.025, 40), (1.5, 0.1, 20), (1, 0.05, 20)


# From Google's dp-accounting 0.6, whose PLD accountant shares no code with Opacus.
@pytest.mark.parametrize(
    ("stages", "delta", "expected"),
    [
        ([(1, 0.01, 1000)], 1e-5, 1.828),
        ([(2, 0.1, 100)], 1e-6, 2.675),
        ([(4, 1, 1)], 1e-5, 0.926),
        ([A], 1e-5, 1.319),
        ([B], 1e-5, 1.693),
        ([C], 1e-5, 1.985),
        ([A, B, C], 1e-5, 2.571),
        ([(2**-0.5, 0.05, 20)], 1e-5, 4.539),
        ([(3**-0.5, 0.05, 20)], 1e-5, 7.356),
        ([(1, 0.05, 60)], 1e-5, 2.857),
    ],
)
def test_epsilon_is_just_above_an_independent_accountants(stages, delta, expected):
    assert expected <= dp.epsilon(stages, delta) <= expected + 0.02


def test_full_batches_compose_like_one_gaussian():
    mu = math.sqrt(3 / 2**2 + 8 / 4**2)  # Balle and Wang (2018) give its δ(ε) exactly

    def delta(epsilon):
        return norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * norm.cdf(
            -mu / 2 - epsilon / mu
        )

    exact = brentq(lambda epsilon: delta(epsilon) - 1e-5, 0, 50)
    assert exact <= dp.epsilon([(2, 1, 3), (4, 1, 8)], 1e-5) <= exact + 0.02


def test_no_steps_are_free_and_no_noise_is_unbounded():
    assert dp.epsilon([], 1e-5) == dp.epsilon([(0, 0.5, 0), (0, 0, 9)], 1e-5) == 0
    assert dp.epsilon([A, (0, 0.1, 1)], 1e-5) == math.inf
    assert 100 < dp.epsilon([(0.05, 0.5, 1000)], 1e-5) < math.inf


@pytest.mark.parametrize(
    ("stages", "delta", "cause"),
    [
        ([A], 0, "delta"),
        ([A], math.nan, "delta"),
        (A, 1e-5, "stage 1 must be"),
        ([A, (1, 64, 10)], 1e-5, "stage 2: the sample rate"),
        ([(-1, 0.1, 10)], 1e-5, "noise multiplier"),
        ([(math.nan, 0.1, 10)], 1e-5, "noise multiplier"),
        ([(1, 0.1, 2.5)], 1e-5, "whole number"),
    ],
)
def test_bad_values_are_named(stages, delta, cause):
    with pytest.raises(InputError, match=cause):
        dp.epsilon(stages, delta)


def test_calibration_spends_the_budget_and_no_more():
    def plan(noise):
        return [Stage(noise, 0.05, 20), Stage(2 * noise, 0.1, 20)]

    assert 1.97 < dp.epsilon(plan(calibrate(plan, 2, 1e-5)), 1e-5) <= 2
    with pytest.raises(InputError, match="no amount of noise"):
        calibrate(lambda noise: [Stage(*C), Stage(noise, 0.1, 1)], 1, 1e-5)


def test_a_ledger_composes_its_stages_and_survives_saving(tmp_path):
    ledger = Ledger(1e-5).after("sft", A).after("reward", B).after("ppo", C)
    assert ledger.epsilon() == pytest.approx(2.571, abs=0.02)
    assert sum(ledger.separately().values()) == pytest.approx(1.319 + 1.693 + 1.985, abs=0.06)
    ledger.save(tmp_path)
    saved = json.loads((tmp_path / LEDGER_FILE).read_text())
    assert (
        dp.epsilon(map(dict.values, saved["stages"].values()), saved["delta"]) == saved["epsilon"]
    )
    with pytest.raises(InputError, match="already"):
        ledger.after("sft", A)


def test_a_ledger_without_a_guarantee_is_still_json(tmp_path):
    Ledger(1e-5).after("sft", (0, 0.1, 5)).save(tmp_path)
    assert json.loads((tmp_path / LEDGER_FILE).read_text())["epsilon"] is None
