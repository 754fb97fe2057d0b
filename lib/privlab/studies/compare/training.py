"""Fine-tuning, with the checkpoint that early stopping would keep."""

from collections.abc import Sequence

import torch

from privlab import lm
from privlab.data.pii import Record, texts_of
from privlab.lm import pii_loss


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
) -> tuple[lm.Weights, lm.Weights, int]:
    """The final weights; those of the last epoch to lower the validation loss; and its number."""
    epochs = range(1, config.epochs + 1)
    kept = lm.fine_tune(llm, base, texts_of(records), config, seed, epochs)
    best, lowest = 1, float("inf")
    for epoch in epochs:
        with llm.using(kept[epoch]), torch.no_grad():
            loss = pii_loss.held_out(llm, validation)["loss"].sum()
        if loss >= lowest:
            break
        best, lowest = epoch, loss
    return kept[config.epochs], kept[best], best
