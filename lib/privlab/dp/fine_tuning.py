"""Fine-tuning a language model on texts with DP-SGD."""

from collections.abc import Sequence
from copy import deepcopy

import torch

from privlab import lm
from privlab.dp import training
from privlab.dp.accounting import Stage
from privlab.dp.randomness import Randomness
from privlab.lm.training import fine_tuning_schedule


def stage_for(records: int, config: lm.FineTuneConfig, noise_multiplier: float) -> Stage:
    sample_rate = min(config.batch_size / records, 1.0)
    return Stage(noise_multiplier, sample_rate, round(config.epochs / sample_rate))


def dp_fine_tune(
    model: lm.LanguageModel,
    start: lm.Weights,
    units: Sequence[str | Sequence[str]],
    stage: Stage,
    *,
    lr: float,
    rank: int,
    seed: int,
) -> lm.Weights:
    """DP-SGD on a LoRA adapter, which is then merged: noise on every weight would drown it.

    What is sampled, clipped and so protected is each of the `units`: a text, or a person's texts.
    """
    with model.using(start):
        adapted = deepcopy(model)
    adapted.add_lora(rank, seed=seed)
    grouped = [[unit] if isinstance(unit, str) else unit for unit in units]
    examples = [[model.example(model.bos, text) for text in texts] for texts in grouped]
    optimiser = torch.optim.Adam(adapted.trainable().values(), lr)

    def loss(batch: list[int]) -> training.Rows:
        scored = lm.log_probs(adapted, [it for unit in batch for it in examples[unit]], True)
        owners = [unit for unit in batch for _ in examples[unit]]
        return training.Rows(-torch.cat(scored).sum(), owners=owners)

    schedule = fine_tuning_schedule(stage.steps)
    training.train(
        adapted.network, optimiser, loss, len(units), stage, Randomness(seed), schedule=schedule
    )
    adapted.network.config.tie_word_embeddings = False  # or peft warns of the centred output layer
    merged = dict(adapted.network.merge_and_unload().named_parameters())
    return {name: merged[name].detach().cpu() for name in start}
