"""Group relative policy optimisation: GRASP's second stage (arXiv 2608.06526).

At each step, trl's trainer calls `sample` for a group of rewrites of each text, then `score`, and
then raises each rewrite's log-probability by its advantage, less a KL penalty.

Our departures: the loss averages over a batch's tokens, as DAPO's does, since a mean within each
rewrite goes easy on a long loop. While it trains, the policy has a restricted vocabulary.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import trl
from torch import Tensor

from privlab import lm
from privlab.grasp.grammar import GENERAL_WORDS
from privlab.grasp.reward import PARTS, RewardFunction, parts, rewards_from
from privlab.grasp.roles import Roles, max_new_tokens
from privlab.grasp.trainers import TrainConfig, fit
from privlab.lm.fast.vocab_pruning import restricted

GENERAL = [f"{word.capitalize()} {word}" for word in GENERAL_WORDS]  # as they open a text, and not
os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")  # `rollout_func` is marked as such


@dataclass(frozen=True, kw_only=True)
class GRPOConfig(TrainConfig):
    steps: int = 150
    batch_size: int = 6
    lr: float = 2e-4
    beta: float = 0.1  # of the KL penalty
    num_generations: int = 8  # G, the size of a group


def advantages(rewards: np.ndarray) -> np.ndarray:
    """How far each reward lies above its group's mean, as trl computes it. Each row is a group."""
    spread = rewards.std(axis=-1, ddof=1, keepdims=True)
    return (rewards - rewards.mean(axis=-1, keepdims=True)) / (spread + 1e-4)


def clipped(ratio: Tensor, advantage: Tensor, epsilon: float = 0.2) -> Tensor:
    """Each token's objective without the KL term, as trl computes it."""
    return (ratio * advantage).minimum(ratio.clamp(1 - epsilon, 1 + epsilon) * advantage)


def train_grpo(
    roles: Roles,
    frozen: lm.Weights,
    texts: Sequence[str],
    vocabulary: Sequence[str],
    reward: RewardFunction,
    config: GRPOConfig,
    seed: int,
    callback: Callable[[list[dict[str, Any]]], None] = lambda log: None,
) -> tuple[dict[int, lm.Weights], pd.DataFrame]:
    """The policy's weights at evenly spaced steps, and the log, which `callback` gets too.

    The log has each step's means, and under `group` its first text's rewrites.
    `frozen` is the start, the reference, and the reward's adversary and judge. The policy samples
    from the tokens of `texts`, of `vocabulary` and of the general words alone.
    """
    texts = list(texts[: config.steps * config.batch_size])
    log: list[dict[str, Any]] = []
    kept: dict[int, lm.Weights] = {}

    def sample(prompts: list[str], trainer: Any) -> dict[str, Any]:
        """A group's rewrites agree on most of their words, and `lm.sample` computes those once."""
        ids = list(map(policy.prompt, prompts))
        written = lm.sample(policy, ids, max_new_tokens(ids), 1.0, seed * config.steps + len(log))
        prompt_ids, completion_ids = list(map(list, ids)), list(map(list, written))
        return {"prompt_ids": prompt_ids, "completion_ids": completion_ids, "logprobs": None}

    def score(prompts: list[str], completions: list[str], text: list[str], **_: Any) -> Any:
        scores = parts(roles, text, prompts, [each.strip() for each in completions])
        rewards = rewards_from(reward, scores)
        group = scores[["text", "rewrite", *PARTS]].head(config.num_generations).to_dict("list")
        log.append({"reward": rewards.mean(), **scores[PARTS].mean(), "group": group})
        return rewards.tolist()

    def record(step: int, logs: dict[str, float]) -> None:
        if config.keeps(step):
            kept[step] = policy.weights()
        log[-1]["kl"] = logs.get("kl", 0.0)
        callback(log)

    trainer = partial(trl.GRPOTrainer, reward_funcs=score, rollout_func=sample)
    options: Any = {
        "per_device_train_batch_size": config.batch_size * config.num_generations,
        "num_generations": config.num_generations,
        "beta": config.beta,
        "loss_type": "dapo",
    }
    with roles.llm.using(frozen):
        columns = {"prompt": roles.prompts(texts), "text": texts}
        policy = restricted(roles.llm, [*columns["prompt"], *vocabulary, *GENERAL])
        fit(trainer, trl.GRPOConfig, policy, columns, config, seed, record, **options)
    return kept, pd.DataFrame(log)


def steps_by_trl(
    llm: lm.LanguageModel, group: Sequence[lm.Example], rewards: Sequence[float], config: GRPOConfig
) -> lm.Weights:
    """The weights after trl's trainer has taken its steps on this one group, to check one's own.

    It descends the plain gradient, with no momentum and no clipping of its norm.
    """

    def sample(*_: Any, **__: Any) -> dict[str, Any]:
        prompts, completions = ([list(tokens) for tokens in it] for it in zip(*group, strict=True))
        return {"prompt_ids": prompts, "completion_ids": completions, "logprobs": None}

    def score(**_: Any) -> Any:
        return list(rewards)

    trainer = partial(trl.GRPOTrainer, reward_funcs=score, rollout_func=sample)
    options: Any = {"optim": "sgd", "lr_scheduler_type": "constant", "max_grad_norm": 0.0}
    options |= {"per_device_train_batch_size": len(group), "num_generations": len(group)}
    options |= {"beta": config.beta, "loss_type": "dapo"}
    return fit(trainer, trl.GRPOConfig, llm.copy(), {"prompt": ["a"]}, config, 0, **options)
