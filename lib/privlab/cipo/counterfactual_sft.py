"""Plain fine-tuning on CiPO's counterfactuals: the cheap trick that might explain CiPO.

It is CiPO's warm-up, kept up to the end, with no preference loss.
"""

from privlab import lm
from privlab.cipo.training import Trainer, UnlearnData, mean_log_probs


def counterfactual_sft(model: lm.LanguageModel, data: UnlearnData, trainer: Trainer) -> None:
    for _ in trainer.rounds(data):
        preferred = trainer.examples(data.counterfactuals)
        for rows, retain in trainer.batches(data):
            good, kept = mean_log_probs(model, [preferred[i] for i in rows], retain)
            trainer.step(-good.mean() - kept.mean())
