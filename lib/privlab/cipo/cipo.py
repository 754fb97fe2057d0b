"""CiPO: counterfactual unlearning by iterative preference optimisation (arXiv 2604.15847).

The model learns to prefer a counterfactual reply, from `generator`, to its own latest sample.
The paper's code is not public, so its settings are not confirmed. We depart from it in weighting
the NLL term three times as much after the warm-up as during it.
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


def cipo(
    model: lm.LanguageModel,
    data: UnlearnData,
    trainer: Trainer,
    warmup_epochs: int = 1,
    alpha: float = 3.0,
    beta: float = 2.5,
    gamma: float = 0.5,
    simpo: bool = True,
    resample: bool = True,
) -> None:
    """Warm up on the counterfactuals; then prefer them to whatever the model now says."""
    config = trainer.config
    samples: list[tuple[int, ...]] = []
    for epoch in range(config.epochs):
        warming_up = epoch < warmup_epochs
        preferred = trainer.examples(data.counterfactuals)
        prompts = [example.prompt for example in preferred]
        if simpo and not warming_up and (resample or not samples):
            samples = lm.sample(model, prompts, config.max_new_tokens, 1.0, config.seed + epoch)

        for rows, retain in trainer.batches(data):
            rejected = [lm.Example(prompts[i], samples[i]) for i in rows] if samples else []
            good, bad, kept = mean_log_probs(model, [preferred[i] for i in rows], rejected, retain)
            loss = -(1.0 if warming_up else alpha) * good.mean() - kept.mean()
            if rejected:
                loss = loss + simpo_loss(good, bad, beta, gamma)
            trainer.step(loss)
