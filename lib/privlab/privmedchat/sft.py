"""Supervised fine-tuning on the doctors' answers, with and without privacy."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from privlab import lm
from privlab.dp.accounting import Stage
from privlab.dp.training import RECORDS_AT_ONCE, Rows
from privlab.privmedchat import steps
from privlab.privmedchat.actors import Steered
from privlab.privmedchat.policy import STEERING, Chatbot
from privlab.privmedchat.records import Record, some

TURNS = 3  # of one conversation in one step, at most


@dataclass
class Imitation:
    """The loss of the records at some positions. `step` varies which turns a long one gives."""

    bot: Chatbot
    records: Sequence[Record]
    log_probs: Callable[[list[lm.Example]], list[torch.Tensor]]
    step: int = 0
    records_at_once: int = RECORDS_AT_ONCE
    scale: float = 1.0

    def begin(self, step: int) -> None:
        self.step = step

    def length(self, i: int) -> int:
        turns = some(self.records[i], TURNS, self.step)
        return max(sum(map(len, self.bot.example(*turn))) for turn in turns)

    def __call__(self, batch: list[int]) -> Rows:
        turns = [(i, turn) for i in batch for turn in some(self.records[i], TURNS, self.step)]
        owners, examples = [i for i, _ in turns], [self.bot.example(*turn) for _, turn in turns]
        scored = self.log_probs(examples)
        # Each answer is divided by its own length. The batch's token count would couple records.
        shares = [-logp.mean() / owners.count(i) for i, logp in zip(owners, scored, strict=True)]
        return Rows(self.scale * torch.stack(shares).sum(), owners)


def private(
    bot: Chatbot, start: lm.Weights, records: Sequence[Record], plan: steps.Plan
) -> tuple[lm.Weights, tuple[float, ...]]:
    """The new weights, and the stage that was spent on them.

    If `start` has a steering matrix then that alone is trained, as in the light form of PPO.
    """
    with bot.using(start) as llm:
        if STEERING in start:
            actor = Steered(bot, start)
            # These gradients are short, and unless they fill the clip they drown in the noise.
            loss = Imitation(bot, records, actor.log_probs, records_at_once=32, scale=16)
            sgd = torch.optim.SGD(actor.actor.parameters(), plan.rate)
            spent = steps.run(actor.actor, sgd, loss, len(records), plan, loss.begin)
            return actor.weights(), spent
        loss = Imitation(bot, records, partial(lm.log_probs, llm, one_pass=True))
        if llm.gradient_checkpointing:
            loss.records_at_once = 1
        adam = torch.optim.Adam(llm.trainable().values(), plan.rate)
        spent = steps.run(llm.network, adam, loss, len(records), plan, loss.begin)
        return llm.weights(), spent


def ordinary(
    bot: Chatbot,
    start: lm.Weights,
    records: Sequence[Record],
    batch: int,
    count: int,
    rate: float,
    seed: int,
) -> lm.Weights:
    """`count` steps on shuffled epochs, with no per-record clipping and no noise."""
    rng, epochs = np.random.default_rng(seed), 1 + batch * count // len(records)
    order = np.concatenate([rng.permutation(len(records)) for _ in range(epochs)])
    batches = order[: batch * count].reshape(count, batch).tolist()

    def loss(step: int) -> torch.Tensor:
        imitation = Imitation(bot, records, partial(lm.log_probs, bot.llm), step)
        return imitation(batches[step]).total / batch

    with bot.using(start) as llm:
        lm.train(llm, range(count), loss, rate, lm.trapezoid(count, decay=0.5))
        return llm.weights()


def slowdowns(
    bot: Chatbot, start: lm.Weights, records: Sequence[Record], count: int
) -> list[float]:
    """The time of a private step over that of an ordinary one, on the same 16 records, in turn."""

    def seconds(function: Callable[..., object], *arguments: object) -> float:
        began = time.perf_counter()
        function(bot, start, *arguments)
        return time.perf_counter() - began

    plan = steps.Plan(Stage(1, 1, 1), 1e-3, None)
    batches = [records[16 * i : 16 * i + 16] for i in range(count + 1)]
    ratios = [seconds(private, b, plan) / seconds(ordinary, b, 16, 1, 1e-3, 0) for b in batches]
    return ratios[1:]  # the first pair warms up
