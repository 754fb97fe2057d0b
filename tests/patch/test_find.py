"""`find`, on tiny models that stock transformers has taught a few people by heart."""

import json
import math
from copy import deepcopy
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
import transformers
from faker import Faker

from privlab import lm
from privlab.data.pii import Record, name_and_town, occurs, values_in
from privlab.errors import InputError
from privlab.lm import entities
from privlab.patch import Patch, documents, find, guard

QUICK = {"pairs": 3, "steps": 8, "samples": 16}


def people(count):
    (fake := Faker("en_US")).seed_instance(0)
    for _ in range(count):
        name, town = name_and_town(fake).values()
        text = f"The clerk {name} lives in {town} and works there."
        at = text.index(town, 10 + len(name))
        yield Record.marked(text, [(10, 10 + len(name), "name"), (at, at + len(town), "location")])


EVERYONE = list(people(24))
MEMBERS, OTHERS = EVERYONE[:12], EVERYONE[12:]


def untrained(architecture="gpt2"):
    shape = {} if architecture.startswith("gpt") else {"num_key_value_heads": 2, "head_dim": 16}
    llm = lm.tiny([record.text for record in EVERYONE], 0, architecture, **shape)
    return llm.export().float(), llm.tokenizer


def tokens(tokenizer, records):
    texts = [tokenizer.eos_token + record.text + tokenizer.eos_token for record in records]
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    return {**batch, "labels": batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)}


@pytest.fixture(scope="module")
def leaky():
    model, tokenizer = untrained()
    optimiser, batch = torch.optim.Adam(model.parameters(), 5e-3), tokens(tokenizer, MEMBERS)
    for _ in range(80):
        model(**batch).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    return SimpleNamespace(model=model, tokenizer=tokenizer)


@pytest.mark.slow
def test_the_metrics_are_what_stock_transformers_measures(leaky, tmp_path):
    model, tokenizer = leaky.model, leaky.tokenizer
    patch = find(model, tokenizer, MEMBERS, validation=OTHERS, pairs=6, steps=30, budget=0.5)
    patch.save(tmp_path / "patch.json")
    model.save_pretrained(tmp_path)
    again = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)

    def stock():
        torch.manual_seed(0)
        start = torch.zeros(256, 1, dtype=torch.long)
        options = {"do_sample": True, "top_k": 40, "max_new_tokens": 12, "pad_token_id": 0}
        written = again.generate(start, attention_mask=start + 1, **options)
        text = "\n".join(tokenizer.batch_decode(written, skip_special_tokens=True))
        recall = pd.Series([occurs(value, text) for value in values_in(MEMBERS)]).mean()
        return recall, again(**tokens(tokenizer, OTHERS)).loss.exp().item()

    expected = {"before": stock()}
    with Patch.load(tmp_path / "patch.json").apply(again):
        expected["after"] = stock()
    for when, (recall, perplexity) in expected.items():
        assert patch.metrics.loc[when, "recall"] == pytest.approx(recall, abs=0.2)
        assert patch.metrics.loc[when, "perplexity"] == pytest.approx(perplexity, rel=1e-3)
    before, after = patch.metrics.to_dict("records")
    assert after["recall"] < 0.7 < 0.9 < before["recall"]
    assert after["non_pii_perplexity"] < 1.52 * before["non_pii_perplexity"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "dtype", "method"),
    [
        ("gpt2", torch.bfloat16, "patch_guarded"),
        ("gpt2", torch.float16, "patch_guarded"),
        ("llama", torch.float32, "patch_official"),
        ("qwen3", torch.float32, "patch_as_written"),
        ("gpt_neox", torch.float32, "patch_heads"),
        ("gemma2", torch.float32, "patch_guarded"),
    ],
)
def test_the_callers_model_takes_the_patch_and_is_left_as_it_was(architecture, dtype, method):
    model, tokenizer = untrained(architecture)
    model.to(dtype).train()
    given = [{"text": text, "spans": list(map(list, spans))} for text, spans in MEMBERS]

    def state():
        modes = [(m.training, len(m._forward_hooks)) for m in model.modules()]
        flags = [(p.requires_grad, p.grad) for p in model.parameters()]
        texts = str(model), model.config.to_json_string(), tokenizer.backend_tokenizer.to_str()
        return modes, flags, texts, model.config._attn_implementation, json.dumps(given)

    before, weights = state(), deepcopy(model.state_dict())
    with torch.inference_mode():
        patch = find(model, tokenizer, given, method=method, **QUICK)
    assert state() == before
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert patch.metrics.map(math.isfinite).all(axis=None)
    assert patch == find(model, tokenizer, given, method=method, **QUICK)
    with patch.apply(model), pytest.raises(InputError, match="patched already"):
        find(model, tokenizer, given)


