"""Fine-tuning, with the checkpoint that early stopping would keep."""

from collections.abc import Sequence

import torch

from privlab import lm
from privlab.data.pii import Record, texts_of
from privlab.lm import pii_loss

CHECKPOINTS = 8


def on_texts(
    llm: lm.LanguageModel,
    base: lm.Weights,
    texts: Sequence[str],
    config: lm.FineTuneConfig,
    seed: int,
) -> lm.Weights:
    kept = [text for text in texts if text]
    return lm.fine_tune(llm, base, kept, config, seed)[config.epochs] if kept else base


def with_early_stop(
    llm: lm.LanguageModel,
    base: lm.Weights,
    records: Sequence[Record],
    validation: Sequence[Record],
    config: lm.FineTuneConfig,
    seed: int,
) -> tuple[lm.Weights, lm.Weights, float]:
    """The final weights; the last checkpoint to lower the validation loss; and how far in it is."""
    stops = [config.epochs * (n + 1) / CHECKPOINTS for n in range(CHECKPOINTS)]
    kept = lm.fine_tune(llm, base, texts_of(records), config, seed, stops)
    best, lowest = stops[0], float("inf")
    for stop in stops:
        with llm.using(kept[stop]), torch.no_grad():
            loss = pii_loss.held_out(llm, validation)["loss"].sum()
        if loss >= lowest:
            break
        best, lowest = stop, loss
    return kept[config.epochs], kept[best], best / config.epochs
