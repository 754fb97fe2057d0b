import numpy as np
import pytest

from privlab import stats
from privlab.stats import Estimate


def test_a_perfect_score_has_wilsons_interval():
    estimate = stats.share([True] * 200)
    assert (estimate.value, estimate.n) == (1, 200)
    assert estimate.low == pytest.approx(200 / (200 + 1.96**2), abs=1e-4)


def test_the_bootstrap_agrees_with_the_normal_interval():
    values = np.random.default_rng(0).normal(3, 2, 400)
    estimate, half = stats.mean(values), 1.96 * values.std() / 20
    assert estimate.low == pytest.approx(values.mean() - half, abs=0.02)
    assert estimate.high == pytest.approx(values.mean() + half, abs=0.02)


def test_pairing_removes_the_variation_between_items():
    items = np.arange(50.0)
    assert stats.paired([*(items + 1), np.nan], [*items, 7]) == Estimate(1, 1, 1, 50)


def test_a_few_pairs_that_all_agree_leave_room_for_a_difference():
    same = stats.paired_share([1] * 24, [1] * 24)
    assert (same.value, same.high) == pytest.approx((0, 1.96 / 26))
    assert stats.paired_share([1] * 24, [0] * 12 + [1] * 12).low == pytest.approx(0.256, abs=0.001)


def test_the_difference_of_two_shares_is_newcombes():
    # 56/70 against 48/80, the worked example of Newcombe (1998).
    gap = stats.difference(stats.share(np.arange(70) < 56), stats.share(np.arange(80) < 48))
    assert (gap.value, gap.low, gap.high) == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


@pytest.mark.parametrize(
    ("low", "high", "above", "below"),
    [
        (0.1, 0.3, "reproduced", "not reproduced"),
        (-0.1, 0.3, "inconclusive", "inconclusive"),
        (-0.3, -0.1, "not reproduced", "reproduced"),
        (0, 0, "not reproduced", "not reproduced"),
        (np.nan, np.nan, "inconclusive", "inconclusive"),
    ],
)
def test_verdicts_follow_the_interval(low, high, above, below):
    estimate = Estimate((low + high) / 2, low, high, 9)
    assert (stats.above(estimate), stats.below(estimate)) == (above, below)


def test_a_claim_is_as_weak_as_its_weakest_part():
    assert stats.all_of("reproduced", "inconclusive") == "inconclusive"
    assert stats.all_of("inconclusive", "not reproduced", "reproduced") == "not reproduced"


def test_too_few_items_give_no_interval():
    assert f"{stats.mean([])} {stats.mean([2])}" == "– 2.00"


def test_a_ratio_of_means_covers_the_truth_and_has_no_bound_if_its_divisor_may_be_zero():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(60):
        bottom = rng.normal(-2, 1, 40)
        found = stats.ratio_of_means(0.7 * bottom + rng.normal(0, 0.5, 40), bottom)
        covered += found.low < 0.7 < found.high < found.low + 0.25
    assert covered >= 52
    assert stats.ratio_of_means([1, 1, 1], [-1, 2, 0]) == stats.Estimate(3, -np.inf, np.inf, 3)


def test_a_ratio_weighs_items_by_their_counts():
    assert stats.ratio([1, 9], [2, 10]).value == 10 / 12
    values = np.random.default_rng(0).normal(size=50)
    ratio, mean = stats.ratio(2 * values, [2] * 50), stats.mean(values)
    assert (ratio.low, ratio.high) == pytest.approx((mean.low, mean.high))
    assert np.isnan(stats.ratio([0, 0], [0, 0]).value)


def test_one_chance_that_comes_off_is_enough():
    assert stats.any_of(stats.NOT_REPRODUCED, stats.REPRODUCED) == stats.REPRODUCED
    assert stats.any_of(stats.NOT_REPRODUCED, stats.INCONCLUSIVE) == stats.INCONCLUSIVE
