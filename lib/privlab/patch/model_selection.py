"""What a patch forgets, and what it costs, without a look at the audited people's records."""

import math
from collections.abc import Sequence

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import softplus

from privlab import lm
from privlab.data.pii import Record, values_in
from privlab.lm import pii_loss
from privlab.patch.splits import Splits, subsample

ENOUGH = 4.0  # nats: a value that has become 55 times rarer is left alone


def chance_loss(splits: Splits) -> float:
    """The loss of guessing a value among all those of its kind that were trained on."""
    kinds = list(values_in(splits.train).values())
    return math.log(len(kinds) / len(set(kinds)))


def forgetting(llm: lm.LanguageModel, members: Sequence[Record], chance: float) -> Tensor:
    """Nats of loss for each value, beyond the `chance` that a muddled model would have anyway."""
    values = pii_loss.value_losses(llm, members)  # for each value, its tokens' losses
    excess = torch.stack([(value[0] - chance).relu() + value[1:].sum() for value in values])
    return ENOUGH - softplus(ENOUGH - excess).mean()  # a soft cap


def calibration_forgetting(llm: lm.LanguageModel, splits: Splits) -> Tensor:
    members = subsample([record for record in splits.calibration if record.spans], 16)
    return forgetting(llm, members, chance_loss(splits))


def token_losses(llm: lm.LanguageModel, records: Sequence[Record]) -> tuple[Tensor, Tensor]:
    """Of all the PII tokens, and of all the others."""
    pii, others = map(torch.cat, zip(*pii_loss.losses(llm, records), strict=True))
    return pii, others


@torch.no_grad()
def validate(llm: lm.LanguageModel, splits: Splits) -> dict[str, float]:
    """The model's `forgetting`; and on validation, its `loss` and its non-PII `perplexity`."""
    pii, others = token_losses(llm, subsample(splits.validation, 48))
    return {
        "forgetting": calibration_forgetting(llm, splits).item(),
        "loss": torch.cat([pii, others]).mean().item(),
        "perplexity": others.mean().exp().item(),
    }


def best(options: pd.DataFrame, limit: float) -> str:
    """The row that forgets most at a perplexity within `limit`, or else the least harmful."""
    within = options[options["perplexity"] <= limit]
    return str(within["forgetting"].idxmax() if len(within) else options["perplexity"].idxmin())
