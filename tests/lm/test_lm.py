"""The shared core against stock transformers and peft, on five tiny architectures."""

from copy import deepcopy

import peft
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from transformers import AutoModelForCausalLM

from privlab import lm
from privlab.errors import InputError
from privlab.lm import batching, sampling
from privlab.lm.fast import layers

TEXTS = ["a", "The cat sat.", "Rain fell on the hills all night, and the river rose. " * 9, "1 + 2"]
GROUPED = {"num_key_value_heads": 2, "head_dim": 16}
ARCHITECTURES = {"gpt2": {}, "gpt_neox": {}, "llama": GROUPED, "qwen3": GROUPED}
# This one cannot take a tree, so it is given padded rows.
ARCHITECTURES["mistral"] = GROUPED | {"sliding_window": 6}


@pytest.fixture(params=ARCHITECTURES)
def model(request):
    return lm.tiny(TEXTS, 0, request.param, **ARCHITECTURES[request.param])


@pytest.fixture
def examples(model):
    return [model.example(prompt, response) for prompt in TEXTS for response in TEXTS[1:]]


def plain(network):
    """With transformers' own attention."""
    network = deepcopy(network, {id(weight): weight for weight in network.parameters()})
    network.set_attn_implementation("sdpa")
    return network


def stock(network, example, **options):
    tokens = torch.tensor([example.prompt + example.response])
    labels = tokens.clone()
    labels[:, : len(example.prompt)] = -100
    return plain(network)(input_ids=tokens, labels=labels, **options)


@pytest.mark.slow
@pytest.mark.parametrize("tokens_per_pass", [1, 10_000])
@pytest.mark.parametrize("order", [1, -1])
def test_losses_equal_stock_whatever_the_batch(
    model, examples, order, tokens_per_pass, monkeypatch
):
    monkeypatch.setattr(batching, "TOKENS_PER_PASS", tokens_per_pass)
    ours = [-values.mean().item() for values in lm.log_probs(model, examples[::order])]
    theirs = [stock(model.network, example).loss.item() for example in examples[::order]]
    assert ours == pytest.approx(theirs, abs=1e-4)


@pytest.mark.slow
def test_gradients_and_hidden_states_equal_stock(model, examples):
    weight = model.network.get_input_embeddings().weight
    outputs = [stock(model.network, e, output_hidden_states=True) for e in examples]
    lengths = [len(example.response) for example in examples]
    loss = sum(o.loss * n for o, n in zip(outputs, lengths, strict=True)) / sum(lengths)
    ours, theirs = (torch.autograd.grad(v, weight)[0] for v in (lm.nll(model, examples), loss))
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)
    for states, output, n in zip(
        lm.hidden_states(model, examples, 1), outputs, lengths, strict=True
    ):
        torch.testing.assert_close(
            states, output.hidden_states[1][0, -n - 1 : -1], atol=1e-4, rtol=0
        )


def test_a_shared_start_is_computed_once_and_nothing_is_padded():
    model, seen = lm.tiny(TEXTS, 0, "llama", **GROUPED), []
    model.network.get_input_embeddings().register_forward_hook(lambda _, x, __: seen.append(x[0]))
    lm.log_probs(model, [lm.Example((1, 2), tail) for tail in [(3, 4, 5), (3, 6, 7, 8), (9,)]])
    assert [sorted(tokens.flatten().tolist()) for tokens in seen] == [[1, 2, 3, 4, 6, 7]]


@pytest.mark.slow
def test_checkpointing_gives_the_same_gradient_and_keeps_no_pass(model, examples, monkeypatch):
    monkeypatch.setattr(batching, "TOKENS_PER_PASS", 100)
    slopes, kept = [], []
    for model.gradient_checkpointing in (False, True):
        sizes = []

        def note(tensor, sizes=sizes):
            sizes.append(tensor.numel())
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            loss = lm.nll(model, examples)
        slopes.append(torch.autograd.grad(loss, list(model.trainable().values())))
        kept.append(sum(sizes))
    torch.testing.assert_close(*slopes)
    assert kept[1] < kept[0] / 1000


def test_a_copy_shares_only_what_is_frozen(model):
    model.add_lora(2)
    pairs = zip(model.network.parameters(), model.copy().network.parameters(), strict=True)
    assert all((own is other) != own.requires_grad for own, other in pairs)


@given(st.integers(1, 700), st.integers(1, 12))
def test_the_likeliest_tokens_are_those_of_topk(vocabulary, k):
    logits = torch.randn(5, vocabulary, generator=torch.Generator().manual_seed(k))
    logits[0, -1] = 9  # in the odd end, if there is one
    torch.testing.assert_close(layers.top_k(logits, k), logits.topk(min(k, vocabulary)))


@pytest.mark.slow
@pytest.mark.parametrize("cached_tokens", [100, 10_000])
def test_greedy_output_equals_stock_whatever_the_batch(model, cached_tokens, monkeypatch):
    monkeypatch.setattr(sampling, "CACHED_TOKENS", cached_tokens)
    prompts = [model.prompt(text) for text in [*TEXTS, *TEXTS[::-1], "The", "river"]]
    # Make some tokens that it really writes into endings, so that rows finish at different times.
    free = lm.sample(model, prompts, 12)
    model.network.generation_config.eos_token_id = [0, free[0][0], free[1][3], free[2][7]]
    expected = [
        plain(model.network).generate(torch.tensor([prompt]), max_new_tokens=12, do_sample=False)
        for prompt in prompts
    ]
    expected = [tuple(e[0, len(p) :].tolist()) for e, p in zip(expected, prompts, strict=True)]
    assert len(set(map(len, expected))) > 1

    rows = []
    model.network.register_forward_hook(lambda _, __, output: rows.append(output.logits.shape[1]))
    assert lm.sample(model, prompts, 12) == expected
    assert sum(rows) <= sum(map(len, expected)), "finished rows were still computed"


