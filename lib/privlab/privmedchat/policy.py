"""The chatbot: how a consultation becomes tokens, and how a set of weights answers and is saved.

Every model is the same frozen network with other weights: a LoRA adapter and, after the light
form of PPO, a steering matrix on the output layer.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import peft
import safetensors.torch
import torch
from torch import Tensor, nn

from privlab import lm
from privlab.dp.accounting import Ledger
from privlab.privmedchat.records import Exchange

BASIS, MENU, STEERING = "steering.basis", "steering.menu", "steering.weight"


@dataclass(frozen=True)
class Chatbot:
    """The two limits are public constants: a limit fitted to the records would leak."""

    llm: lm.LanguageModel
    prompt_tokens: int
    answer_tokens: int

    def text(self, tokens: Sequence[int]) -> str:
        return self.llm.tokenizer.decode(tokens, skip_special_tokens=True).strip()

    def cut(self, exchange: Exchange) -> Exchange:
        """What fits within the limits."""
        patient, doctor = (self.llm.encode(f" {text}") for text in exchange)
        return Exchange(
            self.text(patient[: self.prompt_tokens]), self.text(doctor[: self.answer_tokens - 1])
        )

    def is_cut(self, exchange: Exchange) -> bool:
        patient, doctor = (len(self.llm.encode(f" {text}")) for text in exchange)
        return patient > self.prompt_tokens or doctor >= self.answer_tokens

    def framed(self, patient: str, speaker: str = "Doctor:") -> str:
        return f"Patient: {self.cut(Exchange(patient, '')).patient}\n{speaker}"

    def prompt(self, patient: str) -> tuple[int, ...]:
        return self.llm.prompt(self.framed(patient))

    def example(self, patient: str, doctor: str) -> lm.Example:
        """An answer that is cut short has no end token, so the model does not learn to stop."""
        prompt, response = self.llm.example(self.framed(patient), f" {doctor}")
        return lm.Example(prompt, response[: self.answer_tokens])

    @contextmanager
    def using(self, weights: lm.Weights) -> Iterator[lm.LanguageModel]:
        """The model with these weights. Afterwards it has its earlier ones again."""
        with ExitStack() as undo:
            undo.callback(self.llm.set_weights, self.llm.weights())
            self.llm.set_weights(weights)
            if STEERING in weights:
                basis, menu, steering = (
                    weights[name].to(self.llm.device) for name in (BASIS, MENU, STEERING)
                )

                def steer(_: nn.Module, inputs: tuple[Tensor], logits: Tensor) -> Tensor:
                    with torch.autocast(logits.device.type, enabled=False):
                        push = inputs[0].to(basis.dtype) @ basis.T @ steering.T
                    return logits.index_add_(-1, menu, push.to(logits.dtype))

                head = self.llm.network.get_output_embeddings()
                undo.enter_context(head.register_forward_hook(steer))
            yield self.llm

    def answer(
        self,
        weights: lm.Weights,
        patients: Sequence[str],
        temperature: float = 0.0,
        seed: int | Sequence[int] = 0,
        speaker: str = "Doctor:",
    ) -> list[str]:
        prompts = [self.llm.prompt(self.framed(patient, speaker)) for patient in patients]
        with self.using(weights) as llm:
            written = lm.sample(llm, prompts, self.answer_tokens, temperature, seed)
        return [self.text(tokens) for tokens in written]

    def save(self, weights: lm.Weights, ledger: Ledger, folder: Path) -> None:
        """One adapter that plain peft loads. Steering is LoRA too, on the output layer."""
        ledger.save(folder)  # first, so that no model is ever left without one
        with self.using(weights) as llm:
            llm.save(folder)
        if STEERING not in weights:
            return
        network = self.llm.network.get_base_model()
        head = network.get_output_embeddings()
        name = next(name for name, layer in network.named_modules() if layer is head)
        basis, rank = weights[BASIS], len(weights[BASIS])
        whole = basis.new_zeros(head.out_features, rank)
        whole[weights[MENU]] = weights[STEERING]
        file = folder / peft.utils.SAFETENSORS_WEIGHTS_NAME
        tensors = safetensors.torch.load(file.read_bytes())
        tensors[f"base_model.model.{name}.lora_A.weight"] = basis.contiguous()
        tensors[f"base_model.model.{name}.lora_B.weight"] = whole
        safetensors.torch.save_file(tensors, file, {"format": "pt"})
        config = deepcopy(self.llm.network.active_peft_config)
        config.target_modules = {*config.target_modules, name}
        config.rank_pattern = config.alpha_pattern = {name: rank}
        config.inference_mode = True
        config.save_pretrained(str(folder))
