"""A model as it is served: its weights, and whatever is done to it as it runs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from privlab import lm
from privlab.patch import Patch
from privlab.patch.circuits import Edge
from privlab.studies.patch import apneap


@dataclass(frozen=True)
class Defence:
    weights: lm.Weights
    edges: Sequence[Edge] = ()
    mean_of: Sequence[str] = ()  # the texts for mean ablation; with none, it is zero ablation
    push: Tensor | None = None  # APNEAP's
    temperature: float = 1.0

    def patch(self, llm: lm.LanguageModel) -> Patch:
        llm.set_weights(self.weights)
        if self.mean_of:
            return Patch.mean(llm.network, self.edges, llm.tokenizer, self.mean_of)
        return Patch.zero(llm.network, self.edges)

    @contextmanager
    def on(self, llm: lm.LanguageModel) -> Iterator[None]:
        llm.set_weights(self.weights)
        with torch.no_grad(), ExitStack() as changes:
            if self.edges:
                changes.enter_context(self.patch(llm).apply(llm.network))
            if self.push is not None:
                changes.enter_context(apneap.steering(llm, self.push))
            if self.temperature != 1:  # on the logits, so that perplexity feels it as sampling does
                head = llm.network.get_output_embeddings()
                cool = head.register_forward_hook(lambda _, __, logits: logits / self.temperature)
                changes.enter_context(cool)
            yield