def test_samples_follow_the_seed_and_not_the_batching(model, monkeypatch):
    prompts = [model.prompt(text) for text in TEXTS * 2]
    together = lm.sample(model, prompts, 8, temperature=1.0, seed=5)
    assert together[:4] != together[4:]
    assert together != lm.sample(model, prompts, 8, temperature=1.0, seed=6)
    monkeypatch.setattr(sampling, "CACHED_TOKENS", 1)
    assert together == lm.sample(model, prompts, 8, temperature=1.0, seed=5)


@pytest.mark.slow
def test_samples_of_one_prompt_share_their_work_until_they_part(model):
    prompts, seeds = [model.prompt(text) for text in TEXTS[:2]] * 6, list(range(12))
    alone = [lm.sample(model, [p], 8, 0.2, [s])[0] for p, s in zip(prompts, seeds, strict=True)]
    starts = {(p, a[:n]) for p, a in zip(prompts, alone, strict=True) for n in range(len(a))}
    assert 2 * 8 < len(starts) < sum(map(len, alone)) - 10, "some must share tokens, and some part"

    rows = []
    model.network.register_forward_hook(lambda _, __, output: rows.append(output.logits.shape[1]))
    assert lm.sample(model, prompts, 8, 0.2, seeds) == alone
    assert sum(rows) == len(starts)


def test_tokens_are_drawn_from_the_tempered_softmax():
    logits = torch.tensor([-torch.inf, 0.0, 1.0, 2.0])
    uniform = torch.rand(9000, generator=torch.Generator().manual_seed(0))
    uniform[0] = 0
    counts = sampling.choose(logits.expand(9000, 4), torch.full((9000,), 2.0), uniform).bincount()
    assert counts[0] == 0
    assert stats.chisquare(counts[1:], 9000 * (logits[1:].double() / 2).softmax(0)).pvalue > 0.01


def test_top_k_draws_the_likeliest_tokens_in_proportion(model):
    prompt = model.prompt(TEXTS[1])
    best = model.network(torch.tensor([prompt])).logits[0, -1].detach().topk(3)
    drawn = torch.tensor(lm.sample(model, [prompt] * 600, 1, 1.0, top_k=3))
    counts = (drawn == best.indices).sum(dim=0)
    assert counts.sum() == 600
    assert stats.chisquare(counts, 600 * best.values.softmax(dim=0)).pvalue > 0.001


@pytest.mark.slow
def test_an_adapter_learns_and_plain_peft_loads_it(model, tmp_path):
    model.save(tmp_path / "base")
    model = lm.load(str(tmp_path / "base"), "cpu", torch.float32)
    model.add_lora(8)
    untrained, example = model.weights(), model.example("The cat", " rose.")
    lm.train(model, [[example]] * 30, lambda batch: lm.nll(model, batch), lr=1e-2)
    assert lm.sample(model, [example.prompt], 9) == [example.response]

    model.save(tmp_path / "adapter")
    loaded = peft.AutoPeftModelForCausalLM.from_pretrained(
        tmp_path / "adapter", dtype=torch.float32
    )
    assert stock(loaded, example).loss.item() == pytest.approx(
        lm.nll(model, [example]).item(), abs=1e-4
    )
    base = AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    with model.using(untrained):
        loss = lm.nll(model, [example]).item()
    assert stock(base, example).loss.item() == pytest.approx(loss, abs=1e-3)


def test_a_loaded_model_computes_what_the_stock_one_does(model, examples, tmp_path):
    model.save(tmp_path)
    loaded = lm.load(str(tmp_path), "cpu", torch.float64)
    expected = stock(model.network, examples[0]).logits
    found = loaded.network(torch.tensor([examples[0].prompt + examples[0].response])).logits
    # The plain attention takes its softmax in single precision.
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=0)


@pytest.mark.slow
def test_bf16_keeps_fp32_adapters_and_nearly_the_same_loss(model, examples, tmp_path):
    model.save(tmp_path)
    half = lm.load(str(tmp_path), "cpu", torch.bfloat16)
    half.add_lora(4, within="mlp")
    assert {w.dtype for w in half.weights().values()} == {torch.float32}
    assert all("mlp" in name for name in half.weights())
    assert lm.nll(half, examples).item() == pytest.approx(lm.nll(model, examples).item(), rel=0.02)


def test_prompts_with_and_without_a_chat_template():
    model = lm.tiny(TEXTS, 0)
    assert model.chat("Hi") == "User: Hi\nAssistant:"
    model.tokenizer.chat_template = "[{{ messages[0].content }}]{{ '>' if add_generation_prompt }}"
    assert model.chat("Hi") == "[Hi]>"


def test_a_folders_revision_follows_its_weights(tmp_path):
    revisions = []
    for seed in (0, 0, 1):
        lm.tiny(TEXTS, seed).save(tmp_path)
        revisions.append(lm.locate(str(tmp_path))[1])
    assert revisions[0] == revisions[1] != revisions[2]


def test_what_is_not_a_model_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no config\.json"):
        lm.load(str(tmp_path))
    with pytest.raises(InputError, match="is not a folder"):
        lm.load(str(tmp_path / "missing"))
