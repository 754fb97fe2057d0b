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
SHAPES = {
    "gpt2": {},
    "llama": {"num_key_value_heads": 2},
    "qwen3": {"num_key_value_heads": 1, "head_dim": 24},  # wider, together, than the stream
}


@pytest.fixture(params=SHAPES)
def tiny(request):
    """A model whose norms and biases are not their initial ones and zeros, which hide mistakes."""
    llm = lm.tiny([text for p in PAIRS for text in p], 0, request.param, **SHAPES[request.param])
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
