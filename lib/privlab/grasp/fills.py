"""Which general words could stand for a phrase, by a masked language model.

The model reads the text, and then the same text with a gap (as in LSBert, arXiv 1907.06226). From
the gap alone it would offer whatever is commonest there: "thirty people to mark", for "essays".
"""

from collections.abc import Sequence

import torch
import transformers

from privlab import lm
from privlab.grasp import grammar
from privlab.grasp.grammar import Phrase
from privlab.lm.loading import pretrained

MODEL, KIND = "FacebookAI/roberta-base", transformers.AutoModelForMaskedLM
CONTEXT, LONGEST = 150, 400  # characters that are read on each side of a gap, and tokens
PROPOSED = 4


def load(device: str = "auto") -> lm.LanguageModel:
    return pretrained(KIND, MODEL, device)


def untrained(texts: Sequence[str], seed: int) -> lm.LanguageModel:
    """A tiny stand-in, for tests."""
    filler = lm.tiny(texts, seed, "roberta", KIND, pad_token_id=0)
    filler.tokenizer.mask_token = filler.tokenizer.eos_token
    return filler


def _pair(text: str, gap: Phrase, mask: str) -> tuple[str, str]:
    plain = text.replace(mask, "_" * len(mask))
    before, after = plain[: gap.start][-CONTEXT:], plain[gap.end :][:CONTEXT]
    # After "So," the first word has a space before it and needs no capital, like the fills.
    return f"So, {before}{plain[gap.start : gap.end]}{after}", f"So, {before}{mask}{after}"


@torch.no_grad()
def likeliest(
    filler: lm.LanguageModel, text: str, gaps: Sequence[Phrase]
) -> list[dict[str, float]]:
    """For each gap a few fills, with their log probabilities among those that grammar allows."""
    tokenizer, found = filler.tokenizer, []
    pairs = [_pair(text, gap, tokenizer.mask_token) for gap in gaps]
    how = {"padding": True, "truncation": True, "max_length": LONGEST, "return_tensors": "pt"}
    inputs = tokenizer(pairs, **how).to(filler.device)
    where = (inputs["input_ids"] == tokenizer.mask_token_id).int().argmax(dim=1)
    states = filler.network.base_model(**inputs).last_hidden_state[range(len(gaps)), where]
    for gap, logits in zip(gaps, filler.network.lm_head(states).float().cpu(), strict=True):
        options = grammar.fills_for(text, gap)
        last_tokens = [filler.encode(f" {fill}")[-1] for fill in options]
        best = logits[last_tokens].log_softmax(dim=0).topk(min(PROPOSED, len(options)))
        found.append({options[i]: fit.item() for fit, i in zip(*best, strict=True)})
    return found
