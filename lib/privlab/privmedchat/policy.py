"""The chatbot: how a consultation becomes tokens, and how a set of weights answers.

Every model is the same frozen network with other weights: a LoRA adapter and, after the light
form of PPO, a steering matrix on the output layer.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import peft
import torch
from torch import Tensor, nn

from privlab import lm
from privlab.lm.batching import Tokens
from privlab.privmedchat.records import Exchange

BASIS, VOCAB, STEERING = "steering.basis", "steering.vocab", "steering.weight"
FRIEND = "Friend, giving brief general advice"
REQUEST = (
    "You are a friend with no medical training. Give brief general advice, in one or two sentences."
)


class Rollouts(NamedTuple):
    """What PPO's snapshot of the policy wrote. Each tensor is (rollouts, tokens), right-padded."""

    responses: list[Tokens]
    logp: Tensor  # log π, with gradients
    old_logp: Tensor  # under the snapshot
    reference_logp: Tensor  # under the model that PPO started from
    values: Tensor  # the critic's, before each token, with gradients


@dataclass(frozen=True)
class Chatbot:
    """The two limits are public constants: a limit fitted to the records would leak."""

    llm: lm.LanguageModel
    max_prompt_tokens: int
    max_new_tokens: int
    chat: bool = False  # whether prompts take the model's chat template, or a plain frame

    def text(self, tokens: Sequence[int]) -> str:
        return self.llm.tokenizer.decode(tokens, skip_special_tokens=True).strip()

    def truncate(self, exchange: Exchange) -> Exchange:
        patient, doctor = (self.llm.encode(f" {text}") for text in exchange)
        patient, doctor = patient[: self.max_prompt_tokens], doctor[: self.max_new_tokens - 1]
        return Exchange(self.text(patient), self.text(doctor))

    def is_too_long(self, exchange: Exchange) -> bool:
        patient, doctor = (len(self.llm.encode(f" {text}")) for text in exchange)
        return patient > self.max_prompt_tokens or doctor >= self.max_new_tokens

    def framed(self, patient: str, non_expert: bool = False) -> str:
        """With `non_expert`, the prompt asks for brief general advice, and not a doctor's."""
        message = self.truncate(Exchange(patient, "")).patient
        if not self.chat:
            return f"Patient: {message}\n{FRIEND if non_expert else 'Doctor'}:"
        return self.llm.chat(f"{REQUEST}\n\n{message}" if non_expert else message)

    def prompt(self, patient: str, non_expert: bool = False) -> Tokens:
        return self.llm.prompt(self.framed(patient, non_expert))

    def example(self, patient: str, doctor: str) -> lm.Example:
        """An answer that is cut short has no end token, so the model does not learn to stop."""
        answer = doctor if self.chat else f" {doctor}"
        prompt, response = self.llm.example(self.framed(patient), answer)
        return lm.Example(prompt, response[: self.max_new_tokens])

    @contextmanager
    def using(self, weights: lm.Weights) -> Iterator[lm.LanguageModel]:
        """As `LanguageModel.using`, with the steering matrix if the weights have one."""
        parts = [weights[n].to(self.llm.device) for n in (BASIS, VOCAB, STEERING) if n in weights]

        def steer(_: nn.Module, inputs: tuple[Tensor], logits: Tensor) -> Tensor:
            basis, vocab, steering = parts
            with torch.autocast(logits.device.type, enabled=False):
                push = inputs[0].to(basis.dtype) @ basis.T @ steering.T
            return logits.index_add_(-1, vocab, push.to(logits.dtype))

        head = self.llm.network.get_output_embeddings()
        with self.llm.using(weights), head.register_forward_hook(steer) if parts else nullcontext():
            yield self.llm

    def generate(
        self,
        weights: lm.Weights,
        patients: Sequence[str],
        temperature: float = 0.0,
        seed: int | Sequence[int] = 0,
        non_expert: bool = False,
    ) -> list[str]:
        prompts = [self.prompt(patient, non_expert) for patient in patients]
        with self.using(weights) as llm:
            responses = lm.sample(llm, prompts, self.max_new_tokens, temperature, seed)
        return [self.text(tokens) for tokens in responses]

    def export(self, weights: lm.Weights) -> Any:
        """A stock peft model with one adapter. Steering is LoRA too, on the output layer."""
        with self.llm.using(weights):
            model = self.llm.export()
        if STEERING not in weights:
            return model
        config, network = model.active_peft_config, model.unload()
        head, rank = network.get_output_embeddings(), len(weights[BASIS])
        name = next(name for name, layer in network.named_modules() if layer is head)
        # Untied, so that merging the adapter cannot change the input embeddings.
        head.weight = nn.Parameter(head.weight.detach().clone(), requires_grad=False)
        network.config.tie_word_embeddings = False
        config.target_modules = {*config.target_modules, name}
        config.rank_pattern = config.alpha_pattern = {name: rank}
        # peft draws weights that we replace, and warns that GPT-2 transposes all but this layer.
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            model = peft.get_peft_model(network, config).eval()
        up = weights[BASIS].new_zeros(head.out_features, rank)
        up[weights[VOCAB]] = weights[STEERING]
        pair = {"A": weights[BASIS], "B": up}
        added = {f"base_model.model.{name}.lora_{n}.default.weight": w for n, w in pair.items()}
        model.load_state_dict(weights | added, strict=False)
        return model
