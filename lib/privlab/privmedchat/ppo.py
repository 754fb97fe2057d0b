"""PPO in which each record's influence is bounded, and the curves by which it is watched."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from privlab import lm
from privlab.dp.training import Rows
from privlab.lm.sampling import CACHED_TOKENS
from privlab.privmedchat import steps
from privlab.privmedchat.actors import Actor, Steered, Tuned
from privlab.privmedchat.policy import STEERING, Chatbot
from privlab.privmedchat.records import Record, keyed, some
from privlab.privmedchat.reward import Reward

RATIO_CLIP = 0.2
SNAPSHOT_EVERY = 2  # steps. With a snapshot at every step, ρ would always be 1.
CHECKPOINTS = 4
LOSS_SCALE = 3.0  # lifts most records' gradients to the clipping norm


class Recipe(NamedTuple):
    rollouts: int = 8  # of each record's prompt
    kl_weight: float = 0.1  # β
    critic_weight: float = 0.1  # its share of the one gradient that is clipped
    critic_rate: float = 1.0  # times the actor's
    contest: float = 0.7  # τ, in public deviations; 0 leaves the reward model's scores as they are


def prizes(scores: Tensor, contest: float) -> Tensor:
    """Each of a record's rollouts stakes a point. The pot goes by their chances of being the best.

    `scores` is (records, rollouts).
    """
    return scores.shape[1] * (scores / contest).softmax(dim=1) - 1 if contest else scores


def advantages(returns: Tensor, values: Tensor, rewards: Tensor) -> Tensor:
    """A = R − V, less the mean by which the *same* record's other rollouts beat the critic.

    `returns` and `values` are (records, rollouts, tokens); `rewards` is (records, rollouts).
    """
    excess = rewards - values[..., 0]
    others = (excess.sum(dim=1, keepdim=True) - excess) / max(excess.shape[1] - 1, 1)
    return returns - values - others[..., None]


def clipped_objective(logp: Tensor, old_logp: Tensor, advantage: Tensor) -> Tensor:
    """Each token's loss. Beyond the clip, moving further from the snapshot gains nothing."""
    ratio = (logp - old_logp).exp()
    held = ratio.clamp(1 - RATIO_CLIP, 1 + RATIO_CLIP)
    return -torch.minimum(ratio * advantage, held * advantage)


@dataclass
class Practice:
    """The loss of the records at some positions: actor's and critic's, over all their rollouts."""

    actor: Actor
    reward: Reward
    records: Sequence[Record]
    recipe: Recipe
    seed: int
    step: int = 0

    @property
    def records_at_once(self) -> int:
        bot = self.actor.bot
        tokens = self.recipe.rollouts * (bot.prompt_tokens + bot.answer_tokens)
        return max(1, min(self.actor.records_at_once, CACHED_TOKENS // tokens))

    def advantages(self, returns: Tensor, values: Tensor, rewards: Tensor) -> Tensor:
        return advantages(returns, values, rewards)

    def __call__(self, batch: list[int]) -> Rows:
        bot, (each, beta, critic_weight, _, contest) = self.actor.bot, self.recipe
        owners = [i for i in batch for _ in range(each)]
        patients = [bot.cut(*some(self.records[i], 1, self.step)).patient for i in owners]
        seeds = [
            keyed(self.records[i], self.seed, self.step, k) for i in batch for k in range(each)
        ]
        responses, scores = self.actor.roll_out(list(map(bot.prompt, patients)), seeds)
        rewards = self.reward(patients, list(map(bot.text, responses)))

        # From here on, (records, rollouts, tokens).
        logp, old, reference, values = (s.unflatten(0, (len(batch), each)) for s in scores())
        lengths = torch.tensor(list(map(len, responses))).view(len(batch), each, 1)
        real = (torch.arange(logp.shape[2]) < lengths).to(logp)
        rewards = prizes(rewards.view(len(batch), each).to(logp), contest)
        returns = rewards[..., None] - beta * (old - reference)
        actor = clipped_objective(logp, old, self.advantages(returns, values.detach(), rewards))
        critic = (values - returns).square() / 2
        return Rows(LOSS_SCALE * ((actor + critic_weight * critic) * real).sum() / each, owners)


def actor_for(bot: Chatbot, start: lm.Weights) -> Actor:
    """Call it while `bot` is using `start`."""
    return Steered(bot, start) if STEERING in start else Tuned(bot, start)


def train(
    bot: Chatbot,
    start: lm.Weights,
    reward: Reward,
    records: Sequence[Record],
    recipe: Recipe,
    plan: steps.Plan,
) -> tuple[list[lm.Weights], tuple[float, ...]]:
    """Weights at even intervals from first to last, and the stage that was spent on them.

    The guarantee covers every one of them. It would not cover the rewards seen on the way.
    """
    marks = [plan.stage.steps * k // CHECKPOINTS for k in range(CHECKPOINTS)]
    seed = secrets.randbits(64) if plan.noise_seed is None else plan.noise_seed
    with bot.using(start):
        actor, history = actor_for(bot, start), []
        loss = Practice(actor, reward, records, recipe, seed)

        def before_step(step: int) -> None:
            loss.step = step
            history.extend([actor.weights()] * marks.count(step))
            if step % SNAPSHOT_EVERY == 0:
                actor.snapshot()

        groups = [
            {"params": [p for p in part.parameters() if p.requires_grad], "lr": plan.rate * scale}
            for part, scale in [(actor.actor, 1), (actor.critic, recipe.critic_rate)]
        ]
        # Adam would give the many steering weights that get only noise as long a step as the rest.
        optimiser = torch.optim.SGD(groups) if STEERING in start else torch.optim.Adam(groups)
        spent = steps.run(actor, optimiser, loss, len(records), plan, before_step)
        return [*history, actor.weights()], spent
