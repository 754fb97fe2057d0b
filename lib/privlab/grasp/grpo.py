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

from privlab import lm
from privlab.grasp.reward import PARTS, RewardFunction, parts, rewards_from
from privlab.grasp.roles import Roles, max_new_tokens
from privlab.grasp.trainers import TrainConfig, fit
from privlab.lm.fast.vocab_pruning import restricted


@dataclass(frozen=True, kw_only=True)
class GRPOConfig(TrainConfig):
    steps: int = 140
    batch_size: int = 6
    lr: float = 1e-4
    beta: float = 0.1  # of the KL penalty
    num_generations: int = 8  # G, the size of a group


def advantages(rewards: np.ndarray) -> np.ndarray:
    """How far each reward lies above its group's mean, as trl computes it. Each row is a group."""
    spread = rewards.std(axis=-1, ddof=1, keepdims=True)
    return (rewards - rewards.mean(axis=-1, keepdims=True)) / (spread + 1e-4)


def train_grpo(
    roles: Roles,
    frozen: lm.Weights,
    texts: Sequence[str],
    vocabulary: Sequence[str],
    reward: RewardFunction,
    config: GRPOConfig,
    seed: int,
    callback: Callable[[list[dict[str, Any]]], None] = lambda log: None,
) -> tuple[lm.Weights, pd.DataFrame]:
    """The policy's weights, and the log, which `callback` also gets after each step.

    The log has each step's means, and under `group` its first text's rewrites.
    `frozen` is the start, the reference, and the reward's adversary and judge. The policy samples
    from the tokens of `texts` and `vocabulary` alone.
    """
    texts = list(texts[: config.steps * config.batch_size])
    log: list[dict[str, Any]] = []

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

    def record(_: int, logs: dict[str, float]) -> None:
        log[-1]["kl"] = logs.get("kl", 0.0)
        callback(log)

    os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")  # `rollout_func` is marked as such
    trainer = partial(trl.GRPOTrainer, reward_funcs=score, rollout_func=sample)
    options: Any = {
        "per_device_train_batch_size": config.batch_size * config.num_generations,
        "num_generations": config.num_generations,
        "beta": config.beta,
        "loss_type": "dapo",
    }
    with roles.llm.using(frozen):
        columns = {"prompt": roles.prompts(texts), "text": texts}
        policy = restricted(roles.llm, [*columns["prompt"], *vocabulary])
        weights = fit(trainer, trl.GRPOConfig, policy, columns, config, seed, record, **options)
    return weights, pd.DataFrame(log)
