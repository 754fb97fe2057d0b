"""Which of PPO's checkpoints to keep, by one more private step. The paper keeps the last.

A rising reward does not show that the answers improve, and nor does a small KL divergence. So we
measure each checkpoint's loss on the doctors' answers. To read that without noise would be early
stopping on private data, which voids the guarantee.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from privlab import lm
from privlab.privmedchat.dp_sgd import CLIP, Plan, noisy_mean
from privlab.privmedchat.policy import Chatbot
from privlab.privmedchat.records import Record, subsample

LEAST_GAIN = 0.01  # nats for each token, or 1% of the perplexity
DOUBT = 2.5  # deviations of the noise


@torch.no_grad()
def loss_changes(bot: Chatbot, history: Sequence[lm.Weights], records: Sequence[Record]) -> Tensor:
    """(records, checkpoints − 1): each one's loss per token, less that of the first."""
    examples = [bot.example(*turn) for record in records for turn in subsample(record, 1)]
    losses = []
    for weights in history:
        with bot.using(weights) as llm:
            losses.append(torch.from_numpy(lm.mean_losses(llm, examples)))
    return torch.stack(losses[1:], dim=1) - losses[0][:, None]


def measure(
    bot: Chatbot, history: Sequence[lm.Weights], records: Sequence[Record], plan: Plan
) -> tuple[Tensor, tuple[float, ...]]:
    """The noisy mean of `loss_changes`, and the stage that was spent on it."""

    def of(batch: list[int]) -> Tensor:
        return loss_changes(bot, history, [records[i] for i in batch])

    return noisy_mean(of, len(history) - 1, len(records), plan)


def best(changes: Tensor, records: int, plan: Plan) -> int:
    """A place in the history. It is 0, the start, unless a checkpoint is clearly better."""
    noise = plan.stage.noise_multiplier * CLIP / (plan.stage.sample_rate * records)
    if changes.min() + DOUBT * noise > -LEAST_GAIN:
        return 0
    # Of those that the noise cannot tell from the best, the last has earned the most reward.
    good = (changes <= changes.min() + noise) & (changes + DOUBT * noise <= -LEAST_GAIN)
    return 1 + int(good.nonzero().max())
