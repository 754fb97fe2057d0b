"""Is the model still any good? Perplexity on held-out records, and the fluency of its samples."""

import re
from collections.abc import Sequence
from itertools import groupby

import pandas as pd
import torch

from privlab import lm

JUDGES = ("HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2")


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
