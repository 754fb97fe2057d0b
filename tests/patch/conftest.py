from types import SimpleNamespace

import pytest
import torch

from privlab import lm
from privlab.patch import Pair, Task

PAIRS = [
    Pair("Ann met Bob and Ann saw", "Ann met Bob and Cy saw", " Bob"),
    Pair("so Bob met Cy and then Cy saw", "so Ann met Cy and then Bob saw", " Bob and Ann"),
    Pair("so Cy saw", "so Bob saw", " Ann", " Cy"),
]
GROUPED = {"num_key_value_heads": 2}
GEMMA = GROUPED | {"head_dim": 8, "tie_word_embeddings": False, "sliding_window": 3}
SHAPES = {
    "gpt2": {},
    "gpt_neox": {},
    "gpt_neox in series": {"use_parallel_residual": False},
    "llama": GROUPED,
    "mistral": GROUPED | {"sliding_window": 3},
    "qwen2": GROUPED,
    "qwen3": {"num_key_value_heads": 1, "head_dim": 24},  # wider, together, than the stream
    "gemma2": GEMMA | {"final_logit_softcapping": 3.0, "attn_logit_softcapping": 2.0},
    "gemma3_text": GEMMA | {"layer_types": ["sliding_attention", "full_attention"]},
    "phi3": GROUPED | {"pad_token_id": 0},
}


@pytest.fixture(params=SHAPES)
def tiny(request):
    """A model whose norms and biases are not their initial ones and zeros, which hide mistakes."""
    texts, kind = [text for pair in PAIRS for text in pair], request.param.split()[0]
    llm = lm.tiny(texts, 0, kind, **SHAPES[request.param])
    with torch.no_grad():
        for weight in llm.network.parameters():
            if weight.dim() == 1:
                weight += torch.randn_like(weight) / 4
    return SimpleNamespace(
        llm=llm,
        model=llm.network,
        tokenizer=llm.tokenizer,
        pairs=PAIRS,
        task=Task(llm.network, llm.tokenizer, PAIRS),
        tokens=torch.tensor([llm.prompt(PAIRS[0].clean), llm.prompt(PAIRS[0].corrupt)]),
    )
