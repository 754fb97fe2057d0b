"""Batched generation, in which each text has its own random numbers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from privlab.lm import fast
from privlab.lm.batching import Tokens
from privlab.lm.fast import kv_cache, layers
from privlab.lm.model import LanguageModel, upcast
from privlab.progress import track

# Given the network's output, each unfinished response's row in it, which responses those are, and
# the step: their next tokens.
Pick = Callable[[Tensor, list[int], list[int], int], Tensor]
CACHED_TOKENS = 16_384  # in one batch's key-value cache, at most


def choose(logits: Tensor, temperature: Tensor, uniform: Tensor) -> Tensor:
    """A token for each row: the likeliest at temperature 0, else drawn by inverting the CDF."""
    if not (hot := temperature > 0).all():
        tokens = layers.argmax(logits)
        if hot.any():
            tokens[hot] = choose(logits[hot], temperature[hot], uniform[hot])
        return tokens
    tempered = logits if (temperature == 1).all() else logits / temperature[:, None]
    cumulative = tempered.softmax(dim=1).cumsum_(dim=1)
    return torch.searchsorted(cumulative, (1 - uniform[:, None]) * cumulative[:, -1:])[:, 0]


@torch.inference_mode()
def decode(
    model: LanguageModel, prompts: Sequence[Tokens], steps: int, pick: Pick, states: bool = False
) -> list[Tokens]:
    """One batch. With `states`, `pick` gets final hidden states, and no logits are computed."""
    if fast.enabled():
        return kv_cache.decode(model, prompts, steps, pick, states)
    rows = [torch.tensor(prompt, device=model.device) for prompt in prompts]
    tokens = pad_sequence(rows, True, padding_side="left")  # (texts, tokens)
    mask = pad_sequence(list(map(torch.ones_like, rows)), True, padding_side="left")
    responses: list[Tokens] = [() for _ in prompts]
    live, ends, cache = list(range(len(prompts))), model.end_tokens(), None
    for step in range(steps):
        output = (model.trunk() if states else model.network)(
            input_ids=tokens,
            attention_mask=mask,
            position_ids=(mask.cumsum(dim=1) - 1).clamp(min=0)[:, -tokens.shape[1] :],
            past_key_values=cache,
            use_cache=True,
        )
        last = output.last_hidden_state[:, -1] if states else upcast(output.logits[:, -1])
        tokens, cache = torch.zeros_like(tokens[:, :1]), output.past_key_values
        tokens[live, 0], mask = pick(last, live, live, step).to(tokens), pad(mask, (0, 1), value=1)
        for i in live:
            responses[i] += (int(tokens[i]),)
        if not (live := [i for i in live if responses[i][-1] not in ends]):
            break
    return responses


def draws(seeds: Sequence[int], steps: int) -> Tensor:
    """(seeds, steps) uniform numbers. A row depends on its own seed alone."""
    rows = [np.random.default_rng(seed).random(steps, dtype=np.float32) for seed in seeds]
    return torch.from_numpy(np.array(rows))


def sample(
    model: LanguageModel,
    prompts: Sequence[Tokens],
    max_new_tokens: int,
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
        uniform = draws(seed, max_new_tokens)
    else:
        random = torch.Generator().manual_seed(seed)
        uniform = torch.rand(len(prompts), max_new_tokens, generator=random)
    uniform = uniform.to(model.device)
    heat = torch.tensor(temperature, device=model.device).float().expand(len(prompts))
    order = torch.tensor(sorted(range(len(prompts)), key=lambda i: (len(prompts[i]), prompts[i])))
    tokens = len(prompts) * (max(map(len, prompts)) + max_new_tokens)

    def answer(batch: list[int]) -> list[Tokens]:
        def pick(logits: Tensor, places: list[int], live: list[int], step: int) -> Tensor:
            rows = [batch[row] for row in live]
            if top_k is None:
                each = logits if places == list(range(len(logits))) else logits[places]
                return choose(each, heat[rows], uniform[rows, step])
            best, which = (part[places] for part in layers.top_k(logits, top_k))
            return which.gather(1, choose(best, heat[rows], uniform[rows, step])[:, None])[:, 0]

        return decode(model, [prompts[i] for i in batch], max_new_tokens, pick)

    responses: dict[int, Tokens] = {}
    parts = order.chunk(1 + tokens // CACHED_TOKENS)
    for part in track(parts, "sampling") if len(parts) > 1 else parts:
        responses.update(zip(part.tolist(), answer(part.tolist()), strict=True))
    return [responses[i] for i in range(len(prompts))]


def generate(
    model: LanguageModel, prompts: Sequence[str], max_new_tokens: int, **how: Any
) -> list[str]:
    """`sample`, from texts to texts."""
    written = sample(model, [model.prompt(prompt) for prompt in prompts], max_new_tokens, **how)
    return [model.tokenizer.decode(tokens, skip_special_tokens=True) for tokens in written]
