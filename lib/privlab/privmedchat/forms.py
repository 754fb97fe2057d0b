"""The default settings of each form of the pipeline, and the stages that share its budget."""

import math
from dataclasses import dataclass, replace

from privlab.privmedchat.dp_sgd import StageConfig
from privlab.privmedchat.ppo import PPOConfig


@dataclass(frozen=True, kw_only=True)
class RLHFConfig:
    """The settings that differ between the light form and the paper's."""

    reward: StageConfig  # its batch counts the records that have pairs
    ppo: StageConfig
    ppo_loss: PPOConfig
    non_expert_records: int  # about this many get the non-expert's answer
    drafts: int  # for each record


SFT = StageConfig(batch_size=64, steps=64, lr=8e-3, noise=0.55)
SELECTION = StageConfig(batch_size=256, steps=1, lr=0, noise=1.2)
VOTE_NOISE = 4.0
LIGHT = RLHFConfig(
    reward=StageConfig(batch_size=256, steps=100, lr=0.05, noise=1.2),
    ppo=StageConfig(batch_size=64, steps=24, lr=25, noise=0.48),
    ppo_loss=PPOConfig(critic_lr_scale=0.05),
    non_expert_records=128,
    drafts=8,
)
LORA = RLHFConfig(
    reward=StageConfig(batch_size=24, steps=24, lr=1e-3, noise=1.2),
    ppo=StageConfig(batch_size=48, steps=24, lr=1e-3, noise=0.48),
    ppo_loss=PPOConfig(rollouts=2, critic_lr_scale=20, temperature=0),
    non_expert_records=700,
    drafts=0,
)
# On public prompts the reward model is all that PPO knows of the records, so it gets PPO's budget.
# Without noise, PPO can take more steps on smaller batches.
FORMS = {
    "light": {
        "private": LIGHT,
        "public": replace(
            LIGHT,
            reward=StageConfig(batch_size=512, steps=200, lr=0.1, noise=1.4),
            ppo=StageConfig(batch_size=24, steps=60, lr=40),
            ppo_loss=replace(LIGHT.ppo_loss, kl_coef=0.02),
        ),
    },
    "lora": {
        "private": LORA,
        "public": replace(LORA, ppo=StageConfig(batch_size=24, steps=40, lr=1e-3)),
    },
}


def on_pairs(stage: StageConfig, config: RLHFConfig, records: int) -> StageConfig:
    """A sample is drawn from all the records, so it must be larger if only some have pairs."""
    paired = 1 if config.drafts else min(config.non_expert_records / records, 1)
    return replace(stage, batch_size=math.ceil(stage.batch_size / paired))


def paid_stages(
    sft: StageConfig, config: RLHFConfig, records: int, prompts: str
) -> dict[str, StageConfig]:
    """Every stage that reads the records, in order."""
    reward = on_pairs(config.reward, config, records)
    if prompts == "private":
        return {"sft": sft, "reward": reward, "ppo": config.ppo, "selection": SELECTION}
    everyone = StageConfig(batch_size=records, steps=1, lr=0, noise=VOTE_NOISE)
    return {"sft": sft, "votes": everyone, "reward": reward, "selection": SELECTION}
