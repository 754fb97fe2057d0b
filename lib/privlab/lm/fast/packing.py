"""Matrices laid out for the processor once, for all the steps of a batch's generation.

An ordinary product rearranges its matrix at every call. With one token from each of a few dozen
texts, that can take as long as the multiplying.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from privlab.lm import fast
from privlab.lm.batching import TOKENS_PER_PASS
from privlab.lm.model import LanguageModel

MIN_ROWS, MIN_STEPS = 4, 8  # with fewer, the copying is not repaid


def possible(model: LanguageModel) -> bool:
    """Only on x86, where it was measured, and for a model small enough to be held twice."""
    half = model.mixed or model.network.dtype == torch.bfloat16
    return (
        not model.gradient_checkpointing
        and model.device.type == "cpu"
        and (half or model.network.dtype == torch.float32)
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        and (not half or torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )


@contextmanager
def scoring(model: LanguageModel, tokens: int) -> Iterator[None]:
    """For a long run of scoring. On AMD's processors oneDNN's products are the faster by far."""
    passes = tokens // TOKENS_PER_PASS if fast.enabled() else 0
    with model.autocast(), packed(model, TOKENS_PER_PASS, passes):
        yield


@contextmanager
def packed(model: LanguageModel, rows: int, steps: int) -> Iterator[None]:
    """For inference alone: no gradient flows, and a change to the weights goes unseen."""
    with ExitStack() as undo:
        if rows >= MIN_ROWS and steps >= MIN_STEPS and possible(model):
            for layer in model.network.modules():
                if type(layer) in (torch.nn.Linear, Conv1D):
                    layer.forward = _product(layer, rows)  # so the layer's hooks still run
                    undo.callback(delattr, layer, "forward")
        yield


def _product(layer: Any, rows: int) -> Callable[[Tensor], Tensor]:
    """By the two oneDNN operators that torch's own compiler uses for frozen weights."""
    dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") else layer.weight.dtype
    bias = None if layer.bias is None else layer.bias.to(dtype)

    @cache  # at the first call, as some generation never reaches the output layer
    def matrix() -> Tensor:
        weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight  # (out, in)
        return torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), rows)

    return lambda x: torch.ops.mkldnn._linear_pointwise(x.to(dtype), matrix(), bias, "none", [], "")
