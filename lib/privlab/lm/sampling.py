"""Batched generation. A repeated prompt is read once, and a finished row costs nothing more."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from privlab.lm.model import LanguageModel, widened
from privlab.progress import track

Tokens = tuple[int, ...]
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


def _generate(
    model: LanguageModel, prompts: list[Tokens], temperature: Tensor, uniform: Tensor
) -> list[Tokens]:
    device, unique = model.device, {p: i for i, p in enumerate(dict.fromkeys(prompts))}
    ends = model.end_tokens()
    rows = [torch.tensor(prompt, device=device) for prompt in unique]
    inputs = pad_sequence(rows, True, padding_side="left")
    mask = pad_sequence([torch.ones_like(row) for row in rows], True, padding_side="left")
    keep = [unique[prompt] for prompt in prompts]  # which rows of the cache go on
    live = list(range(len(prompts)))  # and the prompt that each of them answers
    responses: list[list[int]] = [[] for _ in prompts]
    cache = None
    for step in range(uniform.shape[1]):
        positions = (mask.cumsum(dim=1) - 1).clamp(min=0)[:, -inputs.shape[1] :]
        output = model.network(
            input_ids=inputs,
            attention_mask=mask,
            position_ids=positions,
            cache=cache,
            use_cache=True,
        )
        cache, logits = output.cache, output.logits[0]
        tokens = choose(
            logits[keep] if step == 0 else logits, temperature[live], uniform[live, step]
        )
        chosen = tokens.tolist()
        for i, token in zip(live, chosen, strict=True):
            responses[i].append(token)
        going = [row for row, token in enumerate(chosen) if token not in ends]
        if not going:
            break
        keep = [keep[row] for row in going] if step == 0 else going
        if keep != list(range(len(mask))):
            cache.reorder_cache(torch.tensor(keep, device=device))
        live, inputs = [live[row] for row in going], tokens[going, None]
        mask = torch.cat([mask[keep], torch.ones_like(inputs)], dim=1)
    return list(map(tuple, responses))


@torch.no_grad()
def sample(
    model: LanguageModel,
    prompts: Sequence[Tokens],
    most_tokens: int,
    temperature: float | Sequence[float] = 0.0,
    seed: int = 0,
) -> list[Tokens]:
    """Each prompt's continuation, with its end token if it reached one. Temperature 0 is greedy."""
    if not prompts:
        return []
    # Each row has its own random numbers, so how the rows are batched changes nothing.
    random = torch.Generator().manual_seed(seed)
    uniform = torch.rand(len(prompts), most_tokens, generator=random).to(model.device)
    heat = torch.tensor(temperature, device=model.device).float().expand(len(prompts))
    order = torch.tensor(sorted(range(len(prompts)), key=lambda i: (len(prompts[i]), prompts[i])))
    tokens = len(prompts) * (max(map(len, prompts)) + most_tokens)
    responses: dict[int, Tokens] = {}
    with model.computing(), model.projecting((slice(None), -1)):
        parts = order.chunk(1 + tokens // CACHED_TOKENS)
        for part in track(parts, "sampling") if len(parts) > 1 else parts:
            batch = part.tolist()
            found = _generate(model, [prompts[i] for i in batch], heat[batch], uniform[batch])
            responses.update(zip(batch, found, strict=True))
    return [responses[i] for i in range(len(prompts))]
