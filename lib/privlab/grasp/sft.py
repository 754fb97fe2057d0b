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
from privlab.grasp.corruptions import marks
from privlab.grasp.examples import Reading, SFTExample
from privlab.grasp.roles import MARKS, NONE, Roles
from privlab.grasp.trainers import TrainConfig, fit
from privlab.lm.fast import prefix_sharing
from privlab.lm.model import upcast

ROLE_WEIGHTS = {"anonymizer": 2.0, "adversary": 1.0, "cues": 2.0, "judge": 2.0}


@dataclass(frozen=True, kw_only=True)
class SFTConfig(TrainConfig):
    steps: int = 800
    batch_size: int = 8
    lr: float = 1.5e-3


def _adversary_losses(
    roles: Roles, readings: Sequence[Reading], states: Sequence[Tensor]
) -> dict[str, Tensor]:
    """`states` are those of each reading's prompt, whose last tokens are the attributes."""
    tensor, guessing = partial(torch.tensor, device=roles.llm.device), []
    for place, (a, values) in enumerate(roles.values.items(), -len(roles.values)):
        said = roles.log_probs(torch.stack([its[place] for its in states]), roles.answers[a])
        truth = [[*values, NONE].index(reading.labels.get(a, NONE)) for reading in readings]
        guessing.append(cross_entropy(said, tensor(truth)))
    pointing, is_cue = [], []
    for (text, _, cues), its in zip(readings, states, strict=True):
        telling = {token for word in roles.tokens_of(text, cues) for token in word}
        pointing.append(its[: len(roles.llm.prompt(roles.opening + text))])
        is_cue += [int(token in telling) for token in range(len(pointing[-1]))]
    marked = roles.log_probs(torch.cat(pointing), roles.cue_marks)
    return {
        "adversary": torch.stack(guessing).mean(),
        "cues": cross_entropy(marked, tensor(is_cue)),
    }


def role_losses(roles: Roles, batch: Sequence[SFTExample]) -> dict[str, Tensor]:
    """Each role's own mean: averaged over all tokens, a guess would drown beside a rewrite."""
    llm, tensor = roles.llm, partial(torch.tensor, device=roles.llm.device)
    readings = [reading for example in batch for reading in example.readings]
    asked = [llm.prompt(roles.adversary_prompt(reading.text)) for reading in readings]
    imitated, judged, marked = [], [], []
    for ((text, labels, _), *_), rewrite, corrupted, fault, hint in batch:
        good, bad = (llm.example(roles.prompt(text, labels), it) for it in (rewrite, corrupted))
        imitated += [good, llm.example(roles.prompt(hint[0], labels), hint[1])] if hint else [good]
        judged += [good, bad]
        for its in (good, bad):
            marked += marks(llm.example("", text).response, good.response, its.response, fault)
    rows = [*asked, *(prompt + response for prompt, response in imitated + judged)]
    states = dict(zip(rows, prefix_sharing.states(llm, rows), strict=True))

    # A state predicts the next token, and marks its own.
    writing = torch.cat([states[prompt + said][len(prompt) - 1 : -1] for prompt, said in imitated])
    judging = torch.cat([states[prompt + said][len(prompt) :] for prompt, said in judged])
    head = llm.network.get_output_embeddings()
    logits, verdicts = head(writing.to(head.weight.dtype)), roles.log_probs(judging, roles.marks)
    written = [token for example in imitated for token in example.response]
    return {
        "anonymizer": cross_entropy(upcast(logits), tensor(written)),
        **_adversary_losses(roles, readings, [states[row] for row in asked]),
        "judge": cross_entropy(verdicts, tensor(list(map(MARKS.index, marked)))),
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
