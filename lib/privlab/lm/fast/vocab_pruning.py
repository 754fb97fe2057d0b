"""A stand-in for a model that knows only the tokens of some texts.

On a CPU, trl scores every position of every row against the whole vocabulary, which costs a small
model more than all its blocks. An adapter does not touch the vocabulary, so it can be trained on
the stand-in and then used in the whole model.
"""

import json
from collections.abc import Iterable
from dataclasses import replace

import tokenizers
import torch
import transformers

from privlab import lm


def _needed(used: set[str], merges: list[list[str]]) -> set[str]:
    """These tokens, and those that they are merged from."""
    needed = set(used)
    for pair in reversed(merges):
        if "".join(pair) in needed:
            needed.update(pair)
    return needed


def narrowed(llm: lm.LanguageModel, texts: Iterable[str]) -> lm.LanguageModel:
    """It splits `texts` as `llm` does, and gives their tokens the same logits."""
    described = json.loads(llm.tokenizer.backend_tokenizer.to_str())
    pairs, numbers = described["model"], llm.tokenizer.get_vocab()
    used = {token for text in texts for token in llm.tokenizer.tokenize(text)}
    used |= set(tokenizers.pre_tokenizers.ByteLevel.alphabet()) & set(numbers)
    first = llm.tokenizer.convert_ids_to_tokens(list(llm.prompt("")))  # if the model expects one
    special = {llm.tokenizer.eos_token, *first}
    kept = sorted(_needed(used, pairs["merges"]) | special, key=numbers.get)
    pairs["vocab"] = {token: number for number, token in enumerate(kept)}
    pairs["merges"] = [m for m in pairs["merges"] if {*m, "".join(m)} <= pairs["vocab"].keys()]
    described |= {"added_tokens": [], "post_processor": None}
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(json.dumps(described)),
        eos_token=llm.tokenizer.eos_token,
        pad_token=llm.tokenizer.eos_token,
        **{"bos_token": first[0], "add_bos_token": True} if first else {},
    )

    network, rows = llm.copy().network, [numbers[token] for token in kept]
    for layer in (network.get_input_embeddings(), network.get_output_embeddings()):
        layer.weight = torch.nn.Parameter(layer.weight.detach()[rows], requires_grad=False)
    network.config.vocab_size = len(kept)
    for config in (network.config, network.generation_config):
        config.bos_token_id = tokenizer.bos_token_id
        config.eos_token_id = config.pad_token_id = tokenizer.eos_token_id
    return replace(llm, network=network, tokenizer=tokenizer)
