import json
import math

import pytest
from opacus.accountants import PRVAccountant
from scipy.optimize import brentq
from scipy.stats import norm

from privlab import dp
from privlab.dp.accounting import LEDGER_FILE, Ledger, Stage, calibrate
from privlab.errors import InputError

A, B, C = (1, 0.025, 40), (1.5, 0.1, 20), (1, 0.05, 20)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("stages", "delta"),
    [
        ([(1, 0.01, 1000)], 1e-5),
        ([(2, 0.1, 100)], 1e-6),
        ([A, B, C], 1e-5),
        ([(3**-0.5, 0.05, 20)], 1e-5),
        ([(1, 0.05, 60)], 1e-8),
    ],
)
def test_epsilon_lies_within_an_independent_accountants_bounds(stages, delta):
    """Opacus's PRV accountant shares no code with ours, and brackets the truth."""
    (accountant := PRVAccountant()).history = stages
    errors = {"eps_error": 0.005, "delta_error": delta / 1000}
    low, _, high = accountant._get_dprv(**errors).compute_epsilon(delta, **errors)
    assert low <= dp.epsilon(stages, delta) <= high + 0.01


def exact(sigma, q, delta):
    """The ε of one sampled Gaussian step, from its hockey-stick divergence in closed form."""

    def excess(epsilon):
        plain = math.log1p(math.expm1(epsilon) / q)
        first, second = (norm.logcdf(s * 0.5 / sigma - plain * sigma) for s in (1, -1))
        return math.log(q) + first + math.log(-math.expm1(plain + second - first)) - math.log(delta)

    return brentq(excess, 1e-6, 60)


@pytest.mark.parametrize("delta", [1e-5, 1e-10, 1e-12, 1e-16, 1e-40])
def test_epsilon_is_an_upper_bound_at_every_delta(delta):
    whole = exact((3 / 2**2 + 8 / 4**2) ** -0.5, 1, delta)  # full batches compose to one Gaussian
    assert whole <= dp.epsilon([(2, 1, 3), (4, 1, 8)], delta) <= whole + 0.02
    sampled = exact(1, 0.05, delta)
    assert sampled <= dp.epsilon([(1, 0.05, 1)], delta) <= 1.3 * sampled


@pytest.mark.slow
@pytest.mark.parametrize("delta", [1e-5, 1e-11])
def test_epsilon_rises_with_the_steps(delta):
    found = [dp.epsilon([(1.1, 0.004, 10**power)], delta) for power in range(9)]
    assert found == sorted(set(found))


@pytest.mark.slow
def test_a_long_schedule_lies_between_its_quietest_and_its_loudest():
    schedule = [(1 + n / 100, 0.01, 100) for n in range(60)]
    least, most = (dp.epsilon([(noise, 0.01, 6000)], 1e-5) for noise in (1.59, 1))
    assert least < dp.epsilon(schedule, 1e-5) < most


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


@pytest.mark.slow
def test_calibration_spends_the_budget_and_no_more():
    def plan(noise):
        return [Stage(noise, 0.05, 20), Stage(2 * noise, 0.1, 20)]

    assert 1.97 < dp.epsilon(plan(calibrate(plan, 2, 1e-5)), 1e-5) <= 2
    with pytest.raises(InputError, match="no amount of noise"):
        calibrate(lambda noise: [Stage(*C), Stage(noise, 0.1, 1)], 1, 1e-5)


def test_a_ledger_composes_its_stages_and_survives_saving(tmp_path):
    ledger = Ledger(1e-5, unit="one person").after("sft", A).after("reward", B).after("ppo", C)
    assert ledger.epsilon() == pytest.approx(2.571, abs=0.02)
    assert sum(ledger.separately().values()) == pytest.approx(1.319 + 1.693 + 1.985, abs=0.06)
    ledger.save(tmp_path)
    saved = json.loads((tmp_path / LEDGER_FILE).read_text())
    assert (
        dp.epsilon(map(dict.values, saved["stages"].values()), saved["delta"]) == saved["epsilon"]
    )
    assert saved["unit"] == "one person"
    with pytest.raises(InputError, match="already"):
        ledger.after("sft", A)


def test_a_ledger_without_a_guarantee_is_still_json(tmp_path):
    Ledger(1e-5).after("sft", (0, 0.1, 5)).save(tmp_path)
    assert json.loads((tmp_path / LEDGER_FILE).read_text())["epsilon"] is None
