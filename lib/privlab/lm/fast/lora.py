"""A LoRA layer that makes fewer passes over memory than peft's."""

from typing import Any

import peft
from torch import Tensor

from privlab.lm import fast


class _Lean(peft.tuners.lora.Linear):
    """Scales the narrow product rather than the wide one, which saves two passes over memory."""

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self.disable_adapters or self.merged:
            return super().forward(x, *args, **kwargs)
        (name,) = self.active_adapters
        down: Any = self.lora_A[name]
        narrow = down(self._cast_input_dtype(x, down.weight.dtype)) * self.scaling[name]
        plain = self.base_layer(x)
        return (plain + self.lora_B[name](narrow)).to(plain.dtype)


def install(network: Any) -> None:
    for layer in network.modules():
        if fast.enabled() and type(layer) is peft.tuners.lora.Linear:
            layer.__class__ = _Lean


def remove(network: Any) -> None:
    for layer in network.modules():
        if type(layer).__module__ == __name__:
            layer.__class__ = peft.tuners.lora.Linear
