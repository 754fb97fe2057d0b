"""LoRA, by peft. Importing this takes seconds."""

from typing import Any

import peft
import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from privlab.lm.fast import lora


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
    lora.install(network)
    return network
