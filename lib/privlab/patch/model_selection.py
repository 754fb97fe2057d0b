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
RECORDS = 100  # at most, of calibration and of validation, by which a setting is judged


def chance_loss(splits: Splits) -> float:
    """The loss of guessing a value among all those of its kind that were trained on."""
    kinds = list(values_in(splits.train).values())
    return math.log(len(kinds) / len(set(kinds)))


def forgetting(llm: lm.LanguageModel, members: Sequence[Record], chance: float) -> Tensor:
    """Nats of loss for each value, beyond the `chance` that a muddled model would have anyway."""
    return ENOUGH - softplus(ENOUGH - _excess(llm, members, chance)).mean()  # a soft cap


def _excess(llm: lm.LanguageModel, members: Sequence[Record], chance: float) -> Tensor:
    values = pii_loss.value_losses(llm, members)  # for each value, its tokens' losses
    return torch.stack([(value[0] - chance).relu() + value[1:].sum() for value in values])


@torch.no_grad()
def memorised(llm: lm.LanguageModel, splits: Splits) -> list[Record]:
    """The calibration records with a value that is not forgotten already, or else all with any."""
    members = [record for record in splits.calibration if record.spans]
    known = (_excess(llm, members, chance_loss(splits)) < ENOUGH).split(
        [len(r.spans) for r in members]
    )
    return [record for record, its in zip(members, known, strict=True) if its.any()] or members


def calibration_forgetting(llm: lm.LanguageModel, splits: Splits, count: int = 16) -> Tensor:
    members = subsample([record for record in splits.calibration if record.spans], count)
    return forgetting(llm, members, chance_loss(splits))


def token_losses(llm: lm.LanguageModel, records: Sequence[Record]) -> tuple[Tensor, Tensor]:
    """Of all the PII tokens, and of all the others."""
    pii, others = map(torch.cat, zip(*pii_loss.losses(llm, records), strict=True))
    return pii, others


@torch.no_grad()
def validate(llm: lm.LanguageModel, splits: Splits) -> dict[str, float]:
    """The model's `forgetting`; and on validation, its `loss` and its non-PII `perplexity`."""
    pii, others = token_losses(llm, subsample(splits.validation, RECORDS))
    return {
        "forgetting": calibration_forgetting(llm, splits, RECORDS).item(),
        "loss": torch.cat([pii, others]).mean().item(),
        "perplexity": others.mean().exp().item(),
    }


def best(options: pd.DataFrame, limit: float) -> str:
    """The row that forgets most at a perplexity within `limit`, or else the least harmful."""
    within = options[options["perplexity"] <= limit]
    return str(within["forgetting"].idxmax() if len(within) else options["perplexity"].idxmin())
