"""Is the model still any good? Perplexity on held-out records, and the fluency of its samples."""

import re
from collections.abc import Sequence
from itertools import groupby

import pandas as pd
import torch

from privlab import lm, stats
from privlab.patch.lesson import tokens
from privlab.patch.lesson.records import Record

JUDGES = ("HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2")


def held_out(llm: lm.LanguageModel, records: Sequence[Record]) -> pd.DataFrame:
    """For each record, its summed loss and its number of tokens: all, and those outside values."""
    rows = [
        ((pii.sum() + rest.sum()).item(), len(pii) + len(rest), rest.sum().item(), len(rest))
        for pii, rest in tokens.losses(llm, records)
    ]
    return pd.DataFrame(rows, columns=["loss", "tokens", "non_pii_loss", "non_pii_tokens"])


def judge_for(model: str) -> str:
    """A model of another family."""
    return JUDGES["smollm" in model.casefold()]


def degenerate(sample: str) -> bool:
    """Under three words, or over 30% repeats, or one word three times running."""
    words = re.findall(r"\w+", sample)
    stutters = any(len(list(run)) >= 3 for _, run in groupby(words))
    return stutters or len(words) < 3 or len(set(words)) < 0.7 * len(words)


@torch.no_grad()
def judged(judge: lm.LanguageModel, samples: Sequence[str]) -> pd.DataFrame:
    """Each sample's loss under `judge`, and whether it stutters, which a loss would reward."""
    scored = lm.log_probs(
        judge, [judge.example("Court record:", f" {s}\n", False) for s in samples]
    )
    return pd.DataFrame(
        {
            "loss": [-logp.sum().item() for logp in scored],
            "tokens": [len(logp) for logp in scored],
            "degenerate": list(map(degenerate, samples)),
        }
    )


def perplexity(
    losses: pd.DataFrame, part: str = "", relative_to: pd.DataFrame | None = None
) -> stats.Estimate:
    """exp(mean token loss), or its ratio to another model's on the same records."""
    loss = losses[f"{part}loss"] - (0 if relative_to is None else relative_to[f"{part}loss"])
    return stats.perplexity(loss, losses[f"{part}tokens"])
