"""Batched generation. Texts that start alike share that work, and a finished one costs nothing."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from privlab.lm import packing
from privlab.lm.batching import Tokens
from privlab.lm.kv_cache import Rows, settled
from privlab.lm.model import LanguageModel
from privlab.progress import track

# Given the network's output, each unfinished response's row in it, which responses those are, and
# the step: their next tokens.
Pick = Callable[[Tensor, list[int], list[int], int], Tensor]
CACHED_TOKENS = 16_384  # in one batch's key-value cache, at most
BLOCK = 64  # tokens of the vocabulary


def choose(logits: Tensor, temperature: Tensor, uniform: Tensor) -> Tensor:
    """A token for each row: the likeliest at temperature 0, else drawn by inverting the CDF.

    `torch.multinomial` gives the same distribution, but takes twenty times as long on a CPU.
    """
    if not (hot := temperature > 0).all():
        tokens = logits.argmax(dim=1)
        if hot.any():
            tokens[hot] = choose(logits[hot], temperature[hot], uniform[hot])
        return tokens
    tempered = logits if (temperature == 1).all() else logits / temperature[:, None]
    cumulative = tempered.softmax(dim=1).cumsum_(dim=1)
    return torch.searchsorted(cumulative, (1 - uniform[:, None]) * cumulative[:, -1:])[:, 0]


def likeliest(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`logits.topk(k)`, but faster on a CPU: it searches the k best blocks, and the odd end."""
    columns = torch.arange(logits.shape[1], device=logits.device).expand_as(logits)
    if (whole := logits.shape[1] // BLOCK) > k:
        blocks = logits.unfold(1, BLOCK, BLOCK).amax(dim=2).topk(k).indices
        within = BLOCK * blocks[..., None] + columns[0, :BLOCK]
        columns = torch.cat([within.flatten(1), columns[:, whole * BLOCK :]], dim=1)
    best, which = logits.gather(1, columns).topk(min(k, logits.shape[1]))
    return best, columns.gather(1, which)


@torch.inference_mode()
def decode(
    model: LanguageModel, prompts: Sequence[Tokens], steps: int, pick: Pick, states: bool = False
) -> list[Tokens]:
    """One batch. With `states`, `pick` gets final hidden states, and no logits are computed."""
    with model.computing(), packing.packed(model, len(prompts), steps):
        return _decode(Rows(model, states), prompts, steps, pick)


def _decode(rows: Rows, prompts: Sequence[Tokens], steps: int, pick: Pick) -> list[Tokens]:
    unique = {prompt: i for i, prompt in enumerate(dict.fromkeys(prompts))}
    ends = rows.model.end_tokens()
    last = rows.start(list(unique), len(prompts), steps)
    live = list(range(len(prompts)))  # the responses that have not ended
    places = [unique[prompt] for prompt in prompts]  # and each one's row in the network's batch
    responses: list[list[int]] = [[] for _ in prompts]
    for step in range(steps):
        going = {}  # by response: its row, and its next token
        tokens = pick(last, places, live, step).tolist()
        for i, place, token in zip(live, places, tokens, strict=True):
            responses[i].append(token)
            if token not in ends:
                going[i] = place, token
        if not going or step == steps - 1:
            break
        branches = settled(list(dict.fromkeys(going.values())))
        live, places = list(going), list(map(branches.index, going.values()))
        last = rows.extend(branches)
    return list(map(tuple, responses))


def draws(seeds: Sequence[int], steps: int) -> Tensor:
    """(seeds, steps) uniform numbers. A row depends on its own seed alone."""
    rows = [np.random.default_rng(seed).random(steps, dtype=np.float32) for seed in seeds]
    return torch.from_numpy(np.array(rows))


def sample(
    model: LanguageModel,
    prompts: Sequence[Tokens],
    most_tokens: int,
    temperature: float | Sequence[float] = 0.0,
    seed: int | Sequence[int] = 0,
    top_k: int | None = None,
) -> list[Tokens]:
    """Each prompt's continuation, with its end token if it reached one. Temperature 0 is greedy.

    With a seed for each prompt, a continuation does not depend on which other prompts there are.
    """
    if not prompts:
        return []
    # Each row has its own random numbers, so how the rows are batched changes nothing.
    if isinstance(seed, Sequence):
        uniform = draws(seed, most_tokens)
    else:
        random = torch.Generator().manual_seed(seed)
        uniform = torch.rand(len(prompts), most_tokens, generator=random)
    uniform = uniform.to(model.device)
    heat = torch.tensor(temperature, device=model.device).float().expand(len(prompts))
    order = torch.tensor(sorted(range(len(prompts)), key=lambda i: (len(prompts[i]), prompts[i])))
    tokens = len(prompts) * (max(map(len, prompts)) + most_tokens)

    def answer(batch: list[int]) -> list[Tokens]:
        def pick(logits: Tensor, places: list[int], live: list[int], step: int) -> Tensor:
            rows = [batch[row] for row in live]
            if top_k is None:
                each = logits if places == list(range(len(logits))) else logits[places]
                return choose(each, heat[rows], uniform[rows, step])
            best, which = (part[places] for part in likeliest(logits, top_k))
            return which.gather(1, choose(best, heat[rows], uniform[rows, step])[:, None])[:, 0]

        return decode(model, [prompts[i] for i in batch], most_tokens, pick)

    responses: dict[int, Tokens] = {}
    parts = order.chunk(1 + tokens // CACHED_TOKENS)
    for part in track(parts, "sampling") if len(parts) > 1 else parts:
        responses.update(zip(part.tolist(), answer(part.tolist()), strict=True))
    return [responses[i] for i in range(len(prompts))]


def write(model: LanguageModel, prompts: Sequence[str], most_tokens: int, **how: Any) -> list[str]:
    """`sample`, from texts to texts."""
    written = sample(model, [model.prompt(prompt) for prompt in prompts], most_tokens, **how)
    return [model.tokenizer.decode(tokens, skip_special_tokens=True) for tokens in written]
