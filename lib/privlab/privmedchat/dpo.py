"""DP-DPO: direct preference optimisation (Rafailov et al., arXiv 2305.18290), by DP-SGD.

It learns from the pairs with no reward model and no rollouts, so it is one stage in place of two.
PrivMedChat's paper does not use it. As in Pang et al. (arXiv 2404.19733), the loss on the chosen
answer may be added, since DPO alone tends to make both answers of a pair less likely.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
import torch
from torch import Tensor

from privlab import lm
from privlab.dp.training import Rows
from privlab.privmedchat import dp_sft, reward
from privlab.privmedchat.dp_sgd import Plan
from privlab.privmedchat.policy import Chatbot
from privlab.privmedchat.records import Record
from privlab.progress import track


@dataclass(frozen=True, kw_only=True)
class DPOConfig:
    beta: float = 0.1
    nll_coef: float = 1.0  # the weight of SFT's loss on the chosen answer


@dataclass
class DPOLoss:
    """The loss of the records at some positions. Each step takes the next of a record's pairs."""

    sft: dp_sft.SFTLoss  # scores answers under the weights that are being trained
    reference: dp_sft.SFTLoss  # and this one under `start`, while the bot is using that
    start: lm.Weights
    pairs: dict[int, list[reward.Pair]]
    config: DPOConfig
    step: int = 0

    @property
    def records_at_once(self) -> int:
        return max(self.sft.records_at_once // 2, 1)

    def __call__(self, batch: list[int]) -> Rows | None:
        rows = [its[self.step % len(its)] for i in batch if (its := self.pairs.get(i))]
        if not rows:
            return None
        bot = self.sft.bot
        owners, patients, chosen, rejected = zip(*rows, strict=True)
        examples = list(map(bot.example, patients * 2, chosen + rejected))
        with torch.no_grad(), bot.using(self.start):
            before = _totals(self.reference.log_probs(examples))
        now = self.sft.log_probs(examples)
        # The implicit reward of an answer is β log(π / π_ref).
        better, worse = (self.config.beta * (_totals(now) - before)).chunk(2)
        nll = -torch.stack([logp.mean() for logp in now[: len(rows)]])
        losses = reward.bradley_terry(better, worse) + self.config.nll_coef * nll
        return Rows(self.sft.scale * losses.sum(), owners * 2)


def _totals(log_probs: list[Tensor]) -> Tensor:
    return torch.stack([logp.sum() for logp in log_probs])


def train(
    bot: Chatbot,
    start: lm.Weights,
    records: Sequence[Record],
    pairs: pd.DataFrame,
    config: DPOConfig,
    plan: Plan,
) -> tuple[lm.Weights, tuple[float, ...]]:
    """The new weights, and the stage that was spent on them."""
    with bot.using(start):
        reference = dp_sft.learner(bot, start, records, plan).loss
        sft, optimiser, weights = dp_sft.learner(bot, start, records, plan)
        by_record = reward.by_record(pairs)
        for step in track(range(plan.stage.steps), "DP-DPO"):
            optimiser.step(DPOLoss(sft, reference, start, by_record, config, step))
        return weights(), tuple(optimiser.spent)
