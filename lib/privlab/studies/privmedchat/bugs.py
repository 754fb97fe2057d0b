"""Three ways to break the guarantee while training looks normal, and the measure that shows it."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace

import pandas as pd
import torch
from torch import Tensor, nn

from privlab import lm
from privlab.dp.training import Loss, Rows, clipped_sum
from privlab.privmedchat import dp_sft, ppo, reward
from privlab.privmedchat.dp_sgd import CLIP
from privlab.privmedchat.pairs import Embedder
from privlab.privmedchat.policy import Chatbot
from privlab.privmedchat.records import Record

Total = Callable[[list[int]], Tensor]  # all that one sample contributes, before the noise
EPOCHS = 3
SOUND = ("sft", "reward", "ppo", "ppo_outlier")


def sound(module: nn.Module, loss: Loss) -> Total:
    return lambda batch: clipped_sum(module, loss, batch, CLIP)


def pair_as_two_rows(module: nn.Module, loss: reward.BradleyTerryLoss) -> Total:
    """The chosen and the rejected answer are clipped apart, as rows of a batch are by default."""

    def halves(sides: list[int]) -> Rows | None:  # 2i is record i's chosen side; 2i + 1 the other
        if (rows := loss([side // 2 for side in sides[::2]])) is None:
            return None
        owners = rows.owners[: len(rows.owners) // 2]
        return Rows(rows.total, [2 * i + side for side in (0, 1) for i in owners])

    apart = sound(module, halves)
    return lambda batch: torch.stack([apart([2 * i, 2 * i + 1]) for i in batch]).sum(dim=0)


def whitened(loss: ppo.PPOLoss) -> ppo.PPOLoss:
    """Advantages are standardised over the batch, as nearly every PPO library does."""

    def advantages(returns: Tensor, values: Tensor, rewards: Tensor) -> Tensor:
        return (returns - values - rewards.mean()) / (rewards.std() + 1e-8)

    # Such a library takes the scores as they are, and trains its critic apart.
    config = replace(loss.config, temperature=0, value_coef=0)
    return replace(loss, config=config, advantages=advantages)


def several_epochs(module: nn.Module, loss: Loss) -> Total:
    """One sample is used for several updates, as PPO usually does. Here they are tiny ones."""
    once = sound(module, loss)
    return lambda batch: torch.stack([once(batch) for _ in range(EPOCHS)]).sum(dim=0)


def movements(total: Total, batch: list[int], newcomers: Sequence[int]) -> list[float]:
    """How far each newcomer moves the total, in units of C. The accountant assumes at most 1."""
    without = total(batch)
    return [float((total(sorted([*batch, i])) - without).norm()) / CLIP for i in newcomers]


def _exact(model: lm.LanguageModel) -> lm.LanguageModel:
    """In half precision, a batch's shape changes the rounding enough to blur the measurement."""
    if model.network.dtype != torch.bfloat16:
        return model
    return replace(model, network=deepcopy(model.network).float())


def survey(
    bot: Chatbot,
    base: lm.Weights,
    history: Sequence[lm.Weights],
    reward_model: reward.RewardModel,
    records: Sequence[Record],
    pairs: pd.DataFrame,
    config: ppo.PPOConfig,
    seed: int,
    pair_loss: reward.PairLoss = reward.bradley_terry,
    actor_loss: ppo.ActorLoss = ppo.clipped_loss,
) -> dict[str, list[float]]:
    """A step of each stage, sound and broken. Each other record in turn joins the first two."""
    bot, found = replace(bot, llm=_exact(bot.llm)), {}
    form, weights = reward_model.form, reward_model.weights
    if isinstance(form, reward.LoRAReward):
        form = replace(form, bot=bot)
    elif isinstance(form, reward.Bilinear):
        form = reward.Bilinear(Embedder(_exact(form.embed.model)))

    def measure(name: str, total: Total) -> None:
        found[name] = movements(total, [0, 1], range(2, len(records)))

    def with_outliers(patients: Sequence[str], answers: Sequence[str]) -> Tensor:
        """Every answer to a newcomer gets the least reward."""
        usual = {bot.truncate(exchange).patient for record in records[:2] for exchange in record}
        spared = torch.tensor([patient in usual for patient in patients])
        return loss.reward(patients, answers).where(spared, -reward.LARGEST_REWARD)

    with bot.using(base) as llm:
        measure("sft", sound(llm.network, dp_sft.adapter_loss(bot, records)))
    # A reward model that is wrong about every pair has long gradients, which is the case to test.
    with form.using(weights | {reward.HEAD: -weights[reward.HEAD]}) as scorer:
        one_each = pairs.groupby("record").head(1).assign(record=range(len(records)))
        preference = reward.BradleyTerryLoss(scorer, one_each, pair_loss)
        measure("reward", sound(scorer.module, preference))
        measure("pair_as_two_rows", pair_as_two_rows(scorer.module, preference))
    with bot.using(history[-1]):
        # At PPO's first step the critic and the KL are 0 and ρ is 1, which would hide their bugs.
        actor = ppo.actor_for(bot, history[-1])
        actor.reference, actor.old = history[0], history[-2]
        actor.records_at_once = max(actor.records_at_once, 3)  # or no record could touch another
        nn.init.constant_(actor.critic.weight, 0.1)
        scores = reward.RewardModel(form, weights)
        loss = ppo.PPOLoss(actor, scores, records, config, seed, actor_loss=actor_loss)
        measure("ppo", sound(actor, loss))
        measure("several_epochs", several_epochs(actor, loss))
        measure("whitened", sound(actor, whitened(loss)))
        broken = whitened(replace(loss, reward=with_outliers))
        measure("whitened_outlier", sound(actor, broken))
        measure("ppo_outlier", sound(actor, replace(broken, advantages=ppo.advantages)))
    return found
