"""Supervised fine-tuning of one model in three roles: GRASP's first stage (arXiv 2608.06526).

Our departures: the adversary chooses from a list, and may learn the true attributes in place of the
teacher's guesses. The judge marks tokens, not whole texts, and learns from rule-made corruptions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd
import torch
import trl
from torch import Tensor
from torch.nn.functional import cross_entropy

from privlab import lm
from privlab.grasp.examples import SFTExample, marks
from privlab.grasp.roles import MARKS, NONE, Roles
from privlab.grasp.trainers import TrainConfig, fit
from privlab.lm.fast import prefix_sharing
from privlab.lm.model import upcast

ROLE_WEIGHTS = {"anonymizer": 2.0, "adversary": 1.0, "judge": 2.0}


@dataclass(frozen=True, kw_only=True)
class SFTConfig(TrainConfig):
    steps: int = 200
    batch_size: int = 12
    lr: float = 1.5e-3


def role_losses(roles: Roles, batch: Sequence[SFTExample]) -> dict[str, Tensor]:
    """Each role's own mean: averaged over all tokens, a guess would drown beside a rewrite."""
    llm, tensor = roles.llm, partial(torch.tensor, device=roles.llm.device)
    prompts = [roles.prompt(example.text, example.labels) for example in batch]
    good = list(map(llm.example, prompts, [example.rewrite for example in batch]))
    bad = list(map(llm.example, prompts, [example.corrupted for example in batch]))
    states = prefix_sharing.states(llm, [prompt + rewrite for prompt, rewrite in good + bad])

    guessing, writing, judging = [], [], []  # states
    written: list[int] = []
    marked: list[int] = []
    for n, example in enumerate(batch):
        (prompt, rewrite), text = good[n], llm.example("", example.text).response
        guessing.append(states[n][: len(llm.prompt(roles.adversary_prompt(example.text)))])
        writing.append(states[n][len(prompt) - 1 : -1])  # a state predicts the next token
        written += rewrite
        for its, judged in [(states[n], rewrite), (states[len(good) + n], bad[n].response)]:
            judging.append(its[len(prompt) :])  # and marks its own
            marked += map(MARKS.index, marks(text, rewrite, judged, example.fault))

    adversary = []
    for place, (a, values) in enumerate(roles.values.items(), -len(roles.values)):
        said = roles.log_probs(torch.stack([its[place] for its in guessing]), a)
        truth = [[*values, NONE].index(example.labels.get(a, NONE)) for example in batch]
        adversary.append(cross_entropy(said, tensor(truth)))
    head = llm.network.get_output_embeddings()
    logits = head(torch.cat(writing).to(head.weight.dtype))
    return {
        "anonymizer": cross_entropy(upcast(logits), tensor(written)),
        "adversary": torch.stack(adversary).mean(),
        "judge": cross_entropy(roles.log_probs(torch.cat(judging)), tensor(marked)),
    }


def train_sft(
    roles: Roles, start: lm.Weights, examples: Sequence[SFTExample], config: SFTConfig, seed: int
) -> tuple[lm.Weights, pd.DataFrame]:
    """The adapter's weights, and each step's losses."""
    with roles.llm.using(start):
        roles, log = replace(roles, llm=roles.llm.copy()), []

    class ThreeRoles(trl.SFTTrainer):
        def compute_loss(self, model: Any, inputs: Any, *_: Any, **__: Any) -> Tensor:
            losses = role_losses(roles, [examples[number] for number in inputs["numbers"]])
            log.append({role: loss.item() for role, loss in losses.items()})
            return torch.stack([ROLE_WEIGHTS[role] * losses[role] for role in losses]).sum()

    trainer = partial(ThreeRoles, data_collator=lambda rows: {"numbers": [r["n"] for r in rows]})
    columns = {"n": range(len(examples))}  # trl only draws the batches
    options: Any = {
        "dataset_kwargs": {"skip_prepare_dataset": True},
        "remove_unused_columns": False,
    }
    weights = fit(trainer, trl.SFTConfig, roles.llm, columns, config, seed, **options)
    return weights, pd.DataFrame(log)
