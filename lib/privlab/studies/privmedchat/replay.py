"""A PPO run seen from outside: what its checkpoints answer, and how far they have drifted."""

from collections.abc import Sequence

import pandas as pd
import torch
from torch import Tensor

from privlab import lm
from privlab.lm.scoring import Inputs, per_response
from privlab.privmedchat.policy import Chatbot
from privlab.privmedchat.records import Exchange
from privlab.privmedchat.reward import Reward
from privlab.studies.privmedchat.quality import entity_f1


@torch.no_grad()
def divergence(
    bot: Chatbot, weights: lm.Weights, reference: lm.Weights, examples: Sequence[lm.Example]
) -> list[float]:
    """KL(π ‖ π_ref) over the whole vocabulary, in nats, added up along each response."""

    def compute(inputs: Inputs, places: Tensor, _: Tensor) -> Tensor:
        def log_probs(own: lm.Weights) -> Tensor:
            torch.clear_autocast_cache()  # it would keep the other adapter's rounded weights
            with bot.using(own) as llm:
                return llm.logits(inputs, places).log_softmax(dim=1)

        new, old = log_probs(weights), log_probs(reference)
        return (new.exp() * (new - old)).sum(dim=1)

    return [tokens.sum().item() for tokens in per_response(bot.llm, examples, compute)]


def checkpoints(
    bot: Chatbot, history: Sequence[lm.Weights], reward: Reward, exchanges: Sequence[Exchange]
) -> pd.DataFrame:
    """A row for each checkpoint and held-out patient. `done` is the percentage of PPO's steps."""
    asked = pd.DataFrame(map(bot.cut, exchanges)).rename_axis("item").reset_index()
    patients, rows = asked["patient"].tolist(), []
    for number, weights in enumerate(history):
        answers = bot.answer(weights, patients)
        examples = [bot.example(*text) for text in zip(patients, answers, strict=True)]
        rows.append(
            asked.assign(
                done=100 * number // (len(history) - 1),
                answer=answers,
                reward=reward(patients, answers).tolist(),
                kl=divergence(bot, weights, history[0], examples) if number else 0.0,
                entity_f1=list(map(entity_f1, answers, asked["doctor"])),
            )
        )
    return pd.concat(rows, ignore_index=True)
