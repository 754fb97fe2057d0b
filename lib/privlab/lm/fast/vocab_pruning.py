"""A copy of a model whose softmax covers only the tokens of some texts.

On a CPU, trl scores every position of every row against the whole vocabulary, which costs a small
model more than all its blocks. So the other tokens are pruned from the copy and its tokenizer. An
adapter does not touch the vocabulary, so it can be trained there and then used in the whole model.

With the switch off, or a tokenizer that is not byte-level BPE, they stay, and their logits are
masked. That gives the same probabilities.
"""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import tokenizers
import torch
import transformers

from privlab import lm
from privlab.lm import fast

MASKED = -1e4  # a logit's bias; with −∞ the entropy that trl logs would be NaN


def _needed(used: set[str], merges: list[list[str]]) -> set[str]:
    """These tokens, and those that they are merged from."""
    needed = set(used)
    for pair in reversed(merges):
        if "".join(pair) in needed:
            needed.update(pair)
    return needed


def restricted(llm: lm.LanguageModel, texts: Iterable[str]) -> lm.LanguageModel:
    """It splits `texts` as `llm` does, and gives their tokens the same logits."""
    backend = getattr(llm.tokenizer, "backend_tokenizer", None)
    described = json.loads(backend.to_str()) if backend else {"model": {}}
    merges, numbers = described["model"].get("merges", []), llm.tokenizer.get_vocab()
    used = set(llm.tokenizer.convert_ids_to_tokens([i for text in texts for i in llm.encode(text)]))
    used |= set(tokenizers.pre_tokenizers.ByteLevel.alphabet()) & set(numbers)
    first = llm.tokenizer.convert_ids_to_tokens(list(llm.prompt("")))  # if the model expects one
    kept = sorted(_needed(used, merges) | {llm.tokenizer.eos_token, *first}, key=numbers.get)
    # An added token, such as <think>, has no merges by which a pruned tokenizer could spell it.
    spelt = used <= set(described["model"].get("vocab", {}) if merges else ())
    if fast.enabled() and spelt and (described["decoder"] or {}).get("type") == "ByteLevel":
        return _pruned(llm.copy(), described, kept, first)
    head = (llm := llm.copy()).network.get_output_embeddings()
    mask = torch.full_like(head.weight[:, 0], MASKED)
    mask[[numbers[token] for token in kept]] = 0
    head.bias = torch.nn.Parameter(mask + (0 if head.bias is None else head.bias), False)
    return llm


def _pruned(
    llm: lm.LanguageModel, described: dict[str, Any], kept: list[str], first: list[str]
) -> lm.LanguageModel:
    pairs, rows = described["model"], llm.tokenizer.convert_tokens_to_ids(kept)
    pairs["vocab"] = {token: number for number, token in enumerate(kept)}
    pairs["merges"] = [m for m in pairs["merges"] if {*m, "".join(m)} <= pairs["vocab"].keys()]
    described |= {"added_tokens": [], "post_processor": None}
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(json.dumps(described)),
        eos_token=llm.tokenizer.eos_token,
        pad_token=llm.tokenizer.eos_token,
        **{"bos_token": first[0], "add_bos_token": True} if first else {},
    )

    network = llm.network
    embeddings, head = network.get_input_embeddings(), network.get_output_embeddings()
    for layer, name in [(embeddings, "weight"), (head, "weight"), (head, "bias")]:
        if (whole := getattr(layer, name)) is not None:
            setattr(layer, name, torch.nn.Parameter(whole.detach()[rows], requires_grad=False))
    embeddings.padding_idx = None  # it may lie beyond the rows that are left
    network.config.vocab_size = len(kept)
    for config in (network.config, network.generation_config):
        config.bos_token_id = tokenizer.bos_token_id
        config.eos_token_id = config.pad_token_id = tokenizer.eos_token_id
    return replace(llm, network=network, tokenizer=tokenizer)
