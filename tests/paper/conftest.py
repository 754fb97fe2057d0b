"""Tiny models with the architectures, special tokens and chat formats of the papers' own."""

import pytest
import tokenizers
import torch
import transformers

from privlab.lm import loading
from privlab.suite import parameters, studies

LLAMA_3 = {
    "tokens": ["<|begin_of_text|>", "<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>"],
    "template": (
        "{{ bos_token }}{% for turn in messages %}<|start_header_id|>{{ turn.role }}"
        "<|end_header_id|>\n\n{{ turn.content }}<|eot_id|>{% endfor %}"
        "{% if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>\n\n{% endif %}"
    ),
}
R1_TOKENS = ["<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>", "<｜User｜>", "<｜Assistant｜>"]
R1_TURN = "{{ bos_token }}<｜User｜>{{ messages[0].content }}<｜Assistant｜>"
FAMILIES = {
    "llama3": ("llama", LLAMA_3),
    "r1_llama": ("llama", {"tokens": R1_TOKENS, "template": R1_TURN + "<think>{{ '\n' }}"}),
    # This one's template leaves the model to open its own trace, and names only the closing tag.
    "r1_qwen3": ("qwen3", {"tokens": R1_TOKENS, "template": R1_TURN + "{# </think> #}"}),
    "gpt2": ("gpt2", {"tokens": ["<|endoftext|>"] * 2, "template": None}),
}


def write_model(folder, family, texts):
    architecture, chat = FAMILIES[family]
    first, end, *_ = chat["tokens"]
    pairs = tokenizers.ByteLevelBPETokenizer()
    pairs.train_from_iterator(texts, 1500, 1, show_progress=False)
    # As in the real ones, special tokens come after the merged ones, and none is for padding.
    pairs.add_special_tokens([*chat["tokens"], "<|end_of_text|>"])
    if family.startswith("r1"):
        pairs.add_tokens(["<think>", "</think>"])
    backend = tokenizers.Tokenizer.from_str(pairs.to_str())
    backend.model.ignore_merges = architecture == "llama"
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token=first,
        eos_token=end,
        add_bos_token=architecture == "llama",
        chat_template=chat["template"],
    )
    grouped = {"num_key_value_heads": 2, "head_dim": 16, "intermediate_size": 128}
    config = transformers.AutoConfig.for_model(
        architecture,
        vocab_size=len(tokenizer),
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.convert_tokens_to_ids([end, "<|end_of_text|>"]),
        hidden_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        initializer_range=0.2,
        **{} if architecture == "gpt2" else grouped,
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


@pytest.fixture
def at_paper(tmp_path, monkeypatch):
    """A study's parameters at the paper profile, on a tiny model that is treated as a large one."""
    monkeypatch.setattr(loading, "CHECKPOINT_ABOVE", 0)
    monkeypatch.setattr(loading, "best_dtype", lambda device: torch.float32)

    def make(study, family, texts):
        write_model(tmp_path / family, family, texts)
        given = {"profile": "paper", "data": "builtin", "model": tmp_path / family, "device": "cpu"}
        return parameters.for_run(studies.find(study), given)

    return make
