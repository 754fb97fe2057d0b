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
    texts: Sequence[str],
    stage: Stage,
    *,
    lr: float,
    rank: int,
    seed: int,
    together: int = 1,
) -> lm.Weights:
    """DP-SGD on a LoRA adapter, which is then merged: noise on every weight would drown it.

    What is sampled, clipped and so protected is each run of `together` texts.
    """
    with model.using(start):
        adapted = deepcopy(model)
    adapted.add_lora(rank, seed=seed)
    examples = [model.example(model.bos, text) for text in texts]
    optimiser = torch.optim.Adam(adapted.trainable().values(), lr)

    def loss(batch: list[int]) -> training.Rows:
        rows = [together * unit + i for unit in batch for i in range(together)]
        scored = lm.log_probs(adapted, [examples[row] for row in rows], one_pass=True)
        return training.Rows(-torch.cat(scored).sum(), owners=[row // together for row in rows])

    units, schedule = len(texts) // together, fine_tuning_schedule(stage.steps)
    training.train(
        adapted.network, optimiser, loss, units, stage, Randomness(seed), schedule=schedule
    )
    adapted.network.config.tie_word_embeddings = False  # or peft warns of the centred output layer
    merged = dict(adapted.network.merge_and_unload().named_parameters())
    return {name: merged[name].detach().cpu() for name in start}
