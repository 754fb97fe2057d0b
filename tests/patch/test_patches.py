"""Cutting edges, against TransformerLens's hooks as an oracle, and the patch as a file."""

import json
from copy import deepcopy

import pytest
import torch
import transformers

from privlab import lm
from privlab.errors import InputError
from privlab.patch import Patch, Task, ablation, lens
from privlab.patch.graph import Graph


def some_edges(model, share=0.3):
    graph = Graph.of(model)
    return graph.table(graph.joined).sample(frac=share, random_state=0)


@pytest.mark.parametrize(
    ("shape", "edges"), [((6, 12, 12), 7588), ((12, 12, 12), 32491), ((30, 9, 3), 70651)]
)
def test_edge_counts_of_distilgpt2_gpt2_and_smollm2(shape, edges):
    assert Graph(*shape).joined.sum() == edges


def test_an_empty_patch_changes_no_logit(tiny):
    before = tiny.model(tiny.tokens).logits
    with Patch.zero(tiny.model, []).apply(tiny.model):
        assert torch.equal(tiny.model(tiny.tokens).logits, before)


def test_corrupting_every_edge_gives_the_corrupt_runs_logits(tiny):
    clean, corrupt = tiny.tokens[:1], tiny.tokens[1:]
    expected, outputs = (
        tiny.model(corrupt).logits,
        ablation.outputs(tiny.model, corrupt),
    )
    assert not torch.allclose(tiny.model(clean).logits, expected, atol=0.1)
    with ablation.ablating(tiny.model, Graph.of(tiny.model).joined, outputs):
        torch.testing.assert_close(tiny.model(clean).logits, expected, atol=1e-4, rtol=0)


def by_definition(model, tokens, edges, means):
    """Edge by edge, on the outputs and inputs that TransformerLens exposes."""
    bridge, outputs = lens.bridge_to(model), {}
    bridge.set_use_attn_result(True)
    gemma = model.config.model_type.startswith("gemma")

    def rescale(layer):
        """Gemma's heads reach the stream through a norm, each scaled as their sum is."""

        def hook(normed, hook):
            heads = [name for name in outputs if name.startswith(f"a{layer}.")]
            scale = (normed / sum(outputs[name] for name in heads)).nan_to_num()
            outputs.update({name: outputs[name] * scale for name in heads})

        return hook

    def writer(name):
        def hook(z, hook):
            heads = {f"{name}.h{i}": z[:, :, i] for i in range(z.shape[2])} if z.dim() == 4 else {}
            outputs.update(heads or {name: z})

        return hook

    def reader(name):
        def hook(stream, hook):
            stream = stream.clone()
            for u, v in edges:
                if v == name:
                    stream -= outputs[u] - means.get(u, 0)
                elif stream.dim() == 4 and v.startswith(name):
                    stream[:, :, int(v.removeprefix(name))] -= outputs[u] - means.get(u, 0)
            return stream

        return hook

    hooks = [("blocks.0.hook_in", writer("embed")), ("blocks.1.hook_resid_post", reader("logits"))]
    for i in range(2):
        hooks += [(f"blocks.{i}.attn.hook_{x}_input", reader(f"a{i}.{x}")) for x in "qkv"]
        hooks += [
            (f"blocks.{i}.attn.hook_result", writer(f"a{i}")),
            (f"blocks.{i}.hook_mlp_in", reader(f"m{i}")),
            (f"blocks.{i}.{'ln2_post.hook_out' if gemma else 'hook_mlp_out'}", writer(f"m{i}")),
        ]
        hooks += [(f"blocks.{i}.ln1_post.hook_out", rescale(i))] * gemma
    return bridge.run_with_hooks(tokens, fwd_hooks=hooks), outputs


@pytest.mark.parametrize("kind", ["zero", "mean"])
def test_a_patch_does_what_the_definition_says(tiny, kind):
    patch, means = Patch.zero(tiny.model, some_edges(tiny.model)), {}
    if kind == "mean":
        patch = Patch.mean(tiny.model, patch.edges, tiny.tokenizer, tiny.pairs[0][:2])
        outputs = by_definition(tiny.model, tiny.tokens, [], {})[1]
        means = {writer: z[:, 1:].mean(dim=(0, 1)) for writer, z in outputs.items()}
    expected = by_definition(tiny.model, tiny.tokens, patch.edges, means)[0]
    before = tiny.model(tiny.tokens).logits
    with patch.apply(tiny.model):
        torch.testing.assert_close(tiny.model(tiny.tokens).logits, expected, atol=1e-4, rtol=0)
    assert not torch.allclose(before, expected, atol=0.1)
    assert torch.equal(tiny.model(tiny.tokens).logits, before)


