"""A causal language model with its tokenizer and, optionally, one LoRA adapter.

peft is imported where it is used: that takes seconds, and notebook 00 has no need of it.
"""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from privlab.lm.fast import attention, layers, precision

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
    gradient_checkpointing: bool = False

    def cache_key(self) -> tuple[Any, ...]:
        """What a cached stage depends on. A stage is given the trainable weights apart."""
        if not self.revision:  # a user's model, which no folder vouches for
            return self.network.state_dict(), self.tokenizer.get_vocab(), self.mixed
        shapes = [(name, tuple(weight.shape)) for name, weight in self.trainable().items()]
        return self.revision, str(self.network.dtype), self.mixed, self.device.type, shapes

    @property
    def device(self) -> torch.device:
        return self.network.device

    @property
    def bos(self) -> str:
        """The special token that comes before a document: all that a model needs to start one."""
        return self.tokenizer.bos_token or self.tokenizer.eos_token

    def trunk(self) -> Any:
        """The network without its output layer."""
        plain = self.network
        return (plain.get_base_model() if hasattr(plain, "peft_config") else plain).base_model

    def centre_output(self) -> None:
        """Subtract the mean logit from all, which changes no probability.

        GPT-2's logits lie near −70, where bf16 would round them to the nearest half. A model
        that caps its logits, as Gemma 2 does, is left alone: a shift would change what is capped.
        """
        settings = vars(self.network.config.get_text_config())
        if any(
            value for name, value in settings.items() if re.match("(final_)?logits?_soft", name)
        ):
            return
        head = self.network.get_output_embeddings()
        weight = upcast(head.weight.detach())
        head.weight = torch.nn.Parameter((weight - weight.mean(dim=0)).to(head.weight.dtype))

    def freeze_vocabulary(self) -> None:
        """Leave the blocks alone trainable, as the embeddings would double the cost of a step."""
        self.centre_output()
        self.gradient_checkpointing = False  # a pass that ran again would lack the first's hooks
        head = self.network.get_output_embeddings()
        for layer in self.network.modules():
            if isinstance(layer, torch.nn.Embedding) or layer is head:
                layer.requires_grad_(False)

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
        from privlab.lm.lora import adapted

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

    @contextmanager
    def using(self, weights: Weights) -> Iterator["LanguageModel"]:
        """Run, or train, a copy of these weights. The model then gets its own back."""
        everything = self.network.named_parameters()
        parameters = {name: p for name, p in everything if p.requires_grad or name in weights}
        own = {name: parameter.data for name, parameter in parameters.items()}
        try:
            for name, parameter in parameters.items():
                parameter.data = torch.empty_like(own[name]).copy_(weights[name].detach())
            yield self
        finally:
            for name, parameter in parameters.items():
                parameter.data = own[name]

    def export(self) -> Any:
        """A stock transformers model, or peft's if there is an adapter. It shares no memory."""
        from privlab.lm.fast import lora

        network = deepcopy(self.network)
        attention.remove(network)
        lora.remove(network)
        if network.config.tie_word_embeddings:  # `centre_output` parts them
            network.get_output_embeddings().weight = network.get_input_embeddings().weight
        return network

    def save(self, folder: Path, weights: Weights | None = None) -> None:
        """Write what plain peft (with an adapter) or transformers (without) can load."""
        with self.using(weights or self.weights()):
            if hasattr(self.network, "peft_config"):  # left to decide this, peft asks the Hub
                self.network.save_pretrained(folder, save_embedding_layers=False)
            else:
                self.export().save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    def autocast(self) -> AbstractContextManager[None]:
        return precision.autocast(self.network, self.mixed)

    def logits(self, inputs: dict[str, Any], places: Tensor) -> Tensor:
        """(places, vocabulary), for these places of the flattened input alone."""
        return upcast(layers.logits_at(self.network, inputs, places))


def upcast(values: Tensor) -> Tensor:
    """At least single precision, for softmaxes and sums."""
    return values.to(torch.promote_types(values.dtype, torch.float32))
