"""DP-PPO: proximal policy optimisation in which each record's influence is bounded.

The third stage of PrivMedChat (Bhujel, arXiv 2603.03054). Unlike the paper and its code, we

- update once for each Poisson sample, and clip actor and critic together, as the accountant needs;
- take the prompts from the private records, and pay for that, unless they are public ones;
- write several rollouts for a record, and compare them only with each other;
- go on from the SFT adapter or, in the light form, train the steering matrix of `steering.py`.
"""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

from privlab import lm
from privlab.dp.training import Rows
from privlab.lm.batching import Tokens
from privlab.lm.model import upcast
from privlab.lm.sampling import CACHED_TOKENS
from privlab.privmedchat.dp_sgd import DPSGD, Plan
from privlab.privmedchat.policy import STEERING, Chatbot, Rollouts
from privlab.privmedchat.records import Record, keyed, subsample
from privlab.privmedchat.reward import linear
from privlab.privmedchat.steering import SteeredActor
from privlab.progress import track

SNAPSHOT_EVERY = 2  # steps. With a snapshot at every step, ρ would always be 1.
CHECKPOINTS = 4
LOSS_SCALE = 3.0  # lifts most records' gradients to the clipping norm
ActorLoss = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True, kw_only=True)
class PPOConfig:
    rollouts: int = 8  # of each record's prompt
    kl_coef: float = 0.1  # β
    value_coef: float = 0.1  # the critic's share of the one gradient that is clipped
    critic_lr_scale: float = 1.0  # times the actor's learning rate
    temperature: float = 0.7  # τ of `softmax_rewards`, in public deviations; 0 turns that off


class LoRAActor(nn.Module):
    """The paper's form. The adapter itself is trained, and the critic reads its final states."""

    def __init__(self, bot: Chatbot, start: lm.Weights) -> None:
        super().__init__()
        self.bot, self.actor, self.weights = bot, bot.llm.network, bot.llm.weights
        self.reference = self.old = start
        self.records_at_once = 1 if bot.llm.gradient_checkpointing else 12
        output = self.actor.get_output_embeddings().weight
        self.critic = linear(torch.zeros_like(upcast(output[:1])), bot.llm.device)

    def roll_out(self, prompts: Sequence[Tokens], seeds: Sequence[int]) -> Rollouts:
        def log_probs() -> Tensor:
            return pad_sequence(lm.log_probs(llm, examples, one_pass=True), True)

        with torch.no_grad(), self.bot.using(self.old) as llm:
            responses = lm.sample(llm, prompts, self.bot.max_new_tokens, 1.0, seeds)
            examples = list(map(lm.Example, prompts, responses))
            old = log_probs()
        with torch.no_grad(), self.bot.using(self.reference):
            reference = log_probs()
        seen: list[Tensor] = []  # (1, all the responses' tokens, width)
        head = self.actor.get_output_embeddings()
        with head.register_forward_hook(lambda _, inputs, __: seen.append(inputs[0].detach())):
            logp = log_probs()
        states = upcast(seen[0][0]).split(list(map(len, responses)))
        values = self.critic(normalize(pad_sequence(list(states), True), dim=2))[..., 0]
        return Rollouts(responses, logp, old, reference, values)


def actor_for(bot: Chatbot, start: lm.Weights) -> LoRAActor | SteeredActor:
    """Use it while `bot` is using `start`."""
    return SteeredActor(bot, start) if STEERING in start else LoRAActor(bot, start)


def softmax_rewards(scores: Tensor, temperature: float) -> Tensor:
    """A record's scores become their softmax, scaled and centred, so the best rollout gains most.

    `scores` is (records, rollouts).
    """
    return scores.shape[1] * (scores / temperature).softmax(dim=1) - 1 if temperature else scores


def advantages(returns: Tensor, values: Tensor, rewards: Tensor) -> Tensor:
    """A = R − V, less the mean by which the *same* record's other rollouts beat the critic.

    `returns` and `values` are (records, rollouts, tokens); `rewards` is (records, rollouts).
    """
    excess = rewards - values[..., 0]
    others = (excess.sum(dim=1, keepdim=True) - excess) / max(excess.shape[1] - 1, 1)
    return returns - values - others[..., None]


