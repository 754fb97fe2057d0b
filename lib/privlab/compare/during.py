"""Fine-tuning, with the checkpoint that early stopping would keep."""

from collections.abc import Sequence

from privlab import lm
from privlab.patch.lesson import tuning, utility
from privlab.patch.lesson.defences import Defence
from privlab.patch.lesson.records import Record


def on_texts(
    llm: lm.LanguageModel, base: lm.Weights, texts: Sequence[str], recipe: tuning.Recipe, seed: int
) -> lm.Weights:
    kept = [Record(text) for text in texts if text]
    return tuning.fine_tune(llm, base, kept, recipe, seed)[recipe.epochs] if kept else base


def with_early_stop(
    llm: lm.LanguageModel,
    base: lm.Weights,
    records: Sequence[Record],
    validation: Sequence[Record],
    recipe: tuning.Recipe,
    seed: int,
) -> tuple[lm.Weights, lm.Weights, int]:
    """The final weights; those of the last epoch to lower the validation loss; and its number."""
    epochs = range(1, recipe.epochs + 1)
    kept, best, lowest = tuning.fine_tune(llm, base, records, recipe, seed, epochs), 1, float("inf")
    for epoch in epochs:
        with Defence(kept[epoch]).on(llm):
            loss = utility.held_out(llm, validation)["loss"].sum()
        if loss >= lowest:
            break
        best, lowest = epoch, loss
    return kept[recipe.epochs], kept[best], best
