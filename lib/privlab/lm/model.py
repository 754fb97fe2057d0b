"""A causal language model with its tokenizer and, optionally, one LoRA adapter.

peft is imported where it is used: that takes seconds, and notebook 00 has no need of it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D

Weights = dict[str, Tensor]


class Example(NamedTuple):
    """Token ids. Only the response is scored, and the prompt may not be empty."""

    prompt: tuple[int, ...]
    response: tuple[int, ...]


@dataclass(eq=False)
class LanguageModel:
    network: Any  # a transformers model, or peft's wrapper of one
    tokenizer: Any
    revision: str  # identifies the frozen weights and the tokenizer
    mixed: bool = False  # fp32 weights, which can all be trained, but multiplied in bf16

    def cache_key(self) -> tuple[Any, ...]:
        """What a cached stage depends on. A stage that uses the adapter must set its weights."""
        shapes = [(name, tuple(weight.shape)) for name, weight in self.trainable().items()]
        return self.revision, str(self.network.dtype), self.mixed, self.device.type, shapes

    @property
    def device(self) -> torch.device:
        return self.network.device

    def trunk(self) -> Any:
        """The network without its output layer."""
        plain = self.network
        return (plain.get_base_model() if hasattr(plain, "peft_config") else plain).base_model

    def centre_output(self) -> None:
        """Subtract the mean logit from all, which changes no probability.

        GPT-2's logits lie near −70, where bf16 would round them to the nearest half.
        """
        head = self.network.get_output_embeddings()
        weight = widened(head.weight.detach())
        head.weight = torch.nn.Parameter((weight - weight.mean(dim=0)).to(head.weight.dtype))

    def end_tokens(self) -> set[int]:
        """A chat model may have several ways to stop."""
        ends = self.network.generation_config.eos_token_id
        return {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}

    def encode(self, text: str) -> tuple[int, ...]:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def prompt(self, text: str) -> tuple[int, ...]:
        """The tokens of a text that starts a sequence, with any that the model expects first."""
        first = self.tokenizer.bos_token_id
        tokens = self.encode(text)
        expected = self.tokenizer.encode("a")[0] == first
        return (first, *tokens) if expected and tokens[:1] != (first,) else tokens

    def chat(self, message: str) -> str:
        """A user's message in the model's chat template, or in a plain one if it has none."""
        if not self.tokenizer.chat_template:
            return f"User: {message}\nAssistant:"
        turns = [{"role": "user", "content": message}]
        return self.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)

    def example(self, prompt: str, response: str, end: bool = True) -> Example:
        ending = (self.tokenizer.eos_token_id,) if end else ()
        return Example(self.prompt(prompt), self.encode(response) + ending)

    def add_lora(self, rank: int, within: str = "", seed: int = 0) -> None:
        """Freeze the model, and adapt each linear layer whose name contains `within`."""
        import peft

        head = self.network.get_output_embeddings()
        layers = {
            name: layer
            for name, layer in self.network.named_modules()
            if isinstance(layer, torch.nn.Linear | Conv1D) and layer is not head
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
        self.network = peft.get_peft_model(self.network, config).eval()

    def trainable(self) -> Weights:
        return {name: p for name, p in self.network.named_parameters() if p.requires_grad}

    def weights(self) -> Weights:
        """A copy of the trainable weights."""
        return {name: p.detach().cpu().clone() for name, p in self.trainable().items()}

    @torch.no_grad()
    def set_weights(self, weights: Weights) -> None:
        for name, parameter in self.trainable().items():
            parameter.copy_(weights[name])

    def save(self, folder: Path) -> None:
        """Write what plain peft (with an adapter) or transformers (without) can load."""
        self.network.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    @contextmanager
    def computing(self) -> Iterator[None]:
        """In a bf16 model, multiply by the fp32 adapters in bf16 too, which is much faster."""
        from peft.helpers import disable_input_dtype_casting

        half = self.mixed or self.network.dtype == torch.bfloat16
        with (
            torch.autocast(self.device.type, torch.bfloat16, enabled=half),
            disable_input_dtype_casting(self.network, active=half),
        ):
            yield

    @contextmanager
    def projecting(self, where: Any) -> Iterator[None]:
        """Compute logits only for `hidden[where]`: they come out as (1, positions, vocabulary).

        Hooking the output layer keeps whatever an architecture does to its logits afterwards.
        """
        head = self.network.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, inputs: inputs[0][where].contiguous()[None]):
            yield


def widened(values: Tensor) -> Tensor:
    """At least single precision, for softmaxes and sums."""
    return values.to(torch.promote_types(values.dtype, torch.float32))
