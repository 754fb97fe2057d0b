"""Multiplying in bf16, where the hardware does it. Elsewhere that is slower than fp32."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from privlab.lm import fast
from privlab.lm.fast import attention

# On a CPU, torch and oneDNN each keep a routine for the last 1,024 shapes that they multiplied.
# Unpadded batches seldom repeat a shape, so that many only fill memory.
SHAPES_KEPT = {"LRU_CACHE_CAPACITY": "64", "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64"}


def keep_few_shapes() -> None:
    """It counts only before the process's first product."""
    for variable, count in SHAPES_KEPT.items() if fast.enabled() else []:
        os.environ.setdefault(variable, count)


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return fast.enabled() and device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def in_bf16(model: Any) -> Any:
    """Have this `LanguageModel` multiply in bf16, if that is faster here. Returns it."""
    head = model.network.get_output_embeddings()
    plain = attention.takes_trees(model.network) and type(head) is torch.nn.Linear
    if plain and model.network.dtype == torch.float32 and has_bf16(model.device):
        model.centre_output()
        model.mixed = True
    return model


@contextmanager
def autocast(network: Any, mixed: bool) -> Iterator[None]:
    """In a bf16 model, multiply by the fp32 adapters in bf16 too. If `mixed`, by every weight."""
    from peft.helpers import disable_input_dtype_casting

    half = fast.enabled() and (mixed or network.dtype == torch.bfloat16)
    with (
        torch.autocast(network.device.type, torch.bfloat16, enabled=half),
        disable_input_dtype_casting(network, active=half),
    ):
        yield
