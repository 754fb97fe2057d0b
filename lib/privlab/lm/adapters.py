"""LoRA, by peft. Importing this takes seconds."""

from typing import Any

import peft
import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D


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


def adapted(network: Any, rank: int, within: str, seed: int) -> Any:
    head = network.get_output_embeddings()
    layers = {
        name: layer
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Linear | Conv1D) and layer is not head
    }
    config = peft.LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=[name for name in layers if within in name] or list(layers),
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in layers.values()),
        task_type="CAUSAL_LM",
    )
    torch.manual_seed(seed)
    # peft keeps adapters in fp32. In bf16, or merged into it, small updates round away.
    network = peft.get_peft_model(network, config).eval()
    for layer in network.modules():
        if type(layer) is peft.tuners.lora.Linear:
            layer.__class__ = _Lean
    return network
