"""Gradient ascent and gradient difference, as in the R-TOFU benchmark (Yoon, Jeung and No, 2025).

We ascend on the trace and the answer together, where the benchmark also tries each alone.
"""

from privlab import lm
from privlab.cipo.training import Trainer, UnlearnData, mean_log_probs


def grad_ascent(model: lm.LanguageModel, data: UnlearnData, trainer: Trainer) -> None:
    """Lower the likelihood of the true replies."""
    for _ in trainer.rounds(data):
        true = trainer.examples(data.forget)
        for rows, _retain in trainer.batches(data):
            (forget,) = mean_log_probs(model, [true[i] for i in rows])
            trainer.step(forget.mean())


def grad_diff(model: lm.LanguageModel, data: UnlearnData, trainer: Trainer) -> None:
    """The same, while raising that of the retain set."""
    for _ in trainer.rounds(data):
        true = trainer.examples(data.forget)
        for rows, retain in trainer.batches(data):
            forget, kept = mean_log_probs(model, [true[i] for i in rows], retain)
            trainer.step(forget.mean() - kept.mean())
