"""Public prompts that resemble the private ones, chosen by a noisy vote.

PPO on public prompts costs no privacy, but teaches little if no patient would ask them. So each
record votes for the nearest in a public pool, as in Private Evolution (Lin et al., arXiv
2305.15560), and the prompts with the most votes are kept.
"""

from collections.abc import Sequence

from torch import Tensor
from torch.nn.functional import normalize

from privlab.privmedchat.dp_sgd import Plan, noisy_mean
from privlab.privmedchat.pairs import Embedder
from privlab.privmedchat.policy import Chatbot
from privlab.privmedchat.records import Record, subsample

KEPT = 256
SHARPNESS = 100  # A vote is shared between near ties, so that rounding cannot turn it.


def count(
    bot: Chatbot, records: Sequence[Record], pool: Sequence[str], embed: Embedder, plan: Plan
) -> tuple[Tensor, tuple[float, ...]]:
    """Each prompt's noisy share of the votes, and the stage that was spent on them."""
    candidates = embed.afresh(pool)  # (pool, width)

    def ballots(batch: list[int]) -> Tensor:
        asked = embed([bot.truncate(*subsample(records[i], 1)).patient for i in batch])
        return normalize((SHARPNESS * asked @ candidates.T).softmax(dim=1))

    return noisy_mean(ballots, len(pool), len(records), plan)


def winners(pool: Sequence[str], shares: Tensor) -> list[str]:
    return [pool[i] for i in shares.argsort(descending=True)[: min(KEPT, len(pool) // 2)]]