def clipped_loss(ratio: Tensor, advantage: Tensor, width: float = 0.2) -> Tensor:
    """Each token's loss. Beyond the clip, moving further from the snapshot gains nothing."""
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - width, 1 + width) * advantage)


@dataclass
class PPOLoss:
    """The loss of the records at some positions: actor's and critic's, over all their rollouts."""

    actor: LoRAActor | SteeredActor
    reward: Callable[[Sequence[str], Sequence[str]], Tensor]
    records: Sequence[Record]
    config: PPOConfig
    seed: int
    step: int = 0
    actor_loss: ActorLoss = clipped_loss
    advantages: Callable[[Tensor, Tensor, Tensor], Tensor] = advantages

    @property
    def records_at_once(self) -> int:
        bot = self.actor.bot
        tokens = self.config.rollouts * (bot.max_prompt_tokens + bot.max_new_tokens)
        return max(1, min(self.actor.records_at_once, CACHED_TOKENS // tokens))

    def __call__(self, batch: list[int]) -> Rows:
        bot, config, n = self.actor.bot, self.config, self.config.rollouts
        owners = [i for i in batch for _ in range(n)]
        patients = [bot.truncate(*subsample(self.records[i], 1, self.step)).patient for i in owners]
        seeds = [keyed(self.records[i], self.seed, self.step, k) for i in batch for k in range(n)]
        responses, *scores = self.actor.roll_out(list(map(bot.prompt, patients)), seeds)
        rewards = self.reward(patients, list(map(bot.text, responses)))

        # From here on, (records, rollouts, tokens).
        logp, old, reference, values = (each.unflatten(0, (len(batch), n)) for each in scores)
        lengths = torch.tensor(list(map(len, responses))).view(len(batch), n, 1)
        mask = (torch.arange(logp.shape[2]) < lengths).to(logp)
        rewards = softmax_rewards(rewards.view(len(batch), n).to(logp), config.temperature)
        returns = rewards[..., None] - config.kl_coef * (old - reference)
        advantage = self.advantages(returns, values.detach(), rewards)
        actor = self.actor_loss((logp - old).exp(), advantage)
        critic = (values - returns).square() / 2
        return Rows(LOSS_SCALE * ((actor + config.value_coef * critic) * mask).sum() / n, owners)


def train(
    bot: Chatbot,
    start: lm.Weights,
    reward: Callable[[Sequence[str], Sequence[str]], Tensor],
    records: Sequence[Record],
    config: PPOConfig,
    plan: Plan,
    actor_loss: ActorLoss = clipped_loss,
) -> tuple[list[lm.Weights], tuple[float, ...]]:
    """Weights at even intervals from first to last, and the stage that was spent on them.

    The guarantee covers every one of them. It would not cover the rewards seen on the way.
    """
    saves = [plan.stage.steps * k // CHECKPOINTS for k in range(CHECKPOINTS)]
    seed = secrets.randbits(64) if plan.noise_seed is None else plan.noise_seed
    with bot.using(start):
        actor, history = actor_for(bot, start), []
        groups = [
            {"params": [p for p in part.parameters() if p.requires_grad], "lr": plan.lr * scale}
            for part, scale in [(actor.actor, 1), (actor.critic, config.critic_lr_scale)]
        ]
        # Adam would give the many steering weights that get only noise as long a step as the rest.
        plain = torch.optim.SGD(groups) if STEERING in start else torch.optim.Adam(groups)
        optimiser = DPSGD(actor, plain, len(records), plan)
        for step in track(range(plan.stage.steps), "DP-PPO"):
            history += [actor.weights()] * saves.count(step)
            if step % SNAPSHOT_EVERY == 0:
                actor.old = actor.weights()
            # A fresh sample of records is rolled out, scored and clipped, for one noisy update.
            optimiser.step(PPOLoss(actor, reward, records, config, seed, step, actor_loss))
        return [*history, actor.weights()], tuple(optimiser.spent)
