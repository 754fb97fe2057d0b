"""Records as tokens, and each token's loss."""

from collections.abc import Sequence

import torch
from torch import Tensor

from privlab import lm
from privlab.patch.lesson.records import Record


def opening(llm: lm.LanguageModel) -> str:
    """The special token that comes before every record, and is all that an attacker needs."""
    return llm.tokenizer.bos_token or llm.tokenizer.eos_token


def examples(llm: lm.LanguageModel, records: Sequence[Record]) -> list[lm.Example]:
    return [llm.example(opening(llm), record.text) for record in records]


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
