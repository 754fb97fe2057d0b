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
from privlab.privmedchat import dp_sft, forms
from privlab.privmedchat.dp_sgd import Plan
from privlab.studies.privmedchat import baselines, settings
from privlab.suite import parameters, studies


def main(rounds: int) -> None:
    values = parameters.resolve(studies.find("privmedchat").notebook, {"device": "cpu"})
    bot, config = settings.load_bot(values), replace(forms.SFT, steps=1)
    batch, plan = config.batch_size, Plan(Stage(config.noise, 1, 1), config.lr, None)
    records = settings.corpus_for(values).train[:batch]
    # After one step, or half the gradient is 0.
    start = baselines.sft(bot, bot.llm.weights(), records, replace(config, batch_size=8), 0)
    # The ordinary step shares the starts of its records, which per-record gradients forbid.
    unshared = replace(bot, llm=bot.llm.copy())
    unshared.llm.network.set_attn_implementation("eager")
    sides: dict[str, Any] = {
        "ordinary step": partial(baselines.sft, bot, start, records, config, 0),
        "with no sharing": partial(baselines.sft, unshared, start, records, config, 0),
        OURS: partial(dp_sft.train, bot, start, records, plan),
    }
    result = timing.race(sides, 2 * rounds, bot.llm.network.dtype)
    timing.report(f"A DP-SGD step on {batch} records", result, batch, "records")
    slowdown = result.seconds.rdiv(result.seconds[OURS], axis=0).median()
    print(f"  it takes {slowdown.iloc[0]:.2f} and {slowdown.iloc[1]:.2f} times as long")

    with bot.using(start) as llm:
        plain, private = (
            dp_sft.SFTLoss(bot, records, partial(lm.log_probs, llm, one_pass=by_row))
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
