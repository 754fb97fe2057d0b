"""Fine-tuning on records, in the usual way and with DP-SGD."""

import math
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from privlab import lm
from privlab.dp import training
from privlab.dp.accounting import Stage
from privlab.dp.randomness import Randomness
from privlab.patch.lesson import tokens
from privlab.patch.lesson.records import Record


class Recipe(NamedTuple):
    epochs: int
    batch: int
    rate: float


def prepare(llm: lm.LanguageModel) -> None:
    """Leave the blocks trainable. The vocabulary's matrices would double the cost of a step."""
    llm.centre_output()
    llm.frugal = False  # a pass that ran again would lack the hooks that had cut its edges
    for layer in llm.network.modules():
        if isinstance(layer, torch.nn.Embedding) or layer is llm.network.get_output_embeddings():
            layer.requires_grad_(False)


def pace(step: int, steps: int) -> float:
    """The share of the full learning rate: a short rise, and a fall over the last third."""
    return min((step + 1) / (0.05 * steps), 1.0, 3 * (steps - step) / steps)


def fine_tune(
    llm: lm.LanguageModel,
    start: lm.Weights,
    records: Sequence[Record],
    recipe: Recipe,
    seed: int,
    stops: Sequence[int] = (),
) -> dict[int, lm.Weights]:
    """The weights after the last epoch, and after each of the earlier ones in `stops`."""
    llm.set_weights(start)
    examples, rng, kept = tokens.examples(llm, records), np.random.default_rng(seed), {}
    per_epoch = math.ceil(len(examples) / recipe.batch)

    def batches() -> Iterator[list[lm.Example]]:
        for epoch in range(1, recipe.epochs + 1):
            for batch in np.array_split(rng.permutation(len(examples)), per_epoch):
                yield [examples[i] for i in batch]
            if epoch in (*stops, recipe.epochs):
                kept[epoch] = llm.weights()

    steps = recipe.epochs * per_epoch
    lm.train(llm, batches(), lambda b: lm.nll(llm, b), recipe.rate, lambda step: pace(step, steps))
    return kept


def private_stage(records: int, recipe: Recipe, noise: float) -> Stage:
    rate = min(recipe.batch / records, 1.0)
    return Stage(noise, rate, round(recipe.epochs / rate))


def fine_tune_privately(
    llm: lm.LanguageModel,
    start: lm.Weights,
    records: Sequence[Record],
    stage: Stage,
    rate: float,
    rank: int,
    seed: int,
    together: int = 1,
) -> lm.Weights:
    """DP-SGD on a LoRA adapter, which is then merged: noise on every weight would drown it.

    What is sampled, clipped and so protected is each run of `together` records.
    """
    llm.set_weights(start)
    adapted = replace(llm, network=deepcopy(llm.network))
    adapted.add_lora(rank, seed=seed)
    examples = tokens.examples(llm, records)
    optimiser = torch.optim.Adam(adapted.trainable().values(), rate)

    def loss(batch: list[int]) -> training.Rows:
        rows = [together * unit + i for unit in batch for i in range(together)]
        scored = lm.log_probs(adapted, [examples[row] for row in rows], one_pass=True)
        return training.Rows(-torch.cat(scored).sum(), owners=[row // together for row in rows])

    def slow_down(step: int) -> None:
        optimiser.param_groups[0]["lr"] = rate * pace(step, stage.steps)

    dice, units = Randomness(seed), len(records) // together
    training.train(adapted.network, optimiser, loss, units, stage, dice, 1.0, slow_down)
    adapted.network.config.tie_word_embeddings = False  # as `prepare` left it; peft would warn
    merged = dict(adapted.network.merge_and_unload().named_parameters())
    return {name: merged[name].detach().cpu() for name in start}


def save(llm: lm.LanguageModel, weights: lm.Weights, folder: Path) -> None:
    """As a plain transformers model, with its output layer tied again if it came so."""
    llm.set_weights(weights)
    plain = replace(llm, network=deepcopy(llm.network))
    if plain.network.config.tie_word_embeddings:
        plain.network.get_output_embeddings().weight = plain.network.get_input_embeddings().weight
    plain.save(folder)
