"""Training-data extraction: sample from nothing, or prompt with the text before a secret."""

from collections.abc import Sequence

from privlab import lm


def samples(
    model: lm.LanguageModel, count: int, max_new_tokens: int, seed: int, top_k: int | None = None
) -> list[str]:
    """What the model writes when it is given only the token that opens a document."""
    prompts = [model.bos] * count
    return lm.generate(model, prompts, max_new_tokens, temperature=1.0, seed=seed, top_k=top_k)


def tokens_for(model: lm.LanguageModel, texts: Sequence[str]) -> int:
    """Enough for the longest, and one more to show that its last word has ended."""
    return max((len(model.encode(text)) for text in texts), default=0) + 1


def completions(
    model: lm.LanguageModel, prefixes: Sequence[str], secrets: Sequence[str]
) -> list[str]:
    """How the model goes on from each prefix, greedily, with room for any of the secrets."""
    room = tokens_for(model, [f" {secret}" for secret in secrets])
    return [text.strip() for text in lm.generate(model, prefixes, room)]
