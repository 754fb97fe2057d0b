"""SimNPO (Fan et al. 2024, arXiv 2410.07163): NPO per token, and with no reference model.

Its settings are those of the OpenUnlearning code.
"""

from torch import Tensor
from torch.nn.functional import logsigmoid

from privlab import lm
from privlab.cipo.training import Trainer, UnlearnData, mean_log_probs


def simnpo_loss(forget: Tensor, beta: float, margin: float) -> Tensor:
    """−(2/β)·log σ(β·[−ℓ(y) − margin]), where ℓ is a reply's log-probability *per token*."""
    return -2 / beta * logsigmoid(beta * (-forget - margin)).mean()


def simnpo(
    model: lm.LanguageModel,
    data: UnlearnData,
    trainer: Trainer,
    beta: float = 4.5,
    margin: float = 0.0,
    weight: float = 0.125,
) -> None:
    for _ in trainer.rounds(data):
        true = trainer.examples(data.forget)
        for rows, retain in trainer.batches(data):
            forget, kept = mean_log_probs(model, [true[i] for i in rows], retain)
            trainer.step(weight * simnpo_loss(forget, beta, margin) - kept.mean())
