"""A DP-SGD step beside privlab's own ordinary step, as the PrivMedChat study takes them."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch

from benchmarks import timing
from benchmarks.timing import OURS
from privlab import lm
from privlab.dp import training
from privlab.dp.accounting import Stage
from privlab.privmedchat import sft, steps
from privlab.studies.privmedchat import settings
from privlab.suite import parameters, studies


def main(rounds: int) -> None:
    values = parameters.resolve(studies.find("privmedchat").notebook, {"device": "cpu"})
    bot, (batch, _, rate, noise) = settings.load_bot(values), settings.LAPTOP.sft
    records = settings.corpus_for(values).train[:batch]
    start = sft.ordinary(
        bot, bot.llm.weights(), records, 8, 1, rate, 0
    )  # or half the gradient is 0
    # The ordinary step shares the starts of its records, which per-record gradients forbid.
    unshared = replace(bot, llm=bot.llm.copy())
    unshared.llm.network.set_attn_implementation("eager")
    sides: dict[str, Any] = {
        "ordinary step": partial(sft.ordinary, bot, start, records, batch, 1, rate, 0),
        "with no sharing": partial(sft.ordinary, unshared, start, records, batch, 1, rate, 0),
        OURS: partial(sft.private, bot, start, records, steps.Plan(Stage(noise, 1, 1), rate, None)),
    }
    result = timing.race(sides, 2 * rounds, bot.llm.network.dtype)
    timing.report(f"A DP-SGD step on {batch} records", result, batch, "records")
    slowdown = result.seconds.rdiv(result.seconds[OURS], axis=0).median()
    print(f"  it takes {slowdown.iloc[0]:.2f} and {slowdown.iloc[1]:.2f} times as long")

    with bot.using(start) as llm:
        plain, private = (
            sft.Imitation(bot, records, partial(lm.log_probs, llm, one_pass=by_row))
            for by_row in (False, True)
        )
        some = list(range(batch))
        slopes = torch.autograd.grad(plain(some).total, list(llm.trainable().values()))
        expected = torch.cat([slope.flatten() for slope in slopes])
        found = training.clipped_sum(llm.network, private, some, clip=1e6)
    gap = (found - expected).norm() / expected.norm()
    most = 0.05 if llm.network.dtype == torch.bfloat16 else 1e-4
    timing.require(gap < most, f"unclipped and without noise, the gradients differ by {gap:.0e}")
    timing.report_share_of_peak(result, sides[OURS])
