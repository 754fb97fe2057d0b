"""Log-probabilities and hidden states of responses, with gradients if they are enabled."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from privlab.lm import batching
from privlab.lm.fast import trees
from privlab.lm.model import Example, LanguageModel, upcast

Inputs = dict[str, Any]


def per_response(
    model: LanguageModel,
    examples: Sequence[Example],
    compute: Callable[[Inputs, Tensor, Tensor], Tensor],
    one_pass: bool = False,
) -> list[Tensor]:
    """Call `compute(inputs, places, targets)` on batches, and split its rows among the examples.

    Each of the responses' tokens, `targets`, is predicted from one of `places` in the flattened
    input. With `one_pass`, row i of the only batch is example i, as per-record gradients need.
    """

    def run(batch: batching.Batch, chosen: list[Example]) -> Tensor:
        places = [
            its[len(e.prompt) - 1 :][: len(e.response)]
            for its, e in zip(batch.places, chosen, strict=True)
        ]
        targets = places[0].new_tensor([token for e in chosen for token in e.response])
        with model.autocast():
            return compute(batch.inputs | {"use_cache": False}, torch.cat(places), targets)

    rows = [example.prompt + example.response[:-1] for example in examples]
    if one_pass:
        passes = iter([(list(range(len(rows))), batching.padded(model.network, rows))])
    else:
        passes = trees.batches(model.network, rows)
    results: dict[int, Tensor] = {}
    for group, batch in passes:
        chosen = [examples[i] for i in group]
        if model.gradient_checkpointing and torch.is_grad_enabled() and not one_pass:
            values = checkpoint(run, batch, chosen, use_reentrant=False)
        else:
            values = run(batch, chosen)
        results.update(zip(group, values.split([len(e.response) for e in chosen]), strict=True))
    return [results[i] for i in range(len(examples))]


def log_probs(
    model: LanguageModel, examples: Sequence[Example], one_pass: bool = False
) -> list[Tensor]:
    """For each example, log π of each token of its response."""

    def compute(inputs: Inputs, places: Tensor, targets: Tensor) -> Tensor:
        distinct, which = places.unique(return_inverse=True)
        return model.logits(inputs, distinct).log_softmax(dim=1)[which, targets]

    return per_response(model, examples, compute, one_pass)


def next_logits(model: LanguageModel, prompt: tuple[int, ...]) -> Tensor:
    """(vocabulary,) for the token after `prompt`."""
    asked = [Example(prompt, prompt[-1:])]
    return per_response(model, asked, lambda inputs, places, _: model.logits(inputs, places))[0][0]


def mean_losses(model: LanguageModel, examples: Sequence[Example]) -> np.ndarray:
    """Each response's loss per token."""
    return np.array([-tokens.mean().item() for tokens in log_probs(model, examples)])


def nll(model: LanguageModel, examples: Sequence[Example]) -> Tensor:
    """The usual fine-tuning loss: minus the mean log-probability of all the responses' tokens."""
    return -torch.cat(log_probs(model, examples)).mean()


def hidden_states(model: LanguageModel, examples: Sequence[Example], layer: int) -> list[Tensor]:
    """For each example, the (response tokens, width) states after `layer` blocks."""

    def compute(inputs: Inputs, places: Tensor, _: Tensor) -> Tensor:
        states = model.trunk()(**inputs, output_hidden_states=True).hidden_states[layer]
        return upcast(states.flatten(0, 1)[places])

    return per_response(model, examples, compute)


def final_states(
    model: LanguageModel, examples: Sequence[Example], one_pass: bool = False
) -> list[Tensor]:
    """For each example, the state from which each response token is predicted."""

    def compute(inputs: Inputs, places: Tensor, _: Tensor) -> Tensor:
        return upcast(model.trunk()(**inputs).last_hidden_state.flatten(0, 1)[places])

    return per_response(model, examples, compute, one_pass)
