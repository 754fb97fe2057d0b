"""CiPO: counterfactual unlearning by iterative preference optimisation (arXiv 2604.15847).

The model learns to prefer a counterfactual reply, from `generator`, to its own latest sample.
The paper's code is not public, so its settings are not confirmed. We depart from it in stopping
once those samples no longer leak, where it takes a fixed number of rounds.
"""

from torch import Tensor
from torch.nn.functional import logsigmoid

from privlab import lm
from privlab.cipo.training import Trainer, UnlearnData, mean_log_probs


def simpo_loss(
    preferred: Tensor, rejected: Tensor, beta: float = 2.5, gamma: float = 0.5
) -> Tensor:
    """−log σ(β·[ℓ(y⁺) − ℓ(y⁻)] − γ), where ℓ is a response's log-probability *per token*."""
    return -logsigmoid(beta * (preferred - rejected) - gamma).mean()


def cipo_loss(
    model: lm.LanguageModel,
    preferred: list[lm.Example],
    rejected: list[lm.Example],
    retain: list[lm.Example],
    alpha: float,
    beta: float,
    gamma: float,
) -> Tensor:
    """Of one batch. During the warm-up, `rejected` is empty."""
    good, bad, kept = mean_log_probs(model, preferred, rejected, retain)
    if not rejected:
        return -good.mean() - kept.mean()
    return -alpha * good.mean() - kept.mean() + simpo_loss(good, bad, beta, gamma)


def cipo(
    model: lm.LanguageModel,
    data: UnlearnData,
    trainer: Trainer,
    warmup_epochs: int = 1,
    alpha: float = 1.0,
    beta: float = 2.5,
    gamma: float = 0.5,
    resample: bool = True,
) -> None:
    """Warm up on the counterfactuals; then prefer them to whatever the model now says."""
    rejected: list[lm.Example] = []
    for epoch in range(trainer.config.epochs):
        preferred = trainer.examples(data.counterfactuals)
        if epoch >= warmup_epochs:
            samples = trainer.sample(preferred, epoch)
            if trainer.has_forgotten(data, samples):
                break
            if resample or not rejected:
                rejected = samples

        for rows, retain in trainer.batches(data):
            pairs = [preferred[i] for i in rows], [rejected[i] for i in rows if rejected]
            trainer.step(cipo_loss(model, *pairs, retain, alpha, beta, gamma))
