"""Three ways to break the guarantee while training looks normal, and the measure that shows it."""

from collections.abc import Callable, Collection, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

import pandas as pd
import torch
from torch import Tensor, nn

from privlab import lm
from privlab.dp.training import Loss, Rows, clipped_sum
from privlab.privmedchat import ppo, reward, sft
from privlab.privmedchat.pairs import Embedder
from privlab.privmedchat.policy import Chatbot
from privlab.privmedchat.records import Record
from privlab.privmedchat.steps import CLIP

Total = Callable[[list[int]], Tensor]  # all that one sample contributes, before the noise
EPOCHS = 3


def sound(module: nn.Module, loss: Loss) -> Total:
    return lambda batch: clipped_sum(module, loss, batch, CLIP)


def pair_as_two_rows(module: nn.Module, loss: reward.Preference) -> Total:
    """The chosen and the rejected answer are clipped apart, as rows of a batch are by default."""

    def halves(sides: list[int]) -> Rows | None:  # 2i is record i's chosen side; 2i + 1 the other
        if (rows := loss([side // 2 for side in sides[::2]])) is None:
            return None
        owners = rows.owners[: len(rows.owners) // 2]
        return Rows(rows.total, [2 * i + side for side in (0, 1) for i in owners])

    apart = sound(module, halves)
    return lambda batch: torch.stack([apart([2 * i, 2 * i + 1]) for i in batch]).sum(dim=0)


@dataclass
class Whitened(ppo.Practice):
    """Advantages are standardised over the batch, as nearly every PPO library does."""

    def __post_init__(self) -> None:
        # Such a library takes the scores as they are, and trains its critic apart.
        self.recipe = self.recipe._replace(contest=0, critic_weight=0)

    def advantages(self, returns: Tensor, values: Tensor, rewards: Tensor) -> Tensor:
        return (returns - values - rewards.mean()) / (rewards.std() + 1e-8)


def several_epochs(module: nn.Module, loss: Loss) -> Total:
    """One sample is used for several updates, as PPO usually does. Here they are tiny ones."""
    once = sound(module, loss)
    return lambda batch: torch.stack([once(batch) for _ in range(EPOCHS)]).sum(dim=0)


def movements(total: Total, batch: list[int], newcomers: Sequence[int]) -> list[float]:
    """How far each newcomer moves the total, in units of C. The accountant assumes at most 1."""
    without = total(batch)
    return [float((total(sorted([*batch, i])) - without).norm()) / CLIP for i in newcomers]


@dataclass
class _Harsh(reward.Reward):
    """Makes an outlier of every patient but the `usual`: all their answers get the least reward."""

    usual: Collection[str]

    def __call__(self, patients: Sequence[str], answers: Sequence[str]) -> Tensor:
        scores = super().__call__(patients, answers)
        spared = torch.tensor([patient in self.usual for patient in patients], device=scores.device)
        return scores.where(spared, -reward.LARGEST_REWARD)


def _exact(model: lm.LanguageModel) -> lm.LanguageModel:
    """In half precision, a batch's shape changes the rounding enough to blur the measurement."""
    if model.network.dtype != torch.bfloat16:
        return model
    return replace(model, network=deepcopy(model.network).float())


def survey(
    bot: Chatbot,
    base: lm.Weights,
    history: Sequence[lm.Weights],
    rewarded: reward.Reward,
    records: Sequence[Record],
    pairs: pd.DataFrame,
    recipe: ppo.Recipe,
    seed: int,
) -> dict[str, list[float]]:
    """A step of each stage, sound and broken. Each other record in turn joins the first two."""
    bot, form, found = replace(bot, llm=_exact(bot.llm)), rewarded.form, {}
    if isinstance(form, reward.Adapted):
        form = replace(form, bot=bot)
    elif isinstance(form, reward.Bilinear):
        form = reward.Bilinear(Embedder(_exact(form.embed.model)))

    def measure(name: str, total: Total) -> None:
        found[name] = movements(total, [0, 1], range(2, len(records)))

    with bot.using(base) as llm:
        imitation = sft.Imitation(bot, records, partial(lm.log_probs, llm, one_pass=True))
        if llm.gradient_checkpointing:
            imitation.records_at_once = 1
        measure("sft", sound(llm.network, imitation))
    # A reward model that is wrong about every pair has long gradients, which is the case to test.
    with form.using(rewarded.weights | {reward.HEAD: -rewarded.weights[reward.HEAD]}) as scorer:
        one_each = pairs.groupby("record").head(1).assign(record=range(len(records)))
        preference = reward.Preference(scorer, one_each)
        measure("reward", sound(scorer.module, preference))
        measure("pair_as_two_rows", pair_as_two_rows(scorer.module, preference))
    with bot.using(history[0]):
        # At PPO's first step the critic and the KL are 0 and ρ is 1, which would hide their bugs.
        actor = ppo.actor_for(bot, history[0])
        actor.records_at_once = max(actor.records_at_once, 3)  # or no record could touch another
        actor.set_weights(history[-2])
        actor.snapshot()
        actor.set_weights(history[-1])
        nn.init.constant_(actor.critic.weight, 0.1)
        practice = (actor, replace(rewarded, form=form), records, recipe, seed)
        measure("ppo", sound(actor, ppo.Practice(*practice)))
        measure("several_epochs", several_epochs(actor, ppo.Practice(*practice)))
        measure("whitened", sound(actor, Whitened(*practice)))
        usual = {bot.cut(exchange).patient for record in records[:2] for exchange in record}
        harsh = _Harsh(form, rewarded.weights, rewarded.centre, rewarded.deviation, usual)
        broken = Whitened(actor, harsh, records, recipe, seed)
        measure("whitened_outlier", sound(actor, broken))
        control = ppo.Practice(actor, harsh, records, broken.recipe, seed)
        measure("ppo_outlier", sound(actor, control))
    return found
