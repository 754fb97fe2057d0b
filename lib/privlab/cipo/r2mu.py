"""R²MU: representation misdirection for reasoning models, after its authors' code.

It sends the forget set's states at an early layer to one random point, and holds the others still.
We depart from it in scaling that point to the model's own states (its length there, 6.5, suits one
model), in training every layer's weights, and in taking as few steps as the other methods, not 500.
"""

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from privlab import lm
from privlab.cipo.training import Trainer, UnlearnData


def r2mu(model: lm.LanguageModel, data: UnlearnData, trainer: Trainer, alpha: float = 1.7) -> None:
    layer = max(1, round(model.network.config.num_hidden_layers / 4))
    target = model.weights()

    def states(*groups: list[lm.Example]) -> list[Tensor]:
        """(tokens, width) for each group."""
        found = iter(lm.hidden_states(model, [e for group in groups for e in group], layer))
        return [torch.cat([next(found) for _ in group]) for group in groups]

    with torch.no_grad():
        (typical,) = states(trainer.examples(data.forget))
    direction = torch.tensor(trainer.rng.random(typical.shape[1])).to(typical)
    point = direction / direction.norm() * typical.norm(dim=1).median()

    for _ in trainer.rounds(data):
        for rows, retain in trainer.batches(data):
            drawn = trainer.rng.integers(len(data.reasoning), size=1 + len(rows) // 2)
            reasoning = trainer.examples(data.reasoning[i] for i in drawn)
            with model.using(target), torch.no_grad():
                held = states(retain, reasoning)
            forget = trainer.examples(data.forget[i] for i in rows)
            forgotten, kept, reasoned = states(forget, retain, reasoning)
            misdirection = mse_loss(forgotten, point.expand_as(forgotten))
            loss = misdirection + alpha * mse_loss(kept, held[0]) + mse_loss(reasoned, held[1])
            trainer.step(loss)
