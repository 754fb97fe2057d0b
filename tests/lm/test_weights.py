"""Lending a model other weights, taking a user's model, and handing one back."""

from copy import deepcopy

import peft
import pytest
import torch
import transformers

from privlab import lm

TEXTS = ["The cat sat.", "Rain fell on the hills all night.", "1 + 2"]
CONFIG = lm.FineTuneConfig(epochs=3, batch_size=2, lr=1e-2)


@pytest.fixture(params=["gpt2", "llama"])
def model(request):
    return lm.tiny(TEXTS, 0, request.param, num_key_value_heads=2)


def logits(network):
    return network(torch.tensor([[5, 6, 7]])).logits.detach().log_softmax(dim=2)


def test_the_model_gets_its_weights_back_even_after_an_error(model):
    own = model.weights()
    ones, zeros = ({name: torch.full_like(w, it) for name, w in own.items()} for it in (1, 0))

    def interrupted():
        with model.using(ones):
            with model.using(zeros):
                torch.testing.assert_close(model.weights(), zeros)
            torch.testing.assert_close(model.weights(), ones)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    torch.testing.assert_close(model.weights(), own, atol=0, rtol=0)


def test_fine_tuning_changes_neither_the_model_nor_its_start(model):
    start, before = model.weights(), model.weights()
    tuned = lm.fine_tune(model, start, TEXTS, CONFIG, seed=0)[3]
    torch.testing.assert_close((start, model.weights()), (before, before), atol=0, rtol=0)
    examples = [model.example(model.bos, text) for text in TEXTS]
    untuned = lm.nll(model, examples)
    with model.using(tuned):
        assert lm.nll(model, examples) < untuned - 1


def test_the_schedule_rises_holds_and_falls():
    schedule = lm.trapezoid(8, warmup=2, decay=0.5)
    assert list(map(schedule, range(8))) == [0.5, 1, 1, 1, 1, 0.75, 0.5, 0.25]


def test_nothing_done_to_a_wrapped_model_reaches_the_users(model):
    theirs = model.export().train()
    before, layers = deepcopy(theirs.state_dict()), repr(theirs)
    ours = lm.wrap(theirs, model.tokenizer)
    lm.train(ours, [[ours.example(*TEXTS[:2])]], lambda batch: lm.nll(ours, batch), lr=1.0)
    ours.centre_output()
    ours.add_lora(2)
    torch.testing.assert_close(theirs.state_dict(), before, atol=0, rtol=0)
    assert (repr(theirs), theirs.training, theirs.config._attn_implementation) == (
        layers,
        True,
        "sdpa",
    )
    assert all(weight.requires_grad and weight.grad is None for weight in theirs.parameters())


@pytest.mark.parametrize("cap", [None, 2.0])
def test_centring_the_logits_changes_no_probability_even_if_they_are_capped(cap):
    shape = {"num_key_value_heads": 2, "head_dim": 8, "final_logit_softcapping": cap}
    llm = lm.tiny(TEXTS, 0, "gemma2", **shape)
    before = logits(llm.network).log_softmax(dim=-1)
    llm.centre_output()
    torch.testing.assert_close(logits(llm.network).log_softmax(dim=-1), before)


def test_an_exported_adapter_is_stock_and_counts_when_it_is_wrapped_again(model):
    plain = logits(model.network)
    model.centre_output()
    model.add_lora(2)
    with model.using(lm.fine_tune(model, model.weights(), TEXTS, CONFIG, seed=0)[3]):
        adapted, exported = logits(model.network), model.export()
    assert isinstance(exported, peft.PeftModel)
    assert not [m for m in exported.modules() if type(m).__module__.startswith("privlab")]
    assert (adapted - plain).abs().max() > 0.1
    for network in (exported, lm.wrap(exported, model.tokenizer).network):
        torch.testing.assert_close(logits(network), adapted, atol=1e-5, rtol=0)


def test_what_is_no_causal_model_is_refused_by_cause(model):
    encoder = lm.tiny(TEXTS, 0, "bert", transformers.AutoModel).network
    for wrong in ("gpt2", encoder):
        with pytest.raises(ValueError, match="must be a causal language model"):
            lm.wrap(wrong, model.tokenizer)
    with pytest.raises(ValueError, match="tokenizer must be"):
        lm.wrap(model.network, "gpt2")
