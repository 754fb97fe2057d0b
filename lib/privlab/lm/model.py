"""A causal language model with its tokenizer and, optionally, one LoRA adapter.

peft is imported where it is used: that takes seconds, and notebook 00 has no need of it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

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
    # Keep nothing of a pass for the backward one, but run it again then. So a batch's gradient
    # accumulates pass by pass, whatever the loss, in the memory of one.
    frugal: bool = False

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
        from privlab.lm.adapters import adapted

        self.network = adapted(self.network, rank, within, seed)

    def copy(self) -> "LanguageModel":
        """Another model with the same weights. The frozen ones are shared, and take no memory."""
        frozen = {id(p): p for p in self.network.parameters() if not p.requires_grad}
        return deepcopy(self, frozen)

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
        # Left to decide this for itself, peft asks the Hub.
        options = {"save_embedding_layers": False} if hasattr(self.network, "peft_config") else {}
        self.network.save_pretrained(folder, **options)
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

    def logits(self, inputs: dict[str, Any], places: Tensor) -> Tensor:
        """(places, vocabulary), for these places of the flattened input alone.

        Hooking the output layer keeps whatever an architecture does to its logits afterwards.
        """
        head = self.network.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, given: given[0].flatten(0, 1)[None, places]):
            return widened(self.network(**inputs).logits.squeeze(0))


def widened(values: Tensor) -> Tensor:
    """At least single precision, for softmaxes and sums."""
    return values.to(torch.promote_types(values.dtype, torch.float32))