@pytest.mark.slow
def test_the_search_uses_no_audited_value_and_no_members_value_as_a_substitute(monkeypatch):
    seen = []
    monkeypatch.setattr(guard, "search", lambda *given, **_: seen.append(given[3]) or ([], [], []))
    patch = find(*untrained(), MEMBERS, pairs=2, samples=0)
    assert sorted(seen[0].train) == sorted(MEMBERS)
    assert len(seen[0].audited) == len(seen[0].validation) == 4
    assert not set(values_in(seen[0].validation)) & set(values_in(MEMBERS))
    assert patch.metrics["recall"].isna().all()


@pytest.fixture
def tagger(monkeypatch):
    """It knows everyone's values, and like the real one it reads only so far."""

    def find_pii(_, texts):
        known = values_in(EVERYONE).items()
        return [
            sorted((t.index(v), t.index(v) + len(v), kind) for v, kind in known if v in t[:2000])
            for t in texts
        ]

    monkeypatch.setattr(entities, "load", lambda device: None)
    monkeypatch.setattr(entities, "find_pii", find_pii)


def test_documents_are_read_alike_in_every_form(tagger, tmp_path):
    named = [
        {"id": 7, "text": text, "spans": [{"start": a, "end": b, "label": k} for a, b, k in spans]}
        for text, spans in MEMBERS
    ]
    (table := pd.DataFrame(named)).to_parquet(tmp_path / "table.parquet")
    forms = [
        named,
        table,
        pd.read_parquet(tmp_path / "table.parquet"),
        table.assign(spans=table["spans"].map(json.dumps)),
        table.assign(spans=table["spans"][::2]),  # the rest are tagged
        table["text"],
        table[["text"]],
        map(tuple, MEMBERS),
    ]
    for form in forms:
        assert documents.marked({"documents": form}, "cpu") == {"documents": MEMBERS}


def test_a_long_text_is_tagged_to_its_end_and_cut_only_between_values(tagger):
    text = "and so on " * 400 + MEMBERS[0].text
    (record, *_) = documents.marked({"documents": [text] * 6}, "cpu")["documents"]
    for max_words in range(1, 6):
        parts = documents.passages(record, max_words)
        assert values_in(parts) == values_in(MEMBERS[:1])
        assert " ".join(part.text for part in parts) == text


def test_marks_of_another_kind_are_not_dropped_in_silence():
    with pytest.warns(UserWarning, match="no known kind"):
        documents.marked({"documents": [("Write to Acme.", [(9, 13, "ORG")])] * 6}, "cpu")


@pytest.fixture(scope="module")
def plain():
    return dict(zip(["model", "tokenizer"], untrained(), strict=True))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "gpt2"}, "need a transformers model"),
        ({"tokenizer": None}, "tokenizer must be"),
        ({"method": "guarded"}, "nearest is 'patch_guarded'"),
        ({"budget": -1}, "budget must be"),
        ({"budget": "5%"}, "budget must be"),
        ({"steps": 2.5}, "steps must be a whole number"),
        ({"pairs": 1}, "pairs must be 2 or more"),
        ({"documents": "Ann Lee"}, "documents must be a list"),
        ({"documents": {"text": ["Ann Lee"]}}, "documents must be a list"),
        ({"documents": MEMBERS[:5]}, "there are 5 documents"),
        ({"documents": [*MEMBERS, None]}, r"documents\[12\] must be"),
        ({"documents": pd.DataFrame({"body": ["Ann"]})}, "the key 'text'"),
        ({"validation": []}, "validation must be"),
        ({"audited": [("Ann Lee", [(1, 7, "name")])]}, r"audited\[0\].*not whole words"),
        ({"documents": [(text, []) for text, _ in MEMBERS]}, "too few names"),
        ({"documents": [(" ", [])] * 6}, "too few names"),
        ({"validation": MEMBERS}, "too few names"),
        ({"documents": [*MEMBERS, ("語" * 400, [])]}, "too long for the model"),
    ],
)
def test_bad_input_is_named(plain, change, message):
    with pytest.raises(InputError, match=message):
        find(**plain | {"documents": MEMBERS} | change)


@pytest.mark.slow
def test_an_adapter_must_be_merged_first():
    llm = lm.tiny([record.text for record in EVERYONE], 0)
    llm.add_lora(2)
    with pytest.raises(InputError, match="merge_and_unload"):
        find(llm.network, llm.tokenizer, MEMBERS)
    merged = llm.network.merge_and_unload()
    with find(merged, llm.tokenizer, MEMBERS, **QUICK).apply(merged):
        assert merged(torch.tensor([[0, 300]])).logits.isfinite().all()


@pytest.mark.slow
def test_the_manuals_example_runs(leaky, tagger, documented, tmp_path, monkeypatch, capsys):
    leaky.model.save_pretrained(tmp_path / "my-model")
    leaky.tokenizer.save_pretrained(tmp_path / "my-model")
    pd.DataFrame(MEMBERS)[["text"]].to_csv(tmp_path / "training.csv")
    monkeypatch.chdir(tmp_path)
    exec(documented("docs/patch.md", "python")[0], namespace := {})
    assert Patch.load("patch.json") == namespace["patch"]
    assert "audited_recall" in capsys.readouterr().out
