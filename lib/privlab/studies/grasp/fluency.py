"""How well a rewrite reads, to a language model of another family that gave no reward."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

import pandas as pd
import torch

from privlab import lm, stats
from privlab.data.text import words
from privlab.grasp.comments import ENGLISH

JUDGES = ("HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2")
CONTEXT = "A comment from a forum:\n"
STUMBLE = 4.0  # nats: an edit that adds more is awkward
STUTTER = re.compile(r"\b(\w+(?: \w+){0,3}) \1\b")


def judge_for(model: str) -> str:
    return JUDGES["smollm" in model.casefold()]


@torch.no_grad()
def token_losses(judge: lm.LanguageModel, texts: Sequence[str]) -> list[list]:
    """For each text, its tokens and their losses. A line's end follows, so a stump costs too."""
    examples = [judge.example(CONTEXT, f"{text}\n", end=False) for text in texts]
    scored = zip(examples, lm.log_probs(judge, examples), strict=True)
    return [[list(example.response), (-logp).tolist()] for example, logp in scored]


def gains_placeholder(text: str, rewrite: str) -> bool:
    gained = Counter(words(rewrite)) - Counter(words(text))
    return any(word in gained for word in ENGLISH["placeholders"])


def stutters(text: str, rewrite: str) -> bool:
    before, after = (len(STUTTER.findall(" ".join(words(it)))) for it in (text, rewrite))
    return after > before


def stumble(before: list[list], after: list[list]) -> float:
    """The most nats that one edit adds: in its own tokens, and in the two that follow it.

    A mean loss hides one bad join, and falls whenever a rare word goes. Here that earns nothing.
    """
    (old, old_losses), (new, new_losses), worst = before, after, 0.0
    for done, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if done != "equal":
            own = max(sum(new_losses[c:d]) - sum(old_losses[a:b]), 0)
            worst = max(worst, own + sum(new_losses[d : d + 2]) - sum(old_losses[b : b + 2]))
    return worst


def measured(text: str, rewrite: str, before: list[list], after: list[list]) -> dict[str, float]:
    """`before` and `after` are the two texts' `token_losses`."""
    placeholder = gains_placeholder(text, rewrite)
    return {
        "changed": rewrite != text,
        "placeholder": placeholder,
        "awkward": placeholder or stutters(text, rewrite) or stumble(before, after) > STUMBLE,
        **{"loss": sum(after[1]), "tokens": len(after[1])},
        **{"loss_before": sum(before[1]), "tokens_before": len(before[1])},
    }


def perplexity_ratio(sums: pd.DataFrame) -> stats.Estimate:
    """The rewrites' perplexity over the originals'. `sums` has a row of `measured` by author."""
    before = sums["loss_before"].sum() / sums["tokens_before"].sum()
    # Each author's own level is taken out, which pairs the interval and leaves the value as it is.
    own = sums["loss_before"] - before * sums["tokens_before"]
    return stats.perplexity(sums["loss"] - before * sums["tokens"] - own, sums["tokens"])