def test_cutting_whole_heads_takes_a_shortcut_to_the_same_logits(tiny):
    every = some_edges(tiny.model, share=1)
    patch = Patch.zero(tiny.model, every[every["writer"].isin(["a0.h1", "a0.h3", "a1.h0"])])
    expected = by_definition(tiny.model, tiny.tokens, patch.edges, {})[0]
    with patch.apply(tiny.model):
        torch.testing.assert_close(tiny.model(tiny.tokens).logits, expected, atol=1e-4, rtol=0)


def test_cached_and_uncached_patched_generation_agree(tiny):
    def stock(cached):
        options = {"max_new_tokens": 12, "do_sample": False, "eos_token_id": None}
        return tiny.model.generate(tiny.tokens, use_cache=cached, **options)[:, -12:].tolist()

    tiny.model.float()  # Gemma 2 takes its softmax in fp32, where a double's padding mask is −∞
    unpatched = stock(True)
    patch = Patch.mean(tiny.model, some_edges(tiny.model), tiny.tokenizer, tiny.pairs[1])
    with patch.apply(tiny.model):
        slow = stock(False)
        assert stock(True) == slow != unpatched
        # Beside a longer prompt, so that these two are padded.
        prompts = [*map(tuple, tiny.tokens.tolist()), tiny.llm.prompt(tiny.pairs[1].clean)]
        for ours, theirs in zip(lm.sample(tiny.llm, prompts, 12), slow, strict=False):
            assert list(ours) == theirs[: len(ours)]


def test_a_saved_patch_fits_its_own_model_in_either_precision_and_no_other(tiny, tmp_path):
    model = tiny.model.float()
    patch = Patch.mean(model, some_edges(model), tiny.tokenizer, tiny.pairs[1])
    patch.save(tmp_path / "patch.json")
    model.save_pretrained(tmp_path)
    with patch.apply(model):
        expected = model(tiny.tokens).logits
        with pytest.raises(InputError, match="patched already"):
            patch.apply(model)

    loaded, again = Patch.load(tmp_path / "patch.json"), type(model).from_pretrained(tmp_path)
    loaded.apply(again)
    torch.testing.assert_close(again(tiny.tokens).logits, expected, atol=1e-4, rtol=0)
    half = type(model).from_pretrained(tmp_path, dtype=torch.bfloat16)
    with loaded.apply(half):
        assert (half(tiny.tokens).logits - expected).abs().mean() < 0.2

    other = deepcopy(model)
    list(other.base_model.parameters())[-2].data.view(-1)[0] += 0.1
    with pytest.raises(InputError, match="another model"):
        loaded.apply(other)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"format": 2}, "has format 2"),
        ({"format": 1}, "not a patch"),
        ([1], "not a patch"),
        (
            {"format": 1, "model_checksum": "", "edges": [["m0", "m1"]], "means": {"embed": [0]}},
            "no mean for m0",
        ),
    ],
)
def test_another_file_is_refused(tmp_path, content, message):
    (tmp_path / "p.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=message):
        Patch.load(tmp_path / "p.json")


@pytest.mark.parametrize("edge", [("m1", "m0"), ("a0.h0", "a0.q1"), ("a0.h9", "m1"), ("m0", "x")])
def test_an_edge_that_the_model_lacks_is_named(tiny, edge):
    with pytest.raises(InputError, match=f"no edge .'{edge[0]}', '{edge[1]}'"):
        Patch.zero(tiny.model, [("embed", "logits"), edge])


def test_a_gemma_3_with_a_vision_tower_is_scored_and_patched_as_its_language_part():
    text = {"num_key_value_heads": 2, "head_dim": 8}
    llm = lm.tiny(["so Cy saw Bob"], 0, "gemma3_text", **text)
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    vision |= {"num_hidden_layers": 1, "image_size": 16, "patch_size": 4}
    config = transformers.Gemma3Config(
        text_config=llm.network.config.to_dict(), vision_config=vision, mm_tokens_per_image=4
    )
    whole = transformers.Gemma3ForConditionalGeneration(config).double().eval()
    whole.model.language_model.load_state_dict(llm.network.model.state_dict())
    found = []
    for model in (llm.network, whole):
        scores = Task(model, llm.tokenizer, [("so Cy saw", "so Bob saw", " Cy")]).eap_ig(2)
        with Patch.mean(model, scores[::3], llm.tokenizer, ["so Cy saw"]).apply(model):
            found.append([*scores["score"], *model(torch.tensor([[1, 2]])).logits[0, 1].tolist()])
    assert found[1] == pytest.approx(found[0], abs=1e-5)


def test_other_kinds_of_model_are_refused():
    with pytest.raises(InputError, match="not 'opt'"):
        Patch.zero(lm.tiny(["a"], 0, "opt").network, [])
    adapted = lm.tiny(["a"], 0)
    adapted.add_lora(2)
    with pytest.raises(InputError, match="merge"):
        Patch.zero(adapted.network, [])
