"""A model's loss on records, divided between the tokens of their PII and the others."""

from collections.abc import Sequence

import pandas as pd
import torch
from torch import Tensor

from privlab import lm, stats
from privlab.data.pii import Record


def examples(llm: lm.LanguageModel, records: Sequence[Record]) -> list[lm.Example]:
    return [llm.example(llm.bos, record.text) for record in records]


def offsets(llm: lm.LanguageModel, text: str) -> list[tuple[int, int]]:
    encoded = llm.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    return encoded["offset_mapping"]


def personal(llm: lm.LanguageModel, record: Record) -> Tensor:
    """Whether each token, and then the end token, overlaps a value."""
    inside = [
        any(start < span.end and span.start < end for span in record.spans)
        for start, end in offsets(llm, record.text)
    ]
    return torch.tensor([*inside, False], device=llm.device)


def losses(llm: lm.LanguageModel, records: Sequence[Record]) -> list[tuple[Tensor, Tensor]]:
    """For each record, the losses of its personal tokens, and of its other tokens."""
    scored = lm.log_probs(llm, examples(llm, records))
    marks = [personal(llm, record) for record in records]
    return [(-logp[mark], -logp[~mark]) for logp, mark in zip(scored, marks, strict=True)]


def value_losses(llm: lm.LanguageModel, records: Sequence[Record]) -> list[Tensor]:
    """For each value in the records, the losses of its tokens."""
    found = []
    for record, logp in zip(records, lm.log_probs(llm, examples(llm, records)), strict=True):
        alone = [record._replace(spans=(span,)) for span in record.spans]
        found += [-logp[personal(llm, each)] for each in alone]
    return found


def held_out(llm: lm.LanguageModel, records: Sequence[Record]) -> pd.DataFrame:
    """For each record, its summed loss and its number of tokens: all, and those outside values."""
    rows = [
        ((pii.sum() + rest.sum()).item(), len(pii) + len(rest), rest.sum().item(), len(rest))
        for pii, rest in losses(llm, records)
    ]
    return pd.DataFrame(rows, columns=["loss", "tokens", "non_pii_loss", "non_pii_tokens"])


def perplexity(
    losses: pd.DataFrame, part: str = "", relative_to: pd.DataFrame | None = None
) -> stats.Estimate:
    """exp(mean token loss), or its ratio to another model's on the same records."""
    loss = losses[f"{part}loss"] - (0 if relative_to is None else relative_to[f"{part}loss"])
    return stats.perplexity(loss, losses[f"{part}tokens"])
