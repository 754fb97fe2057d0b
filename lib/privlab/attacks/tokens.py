"""What a model makes of each token of a text, however long that text is."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from privlab import lm
from privlab.lm.fast import packing
from privlab.lm.scoring import Inputs, per_response
from privlab.progress import track

MAX_WINDOW = 2048  # tokens
WINDOWS_AT_ONCE = 64
ROWS_AT_ONCE = 16  # of logits, so that they stay in the processor's cache
# The columns of `predictions`.
LOG_P, STANDARD, GREEDY, RIVAL = range(4)


def window_of(model: lm.LanguageModel) -> int:
    config = model.network.config.get_text_config()
    return min(getattr(config, "max_position_embeddings", None) or MAX_WINDOW, MAX_WINDOW)


def windows(example: lm.Example, size: int) -> Iterator[lm.Example]:
    """Each token of the response is scored once, after at least half a window or all before it."""
    tokens, done = example.prompt + example.response, len(example.prompt)
    while done < len(tokens):
        start = 0 if done < size else done - size // 2
        yield lm.Example(tokens[start:done], tokens[done : start + size])
        done = start + size


@torch.no_grad()
def _each_token(
    model: lm.LanguageModel,
    examples: Sequence[lm.Example],
    label: str,
    read: Callable[[Tensor, Tensor], Tensor],
) -> list[np.ndarray]:
    """`read(log-probabilities, targets)` gives a row for each token of the responses."""

    def compute(inputs: Inputs, places: Tensor, targets: Tensor) -> Tensor:
        logits = model.logits(inputs, places)  # (tokens, vocabulary)
        parts = zip(logits.split(ROWS_AT_ONCE), targets.split(ROWS_AT_ONCE), strict=True)
        return torch.cat([read(some.log_softmax(dim=1), its) for some, its in parts])

    cut = [list(windows(example, window_of(model))) for example in examples]
    flat, found = [window for its in cut for window in its], []
    with packing.scoring(model, sum(len(window.response) for window in flat)):
        for first in track(range(0, len(flat), WINDOWS_AT_ONCE), label):
            scored = per_response(model, flat[first : first + WINDOWS_AT_ONCE], compute)
            found += [rows.cpu().double().numpy() for rows in scored]
    parts = iter(found)
    return [np.concatenate([next(parts) for _ in its]) for its in cut]


def _own(every: Tensor, targets: Tensor) -> Tensor:
    return every.gather(1, targets[:, None])[:, 0]


def mean_losses(model: lm.LanguageModel, examples: Sequence[lm.Example], label: str) -> np.ndarray:
    return np.array([-each.mean() for each in _each_token(model, examples, label, _own)])


def _summary(every: Tensor, targets: Tensor) -> Tensor:
    own, every = _own(every, targets), every.clamp_(min=-1e4)  # a banned token has log p = −∞
    weighted = every.exp().mul_(every)
    mean = weighted.sum(dim=1)
    variance = weighted.mul_(every).sum(dim=1) - mean.square()
    best, rival = every.scatter_(1, targets[:, None], -torch.inf).max(dim=1)
    standard = (own - mean) / variance.clamp(min=1e-12).sqrt()
    return torch.stack([own, standard, (own > best).to(own), rival.to(own)], dim=1)


# For each example, (tokens, 4): log p; the same in deviations from its mean at that position;
# whether greedy decoding would write this token; and the likeliest other token.
predictions = partial(_each_token, label="scoring", read=_summary)
