"""Log-probabilities and hidden states of responses, with gradients if they are enabled."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from privlab.lm.model import Example, LanguageModel, widened

TOKENS_PER_PASS = 1024
PADDING_PER_PASS = 64  # about what one more pass costs, in tokens


def _passes(lengths: list[int]) -> Iterator[list[int]]:
    """Group positions by length, starting a new group where that is cheaper than padding."""
    group: list[int] = []
    for i in sorted(range(len(lengths)), key=lambda i: -lengths[i]):
        if group:
            width, waiting = lengths[group[0]], sum(n <= lengths[i] for n in lengths)
            too_wide = (width - lengths[i]) * waiting > 2 * PADDING_PER_PASS
            if too_wide or width * (len(group) + 1) > TOKENS_PER_PASS:
                yield group
                group = []
        group.append(i)
    if group:
        yield group


def per_response(
    model: LanguageModel,
    examples: Sequence[Example],
    compute: Callable[[Tensor, Tensor, Tensor], Tensor],
    one_pass: bool = False,
) -> list[Tensor]:
    """Call `compute(inputs, where, targets)` on batches, and split its rows among the examples."""
    results: dict[int, Tensor] = {}
    lengths = [len(e.prompt) + len(e.response) for e in examples]
    for group in [list(range(len(examples)))] if one_pass else _passes(lengths):
        chosen = [examples[i] for i in group]
        # Padding goes on the right, where causal attention never looks, so it needs no mask.
        tokens = pad_sequence([torch.tensor(e.prompt + e.response) for e in chosen], True)
        where = torch.zeros_like(tokens, dtype=torch.bool)
        for row, (prompt, response) in enumerate(chosen):
            where[row, len(prompt) : len(prompt) + len(response)] = True
        tokens, where = tokens.to(model.device), where.to(model.device)
        with model.computing():
            values = compute(tokens[:, :-1], where[:, 1:], tokens[where])
        results.update(zip(group, values.split([len(e.response) for e in chosen]), strict=True))
    return [results[i] for i in range(len(examples))]


def log_probs(
    model: LanguageModel, examples: Sequence[Example], one_pass: bool = False
) -> list[Tensor]:
    """For each example, log π of each token of its response.

    With `one_pass`, row i of the only batch is example i, as per-record gradients need.
    """

    def compute(inputs: Tensor, where: Tensor, targets: Tensor) -> Tensor:
        with model.projecting(where):
            logits = model.network(input_ids=inputs, use_cache=False).logits[0]
        return -cross_entropy(widened(logits), targets, reduction="none")

    return per_response(model, examples, compute, one_pass)


def nll(model: LanguageModel, examples: Sequence[Example]) -> Tensor:
    """The usual fine-tuning loss: minus the mean log-probability of all the responses' tokens."""
    return -torch.cat(log_probs(model, examples)).mean()


def hidden_states(model: LanguageModel, examples: Sequence[Example], layer: int) -> list[Tensor]:
    """For each example, the (response tokens, width) states after `layer` blocks."""

    def compute(inputs: Tensor, where: Tensor, _: Tensor) -> Tensor:
        with model.projecting(torch.zeros_like(where)):
            output = model.network(input_ids=inputs, use_cache=False, output_hidden_states=True)
        return widened(output.hidden_states[layer][where])

    return per_response(model, examples, compute)


def final_states(model: LanguageModel, examples: Sequence[Example]) -> list[Tensor]:
    """For each example, the state from which each response token is predicted. In one pass."""

    def compute(inputs: Tensor, where: Tensor, _: Tensor) -> Tensor:
        return widened(model.trunk()(input_ids=inputs, use_cache=False).last_hidden_state[where])

    return per_response(model, examples, compute, one_pass=True)
