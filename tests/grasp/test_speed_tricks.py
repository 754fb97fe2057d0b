"""Prefix sharing and vocabulary pruning change no result."""

import numpy as np
import pytest
import torch
from oracles import distance

from privlab.grasp import GRPOConfig, Reward, SFTConfig
from privlab.grasp.dpo import DPOConfig, train_dpo
from privlab.grasp.examples import Reading, SFTExample
from privlab.grasp.grpo import train_grpo
from privlab.grasp.sft import train_sft
from privlab.lm import batching
from privlab.lm.fast import prefix_sharing, trees, vocab_pruning
from privlab.lm.fast.vocab_pruning import restricted

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def switched_on(monkeypatch):
    monkeypatch.setenv("PRIVLAB_FAST", "1")


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_shared_passes_give_plain_states_and_gradients(make_roles, architecture, monkeypatch):
    monkeypatch.setattr(batching, "TOKENS_PER_PASS", 12)
    llm, rng = make_roles(architecture).llm, np.random.default_rng(0)
    for weight in llm.trainable().values():
        torch.nn.init.normal_(weight, std=0.1)
    rows = [tuple(rng.integers(1, 3, rng.integers(1, 9)).tolist()) for _ in range(30)]
    plain = [llm.trunk()(torch.tensor([row])).last_hidden_state[0] for row in rows]
    shared = prefix_sharing.states(llm, rows)
    torch.testing.assert_close(shared, plain, atol=1e-5, rtol=0)
    slopes = [
        torch.autograd.grad(torch.cat(states).sin().sum(), list(llm.trainable().values()))
        for states in (shared, plain)
    ]
    torch.testing.assert_close(*slopes, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("switch", ["1", "0"])
def test_padding_on_either_side_changes_no_logit(make_roles, switch, monkeypatch):
    monkeypatch.setenv("PRIVLAB_FAST", switch)
    llm, ids = make_roles().llm, torch.tensor([[0, 0, 5, 6, 7], [5, 6, 8, 0, 0]])
    with prefix_sharing.padded_batches(llm):
        logits = llm.network(input_ids=ids, attention_mask=(ids > 0).long()).logits
    alone = llm.network(input_ids=torch.tensor([[5, 6, 7], [5, 6, 8]])).logits
    torch.testing.assert_close(logits[ids > 0], alone.flatten(0, 1))


@pytest.mark.parametrize("opens_with_a_token", [False, True])
def test_a_restricted_model_scores_its_texts_as_the_whole_one(make_roles, opens_with_a_token):
    llm, text = make_roles().llm, "we saw cows\n job"
    if opens_with_a_token:
        llm.tokenizer.bos_token, llm.tokenizer.add_bos_token = llm.tokenizer.eos_token, True
    assert len(llm.prompt(text)) == len(llm.encode(text)) + opens_with_a_token
    small = restricted(llm, [text])
    assert len(small.tokenizer) < len(llm.tokenizer)
    assert small.tokenizer.tokenize(text) == llm.tokenizer.tokenize(text)
    ids = [torch.tensor([each.prompt(text)]) for each in (small, llm)]
    pruned, whole = small.network(ids[0]).logits, llm.network(ids[1]).logits
    torch.testing.assert_close(pruned[..., ids[0][0]], whole[..., ids[1][0]])


@pytest.mark.parametrize("architecture", ["gpt2", "phi"])  # whose output layer has a bias
def test_masking_gives_the_probabilities_of_pruning(make_roles, architecture, monkeypatch):
    llm, text = make_roles(architecture).llm, "we saw cows"
    if (bias := llm.network.get_output_embeddings().bias) is not None:
        torch.nn.init.normal_(bias)

    def next_tokens(model):
        probs = model.network(torch.tensor([model.prompt(text)])).logits[0, -1].softmax(dim=0)
        return {t: probs[n].item() for t, n in model.tokenizer.get_vocab().items() if probs[n]}

    whole, pruned = next_tokens(llm), next_tokens(restricted(llm, [text]))
    monkeypatch.setenv("PRIVLAB_FAST", "0")
    share = sum(map(whole.get, pruned))
    assert share < 0.99
    assert pruned == pytest.approx({token: whole[token] / share for token in pruned})
    assert next_tokens(restricted(llm, [text])) == pytest.approx(pruned)
    assert next_tokens(llm) == whole


def test_every_trainer_agrees_with_the_switch_off(taught, make_roles, comments, monkeypatch):
    """The texts differ in length, so trl pads them."""
    start, texts = taught[1], [c.text + " again" * (n % 3) for n, c in enumerate(comments[:12])]
    made = [SFTExample([Reading(text, {}, [])], text, "I like", "short") for text in texts]
    pairs = [(text, "I like things", text) for text in texts]
    steps, reward = {"steps": 3, "batch_size": 4, "lr": 1e-3}, Reward(floor=0.0, shortest=0.0)

    def everything():
        roles = make_roles()
        return [
            train_sft(roles, start, made, SFTConfig(**steps), 0)[0],
            train_dpo(roles, start, pairs, DPOConfig(**steps), 0)[3],
            train_grpo(roles, start, texts, ["things"], reward, GRPOConfig(**steps), 0)[0][3],
        ]

    quick = everything()
    monkeypatch.setenv("PRIVLAB_FAST", "0")
    monkeypatch.delattr(vocab_pruning, "_pruned")
    monkeypatch.delattr(trees, "tree")
    for ours, stock in zip(quick, everything(), strict=True):
        assert distance(ours, stock) < 0.01 * distance(ours, start)
