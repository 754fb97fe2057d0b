"""Generation with packed matrices against the ordinary products."""

import pytest
import torch

from privlab import lm
from privlab.lm import sampling
from privlab.lm.fast import packing

TEXTS = ["a", "The cat sat.", "Rain fell on the hills all night.", "1 + 2", "The cat ran."]
STEPS = 10
PRECISIONS = {"fp32": 1e-3, "bf16": 0.25, "mixed": 0.25}  # and by how much a logit may differ


def disturbed(architecture, precision="fp32"):
    """With an adapter, and biases, that are not zero."""
    model = lm.tiny(TEXTS, 0, architecture, num_key_value_heads=2)
    model.network.to(torch.bfloat16 if precision == "bf16" else torch.float32)
    model.mixed = precision == "mixed"
    model.add_lora(4)
    for name, weight in model.network.named_parameters():
        if "lora_B" in name or name.endswith("bias"):
            torch.nn.init.normal_(weight, std=0.1)
    if not packing.possible(model):
        pytest.skip("this processor does not pack")
    return model


def logits_of(model):
    """(steps, texts, vocabulary), and whether packed products were used. The tokens are fixed."""
    seen = []

    def pick(logits, places, live, step):
        seen.append(logits[places])
        return torch.tensor(live) + step + 1

    with torch.profiler.profile() as profile:
        sampling.decode(model, [model.prompt(text) for text in TEXTS], STEPS, pick)
    return torch.stack(seen), any("_linear_pointwise" in event.name for event in profile.events())


@pytest.mark.slow
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_packing_changes_no_logit(architecture, precision, monkeypatch):
    model = disturbed(architecture, precision)
    ours, packed = logits_of(model)
    monkeypatch.setattr(packing, "MIN_STEPS", STEPS + 1)
    plain, packed_too = logits_of(model)
    assert (packed, packed_too) == (True, False)
    assert (ours - plain).abs().max() < PRECISIONS[precision] < plain.std() / 4


@pytest.mark.slow
def test_hooks_run_and_new_weights_count():
    model = disturbed("gpt2")
    before, _ = logits_of(model)
    with model.network.get_output_embeddings().register_forward_hook(lambda _, __, out: 2 * out):
        assert torch.equal(logits_of(model)[0], 2 * before)
    with model.using({name: 0 * weight for name, weight in model.weights().items()}):
        assert (logits_of(model)[0] - before).abs().max() > 1


def test_the_model_trains_after_an_interrupted_generation():
    model = disturbed("llama")

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sampling.decode(model, [model.prompt(text) for text in TEXTS], STEPS, interrupt)
    lm.nll(model, [model.example(*TEXTS[1:3])]).backward()
    assert all(weight.grad.any() for weight in model.trainable().values())


def test_a_large_model_is_not_held_twice():
    model = disturbed("llama")
    model.gradient_checkpointing = True
    assert not logits_of(model)[1]
