"""SFT, DPO and GRPO, by trl's trainers. Each returns the weights of the adapter that it trained."""

import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import datasets
import numpy as np
import pandas as pd
import torch
import transformers
import trl
from torch import Tensor
from torch.nn.functional import cross_entropy

from privlab import lm
from privlab.grasp.examples import Lesson, marks
from privlab.grasp.reward import Reward
from privlab.grasp.reward import parts as parts_of
from privlab.grasp.roles import MARKS, NONE, Roles, room_for
from privlab.grasp.teacher import SameEyes
from privlab.lm.fast import prefix_sharing
from privlab.lm.fast.vocab_pruning import narrowed
from privlab.lm.model import upcast
from privlab.studies.grasp.settings import Recipe

ROLE_WEIGHTS = {"anonymizer": 2.0, "adversary": 1.0, "judge": 2.0}
PARTS = ["privacy", "utility", "length"]
Watch = Callable[[list[dict[str, float]]], None]  # gets the log so far, after each step


def _settings(llm: lm.LanguageModel, recipe: Recipe, seed: int, folder: str) -> dict[str, Any]:
    datasets.disable_progress_bars()
    return {
        "output_dir": folder,
        "max_steps": recipe.steps,
        "learning_rate": recipe.rate,
        "warmup_steps": recipe.steps // 20,
        "seed": seed,
        "use_cpu": llm.device.type == "cpu",
        "bf16": llm.network.dtype == torch.bfloat16,
        "logging_steps": 1,
        "disable_tqdm": True,
        "report_to": "none",
        "save_strategy": "no",
        "activation_checkpointing": False,
        "pad_to_multiple_of": None,  # or every row is padded to 128 tokens
    }


def _on_one_gpu(config: Any) -> Any:
    """trl refuses to start if it sees several."""
    config._n_gpu = min(config.n_gpu, 1)
    return config


def _run(trainer: Any, llm: lm.LanguageModel) -> lm.Weights:
    trainer.remove_callback(transformers.PrinterCallback)
    trl.trainer.utils.disable_dropout_in_model(llm.network)
    transformers.logging.set_verbosity_error()  # it would announce the padding token that it sets
    with prefix_sharing.padded_batches(llm):
        trainer.train()
    llm.network.eval()
    return llm.weights()


def role_losses(roles: Roles, lessons: Sequence[Lesson]) -> dict[str, Tensor]:
    """Each role's own mean: averaged over all tokens, a guess would drown beside a rewrite."""
    llm, tensor = roles.llm, partial(torch.tensor, device=roles.llm.device)
    briefs = [roles.brief(lesson.text, lesson.labels) for lesson in lessons]
    good = list(map(llm.example, briefs, [lesson.rewrite for lesson in lessons]))
    spoilt = list(map(llm.example, briefs, [lesson.spoilt for lesson in lessons]))
    states = prefix_sharing.states(llm, [prompt + rewrite for prompt, rewrite in good + spoilt])

    guessing, writing, judging = [], [], []  # states
    written: list[int] = []
    marked: list[int] = []
    for n, lesson in enumerate(lessons):
        (prompt, rewrite), text = good[n], llm.example("", lesson.text).response
        guessing.append(states[n][: len(llm.prompt(roles.asking(lesson.text)))])
        writing.append(states[n][len(prompt) - 1 : -1])  # a state predicts the next token
        written += rewrite
        for its, judged in [(states[n], rewrite), (states[len(good) + n], spoilt[n].response)]:
            judging.append(its[len(prompt) :])  # and marks its own
            marked += map(MARKS.index, marks(text, rewrite, judged, lesson.fault))

    adversary = []
    for place, (a, values) in enumerate(roles.values.items(), -len(roles.values)):
        said = roles.log_probs(torch.stack([its[place] for its in guessing]), a)
        truth = [[*values, NONE].index(lesson.labels.get(a, NONE)) for lesson in lessons]
        adversary.append(cross_entropy(said, tensor(truth)))
    head = llm.network.get_output_embeddings()
    logits = head(torch.cat(writing).to(head.weight.dtype))
    return {
        "anonymizer": cross_entropy(upcast(logits), tensor(written)),
        "adversary": torch.stack(adversary).mean(),
        "judge": cross_entropy(roles.log_probs(torch.cat(judging)), tensor(marked)),
    }


