"""Weighing a defence without the audited people or the test records."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import softplus

from privlab import lm
from privlab.data.pii import Record, values_in
from privlab.lm import pii_loss
from privlab.progress import track
from privlab.studies.patch.corpus import Corpus
from privlab.studies.patch.defences import Defence

ENOUGH = 4.0  # nats: a value that has become 55 times rarer is left alone
WATCHED, WEIGHED = 16, 48  # calibration and validation records, when a whole defence is weighed


def blind_draw(corpus: Corpus) -> float:
    """The loss of guessing a value among all those of its kind that were trained on."""
    kinds = list(values_in(corpus.train).values())
    return math.log(len(kinds) / len(set(kinds)))


def forgetting(llm: lm.LanguageModel, members: Sequence[Record], blind: float) -> Tensor:
    """Nats of loss for each value, beyond the `blind` that a muddled model would have anyway."""
    values = pii_loss.value_losses(llm, members)  # for each value, its tokens' losses
    excess = torch.stack([(value[0] - blind).relu() + value[1:].sum() for value in values])
    return ENOUGH - softplus(ENOUGH - excess).mean()  # a soft cap


def errors(llm: lm.LanguageModel, strangers: Sequence[Record]) -> tuple[Tensor, Tensor]:
    """The mean loss of the personal tokens, and of the others."""
    inside, outside = map(torch.cat, zip(*pii_loss.losses(llm, strangers), strict=True))
    return inside.sum() / max(len(inside), 1), outside.mean()


def spread(records: Sequence[Record], most: int) -> list[Record]:
    """Evenly, since a person's records lie together."""
    return list(records[:: math.ceil(len(records) / most)])


def watched(corpus: Corpus) -> list[Record]:
    return spread([record for record in corpus.calibration if record.spans], WATCHED)


def weigh(llm: lm.LanguageModel, options: Mapping[str, Defence], corpus: Corpus) -> pd.DataFrame:
    """Each option's `forgetting`; and on validation, its `loss` and its non-PII `perplexity`."""
    rows, some = {}, spread(corpus.validation, WEIGHED)
    for name, defence in track(options.items(), "weighing"):
        with defence.on(llm):
            lost = forgetting(llm, watched(corpus), blind_draw(corpus))
            inside, outside = map(torch.cat, zip(*pii_loss.losses(llm, some), strict=True))
        rows[name] = (
            lost.item(),
            torch.cat([inside, outside]).mean().item(),
            outside.mean().exp().item(),
        )
    return pd.DataFrame.from_dict(
        rows, orient="index", columns=["forgetting", "loss", "perplexity"]
    )


def best(weighed: pd.DataFrame, limit: float) -> str:
    """The option that forgets most at a perplexity within `limit`, or else the least harmful."""
    within = weighed[weighed["perplexity"] <= limit]
    return str(within["forgetting"].idxmax() if len(within) else weighed["perplexity"].idxmin())
