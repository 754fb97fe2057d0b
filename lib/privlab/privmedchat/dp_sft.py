"""DP-SFT: supervised fine-tuning on the doctors' answers, by DP-SGD on a LoRA adapter.

The first stage of PrivMedChat (Bhujel, arXiv 2603.03054). Unlike the paper, we clip a whole
conversation as one record, make a fixed number of steps, and use no dropout or weight decay.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import torch

from privlab import lm
from privlab.dp.training import RECORDS_AT_ONCE, Rows
from privlab.privmedchat.dp_sgd import DPSGD, Plan
from privlab.privmedchat.policy import STEERING, Chatbot
from privlab.privmedchat.records import Record, subsample
from privlab.privmedchat.steering import SteeredActor
from privlab.progress import track

TURNS = 3  # of one conversation in one step, at most


@dataclass
class SFTLoss:
    """The loss of the records at some positions. `step` varies which turns a long one gives."""

    bot: Chatbot
    records: Sequence[Record]
    log_probs: Callable[[list[lm.Example]], list[torch.Tensor]]
    step: int = 0
    records_at_once: int = RECORDS_AT_ONCE
    scale: float = 1.0

    def length(self, i: int) -> int:
        turns = subsample(self.records[i], TURNS, self.step)
        return max(sum(map(len, self.bot.example(*turn))) for turn in turns)

    def __call__(self, batch: list[int]) -> Rows:
        turns = [(i, turn) for i in batch for turn in subsample(self.records[i], TURNS, self.step)]
        owners, examples = [i for i, _ in turns], [self.bot.example(*turn) for _, turn in turns]
        scored = self.log_probs(examples)
        # Each answer is divided by its own length. The batch's token count would couple records.
        shares = [-logp.mean() / owners.count(i) for i, logp in zip(owners, scored, strict=True)]
        return Rows(self.scale * torch.stack(shares).sum(), owners)


def adapter_loss(bot: Chatbot, records: Sequence[Record]) -> SFTLoss:
    loss = SFTLoss(bot, records, partial(lm.log_probs, bot.llm, one_pass=True))
    return replace(loss, records_at_once=1) if bot.llm.gradient_checkpointing else loss


class Learner(NamedTuple):
    """What a supervised stage trains: the steering matrix if there is one, or else the adapter."""

    loss: SFTLoss
    optimiser: DPSGD
    weights: Callable[[], lm.Weights]


def learner(bot: Chatbot, start: lm.Weights, records: Sequence[Record], plan: Plan) -> Learner:
    """Use it while `bot` is using `start`."""
    if STEERING in start:
        actor = SteeredActor(bot, start)
        # These gradients are short, and unless they fill the clip they drown in the noise.
        loss = SFTLoss(bot, records, actor.log_probs, records_at_once=32, scale=16)
        sgd = torch.optim.SGD(actor.actor.parameters(), plan.lr)
        return Learner(loss, DPSGD(actor.actor, sgd, len(records), plan), actor.weights)
    adam = torch.optim.Adam(bot.llm.trainable().values(), plan.lr)
    optimiser = DPSGD(bot.llm.network, adam, len(records), plan)
    return Learner(adapter_loss(bot, records), optimiser, bot.llm.weights)


def train(
    bot: Chatbot, start: lm.Weights, records: Sequence[Record], plan: Plan
) -> tuple[lm.Weights, tuple[float, ...]]:
    """The new weights, and the stage that was spent on them."""
    with bot.using(start):
        loss, optimiser, weights = learner(bot, start, records, plan)
        for step in track(range(plan.stage.steps), "DP-SFT"):
            optimiser.step(replace(loss, step=step))
        return weights(), tuple(optimiser.spent)