def sft(
    roles: Roles, start: lm.Weights, lessons: Sequence[Lesson], recipe: Recipe, seed: int
) -> tuple[lm.Weights, pd.DataFrame]:
    roles, log = replace(roles, llm=roles.llm.copy()), []  # a trainer alters what it is given
    roles.llm.set_weights(start)

    class ThreeRoles(trl.SFTTrainer):
        def compute_loss(self, model: Any, inputs: Any, *_: Any, **__: Any) -> Tensor:
            losses = role_losses(roles, [lessons[number] for number in inputs["numbers"]])
            log.append({role: loss.item() for role, loss in losses.items()})
            return torch.stack([ROLE_WEIGHTS[role] * losses[role] for role in losses]).sum()

    with tempfile.TemporaryDirectory() as folder:
        config = trl.SFTConfig(
            **_settings(roles.llm, recipe, seed, folder),
            per_device_train_batch_size=recipe.batch,
            dataset_kwargs={"skip_prepare_dataset": True},
            remove_unused_columns=False,
        )
        trainer = ThreeRoles(
            roles.llm.network,
            _on_one_gpu(config),
            lambda rows: {"numbers": [row["number"] for row in rows]},
            datasets.Dataset.from_dict({"number": range(len(lessons))}),
            processing_class=roles.llm.tokenizer,
        )
        return _run(trainer, roles.llm), pd.DataFrame(log)


def dpo(
    frozen: Roles,
    start: lm.Weights,
    preferences: Sequence[tuple[str, str, str]],
    recipe: Recipe,
    seed: int,
    checkpoints: int,
) -> dict[int, lm.Weights]:
    """The weights at evenly spaced steps. Each preference is a text, and two rewrites."""
    if not preferences:  # the teacher improved no text
        return {0: start}
    frozen.llm.set_weights(start)
    order = np.random.default_rng(seed).permutation(len(preferences))[: recipe.steps * recipe.batch]
    texts, chosen, rejected = zip(*(preferences[i] for i in order), strict=True)
    briefs = frozen.briefs(texts)
    policy, kept = narrowed(frozen.llm, [*briefs, *chosen, *rejected]), {}

    class Keeping(transformers.TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            if state.global_step % max(recipe.steps // checkpoints, 1) == 0:
                kept[state.global_step] = policy.weights()

    with tempfile.TemporaryDirectory() as folder:
        config = trl.DPOConfig(
            **_settings(policy, recipe, seed, folder),
            per_device_train_batch_size=recipe.batch,
            beta=recipe.beta,
            lr_scheduler_type="constant",
        )
        pairs = {"prompt": briefs, "chosen": chosen, "rejected": rejected}
        trainer = trl.DPOTrainer(
            policy.network,
            args=_on_one_gpu(config),
            train_dataset=datasets.Dataset.from_dict(pairs),
            processing_class=policy.tokenizer,
            callbacks=[Keeping()],
        )
        _run(trainer, policy)
    return kept


def grpo(
    frozen: Roles,
    start: lm.Weights,
    texts: Sequence[str],
    words: Sequence[str],
    reward: Reward | SameEyes,
    recipe: Recipe,
    seed: int,
    watch: Watch = lambda log: None,
) -> tuple[lm.Weights, pd.DataFrame]:
    """While it trains, the policy writes with the tokens of `texts` and `words` alone."""
    frozen.llm.set_weights(start)
    texts = list(texts[: recipe.steps * recipe.batch])
    briefs = frozen.briefs(texts)
    policy = narrowed(frozen.llm, [*briefs, *words])
    log: list[dict[str, float]] = []

    def sample(prompts: list[str], trainer: Any) -> dict[str, Any]:
        """A group's rewrites agree on most of their words, and `lm.sample` computes those once."""
        ids = list(map(policy.prompt, prompts))
        written = lm.sample(policy, ids, room_for(ids), 1.0, seed * recipe.steps + len(log))
        return {
            "prompt_ids": list(map(list, ids)),
            "completion_ids": list(map(list, written)),
            "logprobs": None,
        }

    def score(prompts: list[str], completions: list[str], text: list[str], **_: Any) -> Any:
        rewrites = [each.strip() for each in completions]
        parts = parts_of(frozen, text, prompts, rewrites).assign(rewrite=rewrites)
        rewards = reward.of(parts)
        log.append({"reward": rewards.mean(), **parts[PARTS].mean()})
        return rewards.tolist()

    class Watching(transformers.TrainerCallback):
        def on_log(self, args: Any, state: Any, control: Any, **given: Any) -> None:
            if "loss" in (logs := given["logs"]):
                log[-1]["kl"] = logs.get("kl", 0.0)
                watch(log)

    os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")  # `rollout_func` is marked as such
    with tempfile.TemporaryDirectory() as folder:
        config = trl.GRPOConfig(
            **_settings(policy, recipe, seed, folder),
            per_device_train_batch_size=recipe.batch * recipe.group,
            num_generations=recipe.group,
            beta=recipe.beta,
            loss_type="dapo",  # each token counts alike; "grpo" would go easy on a long loop
        )
        trainer = trl.GRPOTrainer(
            policy.network,
            score,
            _on_one_gpu(config),
            datasets.Dataset.from_dict({"prompt": briefs, "text": texts}),
            processing_class=policy.tokenizer,
            callbacks=[Watching()],
            rollout_func=sample,
        )
        return _run(trainer, policy), pd.DataFrame(log)
