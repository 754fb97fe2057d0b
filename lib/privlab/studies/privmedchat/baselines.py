"""What the private pipeline is set against: SFT without privacy, and a flawed reward model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
from torch import Tensor

from privlab import lm
from privlab.privmedchat import dp_sft, reward
from privlab.privmedchat.dp_sgd import StageConfig
from privlab.privmedchat.policy import Chatbot
from privlab.privmedchat.records import Record


def sft(
    bot: Chatbot, start: lm.Weights, records: Sequence[Record], config: StageConfig, seed: int
) -> lm.Weights:
    """Steps on shuffled epochs, with no per-record clipping and no noise."""
    size, steps, rng = config.batch_size, config.steps, np.random.default_rng(seed)
    epochs = [rng.permutation(len(records)) for _ in range(1 + size * steps // len(records))]
    batches = np.concatenate(epochs)[: size * steps].reshape(steps, size).tolist()

    def loss(step: int) -> Tensor:
        rows = dp_sft.SFTLoss(bot, records, partial(lm.log_probs, bot.llm), step)(batches[step])
        return rows.total / size

    with bot.using(start) as llm:
        lm.train(llm, range(steps), loss, config.lr, lm.trapezoid(steps, decay=0.5))
        return llm.weights()


@dataclass
class StyleOnly:
    """Either form, but never shown the patient's message: a reward model that can be hacked."""

    form: reward.Form

    def initial(self, patients: Sequence[str], answers: Sequence[str]) -> lm.Weights:
        return self.form.initial(patients, answers)

    @contextmanager
    def using(self, weights: lm.Weights) -> Iterator[reward.Scorer]:
        with self.form.using(weights) as scorer:
            yield scorer._replace(
                score=lambda _, texts: scorer.score(["Hello."] * len(texts), texts)
            )
