"""A run's models. Where none is named, or at smoke, a tiny one is fitted to `texts`."""

from collections.abc import Sequence
from typing import Any

import torch

from privlab import lm
from privlab.lm import encoders, entities
from privlab.lm.chat import Endpoint
from privlab.lm.fast import precision
from privlab.suite import cache
from privlab.suite.preflight import Parameters


def causal(
    parameters: Parameters,
    name: str,
    texts: Sequence[str],
    dtype: torch.dtype | None = None,
    **tiny_config: Any,
) -> lm.LanguageModel:
    if name:
        return lm.load(name, parameters["device"], dtype)
    return lm.tiny(texts, parameters["seed"], **tiny_config)


def tunable(
    parameters: Parameters, name: str, texts: Sequence[str], **tiny_config: Any
) -> lm.LanguageModel:
    """With every block trainable, and so in fp32: bf16 would round small changes away."""
    model = causal(parameters, name, texts, torch.float32, **tiny_config)
    model.mixed = bool(name) and precision.has_bf16(model.device)
    model.freeze_vocabulary()
    return model


def embedder_and_entailer(
    parameters: Parameters, texts: Sequence[str], dtype: torch.dtype | None = None
) -> tuple[lm.LanguageModel, lm.LanguageModel]:
    if parameters["profile"] == "smoke":
        return encoders.untrained(texts, parameters["seed"])
    return encoders.load(parameters["device"], dtype)


def tagger(parameters: Parameters, texts: Sequence[str]) -> lm.LanguageModel:
    if parameters["profile"] == "smoke":
        return entities.untrained(texts, parameters["seed"])
    return entities.load(parameters["device"])


def endpoint(url: str, model: str) -> Endpoint:
    return Endpoint(url, model, recall=cache.reply)
