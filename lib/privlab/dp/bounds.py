"""Upper bounds on the ε of Poisson-sampled Gaussian steps, by Google's dp-accounting.

Three bounds are taken, and the least stands. Each rises with the steps, and one that is given up
for its cost or its rounding is not taken up again at more steps. So their minimum rises too.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, reduce

import dp_accounting
import numpy as np
from dp_accounting.pld import privacy_loss_distribution

Stages = Sequence[tuple[float, float, int]]  # each is (σ, q, steps), and none of the three is 0

# Whole orders have a finite formula. The series for the others may fail to converge.
ORDERS = [*range(2, 64), *(round(64 * 2 ** (step / 2)) for step in range(11))]
# What rounding may hide, in each step: of a Rényi divergence, and of δ after a Fourier transform.
# A double's own error is about 1e-16, so both leave a wide margin.
RDP_ROUNDING, PLD_ROUNDING = 1e-13, 1e-14
MAX_KINDS = 32  # of (σ, q), since each takes its own time
# A composed loss distribution grows with both. Past them, a loose bound will do.
LARGEST_TIGHT_EPSILON, MAX_TIGHT_STEPS = 100, 10**6
MAX_POINTS = 300_000  # in the grids of all the kinds' single steps
# Beyond these a float overflows, or loses all its digits.
MIN_NOISE, MAX_NOISE = 1e-4, 1e6


@lru_cache(maxsize=1024)
def least(stages: Stages, delta: float) -> float:
    if min(noise for noise, _, _ in stages) < MIN_NOISE:
        return math.inf
    stages = _merged([(min(noise, MAX_NOISE), rate, steps) for noise, rate, steps in stages])
    loose = min(_without_sampling(stages, delta), _by_rdp(stages, delta))
    return min(loose, _by_pld(stages, delta)) if loose < LARGEST_TIGHT_EPSILON else loose


def _merged(stages: Stages) -> Stages:
    """Like stages as one. Too many kinds are rounded to a grid: less noise, and a higher rate."""
    kinds: Counter[tuple[float, float]] = Counter()
    for noise, rate, steps in stages:
        kinds[noise, rate] += steps
    per_doubling = 256  # each grid is part of the one before, so a coarser one never flatters
    while len(kinds) > MAX_KINDS and per_doubling >= 1:
        finer, kinds = kinds, Counter()
        for (noise, rate), steps in finer.items():
            less = 2 ** (math.floor(math.log2(noise) * per_doubling + 1e-9) / per_doubling)
            higher = 2 ** (math.ceil(math.log2(rate) * per_doubling - 1e-9) / per_doubling)
            kinds[less, higher] += steps
        per_doubling //= 2
    return [(noise, rate, steps) for (noise, rate), steps in sorted(kinds.items())]


def _without_sampling(stages: Stages, delta: float) -> float:
    """Full batches compose to one Gaussian, whose ε is exact (Balle and Wang, 2018)."""
    sigma = sum(steps / noise**2 for noise, _, steps in stages) ** -0.5
    with np.errstate(divide="ignore"):
        return float(dp_accounting.get_epsilon_gaussian(sigma, delta)) + 1e-3  # a root is inexact


def _by_rdp(stages: Stages, delta: float) -> float:
    """Rényi DP (Mironov, Talwar and Zhang, 2019): quick and sound at any δ, but loose."""
    accountant = dp_accounting.rdp.RdpAccountant(ORDERS)
    for noise, rate, steps in stages:
        step = dp_accounting.PoissonSampledDpEvent(rate, dp_accounting.GaussianDpEvent(noise))
        accountant.compose(step, steps)
    divergences = accountant.rdp.clip(min=0) + RDP_ROUNDING * sum(steps for *_, steps in stages)
    return float(dp_accounting.rdp.compute_epsilon(ORDERS, divergences, delta)[0])


def _by_pld(stages: Stages, delta: float) -> float:
    """Privacy loss distributions, rounded pessimistically (Doroshenko et al., 2022): tight."""
    total = sum(steps for *_, steps in stages)
    left = delta - PLD_ROUNDING * (total + 100)
    if left <= 0 or total > MAX_TIGHT_STEPS:
        return math.inf
    # One step's loss spreads by about q / σ, and the grid should be fine beside that.
    interval = 8e-4 if max(rate / noise for noise, rate, _ in stages) >= 0.01 else 1e-4
    while sum(20 / noise + 1 / noise**2 for noise, _, _ in stages) > MAX_POINTS * interval:
        interval *= 2
    each = (
        privacy_loss_distribution.from_gaussian_mechanism(
            noise, sampling_prob=rate, value_discretization_interval=interval
        ).self_compose(steps)
        for noise, rate, steps in stages
    )
    return float(reduce(lambda a, b: a.compose(b), each).get_epsilon_for_delta(left))
