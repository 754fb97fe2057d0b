"""Small text encoders: one that embeds sentences, and one that tests entailment."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import transformers

from privlab.lm.loading import pretrained, tiny
from privlab.lm.model import LanguageModel

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
ENTAILER = "cross-encoder/nli-MiniLM2-L6-H768"
CLASSIFIER = transformers.AutoModelForSequenceClassification


def load(device: str, dtype: torch.dtype | None = None) -> tuple[LanguageModel, LanguageModel]:
    """The embedder, in `dtype` if one is given, and the entailer."""
    embedder = pretrained(transformers.AutoModel, EMBEDDER, device, dtype)
    return embedder, pretrained(CLASSIFIER, ENTAILER, device)


def untrained(texts: Sequence[str], seed: int) -> tuple[LanguageModel, LanguageModel]:
    """Tiny stand-ins for the smoke profile: their scores mean nothing."""
    labels = {0: "neutral", 1: "entailment"}
    embedder = tiny(texts, seed, "bert", transformers.AutoModel)
    return embedder, tiny(texts, seed, "bert", CLASSIFIER, id2label=labels)


@torch.no_grad()
def _run(model: LanguageModel, inputs: Sequence[Any]) -> Iterator[tuple[list, torch.Tensor, Any]]:
    distinct = sorted(set(inputs), key=lambda text: (len(str(text)), text))
    for first in range(0, len(distinct), 32):
        batch = distinct[first : first + 32]
        read = [it or " " for it in batch]  # an empty text may have no token at all
        tokens = model.tokenizer(
            read, padding=True, truncation=True, max_length=256, return_tensors="pt"
        )
        yield (
            batch,
            tokens["attention_mask"].to(model.device),
            model.network(**tokens.to(model.device)),
        )


def embed(embedder: LanguageModel, texts: Sequence[str]) -> dict[str, np.ndarray]:
    """Each distinct text's mean token state, at length 1."""
    vectors: dict[str, np.ndarray] = {}
    for batch, mask, output in _run(embedder, texts):
        summed = (output.last_hidden_state.cpu().double() * mask.cpu()[..., None]).sum(dim=1)
        vectors.update(zip(batch, torch.nn.functional.normalize(summed).numpy(), strict=True))
    return vectors


def entailment(
    entailer: LanguageModel, pairs: Sequence[tuple[str, str]]
) -> dict[tuple[str, str], dict[str, float]]:
    """For each distinct (premise, hypothesis), the chance of each label, such as "entailment"."""
    labels, found = entailer.network.config.id2label, {}
    for batch, _, output in _run(entailer, pairs):
        for pair, chances in zip(batch, output.logits.float().softmax(dim=1).tolist(), strict=True):
            found[pair] = {labels[i].lower(): chance for i, chance in enumerate(chances)}
    return found
