"""With PRIVLAB_FAST=0, stock code does the work, and gives the same results."""

import peft
import pytest
import torch

from privlab import lm
from privlab.lm import sampling
from privlab.lm.fast import attention

TEXTS = ["a", "The cat sat.", "The cat ran over the hills all night.", "1 + 2", "The river rose."]


def everything(folder):
    model = lm.load(str(folder), "cpu", torch.float32)
    model.add_lora(4)
    examples = [model.example(prompt, response) for prompt in TEXTS[:3] for response in TEXTS[1:]]
    prompts, states = [model.prompt(text) for text in TEXTS * 2], []

    def pick(last, places, live, step):
        states.append(last[places])
        return torch.tensor(live) + step + 1

    losses = lm.train(model, [examples] * 3, lambda batch: lm.nll(model, batch), lr=1e-3)
    sampling.decode(model, prompts, 9, pick, states=True)
    free = lm.sample(model, prompts, 9)
    model.network.generation_config.eos_token_id = [0, max(free, key=len)[0]]  # some end early
    texts = [lm.sample(model, prompts, 9, *how) for how in [(0.0,), (1.0, 3), (1.0, 3, 2)]]
    return model, (torch.tensor(losses), torch.stack(states)), texts


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_training_and_generation_agree_either_way(architecture, tmp_path, monkeypatch):
    lm.tiny(TEXTS, 0, architecture, num_key_value_heads=2).save(tmp_path)
    monkeypatch.setenv("PRIVLAB_FAST", "1")
    quick, numbers, texts = everything(tmp_path)
    monkeypatch.setenv("PRIVLAB_FAST", "0")
    with torch.profiler.profile() as profile:
        stock, stock_numbers, stock_texts = everything(tmp_path)
    torch.testing.assert_close(numbers, stock_numbers, atol=2e-3, rtol=0)
    assert texts == stock_texts
    assert len(set(map(len, texts[0]))) > 1

    assert (attention.takes_trees(quick.network), attention.takes_trees(stock.network)) == (1, 0)
    kinds = set(map(type, stock.network.modules()))
    assert peft.tuners.lora.Linear in kinds
    assert not [kind for kind in kinds if kind.__module__.startswith("privlab")]
    assert not [event for event in profile.events() if "_linear_pointwise" in event.name]
