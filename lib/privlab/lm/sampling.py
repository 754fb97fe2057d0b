"""Batched generation. Texts that start alike share that work, and a finished one costs nothing."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from privlab.lm import kv_cache
from privlab.lm.model import LanguageModel, widened
from privlab.progress import track

Tokens = tuple[int, ...]
# Given each unfinished row's logits, which rows they are, and the step: their next tokens.
Pick = Callable[[Tensor, list[int], int], Tensor]
CACHED_TOKENS = 16_384  # in one batch's key-value cache, at most


def choose(logits: Tensor, temperature: Tensor, uniform: Tensor) -> Tensor:
    """A token for each row: the likeliest at temperature 0, else drawn by inverting the CDF.

    `torch.multinomial` gives the same distribution, but takes twenty times as long on a CPU.
    """
    tokens = logits.argmax(dim=-1)
    if (hot := temperature > 0).any():
        cumulative = (widened(logits[hot]) / temperature[hot, None]).softmax(dim=-1).cumsum(dim=-1)
        drawn = torch.searchsorted(cumulative, (1 - uniform[hot, None]) * cumulative[:, -1:])
        tokens[hot] = drawn[:, 0]
    return tokens


@torch.no_grad()
def decode(
    model: LanguageModel, prompts: Sequence[Tokens], steps: int, pick: Pick, states: bool = False
) -> list[Tokens]:
    """One batch. With `states`, `pick` gets final hidden states, and no logits are computed."""
    with model.computing(), model.projecting((slice(None), -1)):
        return _decode(model, prompts, steps, pick, states)


def _decode(
    model: LanguageModel, prompts: Sequence[Tokens], steps: int, pick: Pick, states: bool
) -> list[Tokens]:
    network = model.trunk() if states else model.network
    device, unique = model.device, {p: i for i, p in enumerate(dict.fromkeys(prompts))}
    ends = model.end_tokens()
    rows = [torch.tensor(prompt, device=device) for prompt in unique]
    inputs = pad_sequence(rows, True, padding_side="left")
    mask = pad_sequence([torch.ones_like(row) for row in rows], True, padding_side="left")
    live = list(range(len(prompts)))  # the responses that have not ended
    places = [unique[prompt] for prompt in prompts]  # and each one's row in the network's batch
    responses: list[list[int]] = [[] for _ in prompts]
    cache = None
    for step in range(steps):
        positions = (mask.cumsum(dim=1) - 1).clamp(min=0)[:, -inputs.shape[1] :]
        output = network(
            input_ids=inputs,
            attention_mask=mask,
            position_ids=positions,
            past_key_values=cache,
            use_cache=True,
        )
        cache = output.past_key_values
        last = output.last_hidden_state[:, -1] if states else output.logits[0]
        last = last if places == list(range(len(last))) else last[places]
        going = {}  # by response: its row, and its next token
        for i, place, token in zip(live, places, pick(last, live, step).tolist(), strict=True):
            responses[i].append(token)
            if token not in ends:
                going[i] = place, token
        if not going:
            break
        branches = kv_cache.settled(list(dict.fromkeys(going.values())))
        live, places = list(going), list(map(branches.index, going.values()))
        keep, inputs = torch.tensor(branches, device=device).T
        if step == 0:
            kv_cache.make_room(cache, len(prompts), steps)
        if keep.tolist() != list(range(len(mask))):
            cache.reorder_cache(keep)
        inputs = inputs[:, None]
        mask = torch.cat([mask[keep], torch.ones_like(inputs)], dim=1)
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
        def pick(logits: Tensor, live: list[int], step: int) -> Tensor:
            rows = [batch[row] for row in live]
            if top_k is None:
                return choose(logits, heat[rows], uniform[rows, step])
            best, which = logits.topk(min(top_k, logits.shape[1]))
            return which.gather(1, choose(best, heat[rows], uniform[rows, step])[:, None])[:, 0]

        return decode(model, [prompts[i] for i in batch], most_tokens, pick)

    responses: dict[int, Tokens] = {}
    parts = order.chunk(1 + tokens // CACHED_TOKENS)
    for part in track(parts, "sampling") if len(parts) > 1 else parts:
        responses.update(zip(part.tolist(), answer(part.tolist()), strict=True))
    return [responses[i] for i in range(len(prompts))]
