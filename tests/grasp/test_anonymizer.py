import json
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import peft
import pytest
import torch
import transformers

from privlab import lm
from privlab.errors import InputError
from privlab.grasp import Anonymizer, Reward, Rewrite, second_opinion
from privlab.grasp.roles import Roles, add_adapter

pytestmark = pytest.mark.slow
STORED = Path(__file__).parents[1] / "stored" / "format-1" / "anonymizer"


@pytest.fixture(scope="module")
def anonymizer(taught):
    roles, weights = taught
    return Anonymizer(roles, weights, weights, Reward(), 7)


def test_a_long_text_keeps_its_layout_and_a_leak_is_flagged(anonymizer, monkeypatch):
    texts = [" I like cows a lot\r\n\nwe saw hats at noon\n", "", "they had sheep again"]
    monkeypatch.setattr(Anonymizer, "_at_seams", lambda *_: [])  # so tiny a model misreads them
    assert anonymizer.rewrite(texts[2:], 1)[0].reasons == ["suggests job (sheep)"]
    assert anonymizer.rewrite(iter(texts), 1) == [
        Rewrite(" I like things a lot\r\n\nwe saw hats at noon\n", ()),
        Rewrite("", ()),
        Rewrite("they had sheep again", ("suggests job",)),
    ]
    assert anonymizer.rewrite([]) == []


def test_a_second_opinion_flags_what_the_adversary_misses_and_is_saved(
    anonymizer, comments, tiny_helpers, by_keywords, tmp_path
):
    hatters = [replace(c, labels={"job": "farmer"} if "hats" in c.text else {}) for c in comments]
    probe = second_opinion.fit(tiny_helpers.encoder, hatters * 20, hatters, anonymizer.attributes)
    replace(anonymizer, second_opinion=probe).save(tmp_path)
    texts = ["we saw hats at noon", "we saw books at noon"]
    assert [it.flags for it in anonymizer.rewrite(texts)] == [(), ()]
    found = Anonymizer.load(tmp_path, "cpu").rewrite(texts)
    assert [it.reasons for it in found] == [["suggests job (hats)"], []]
    (tmp_path / "second_opinion" / "model.safetensors").unlink()
    with pytest.raises(InputError, match="is missing"):
        Anonymizer.load(tmp_path)


def test_format_1_flags_a_job_that_its_adversary_does_not_know(monkeypatch, tmp_path):
    def copy(_, prompts):
        return pd.DataFrame({"rewrite": "I am a nurse", "finished": [True] * len(prompts)})

    Anonymizer.load(STORED, "cpu").save(tmp_path)
    texts = ["I like cows a lot", "they had sheep again"]
    old, new = (Anonymizer.load(folder, "cpu") for folder in (STORED, tmp_path))
    assert new.rewrite(texts) == old.rewrite(texts)
    monkeypatch.setattr(Roles, "generate", copy)
    assert old.rewrite(["I am a nurse"])[0].causes == {"suggests job": ("nurse",)}


def test_the_adversary_also_reads_across_a_cut(anonymizer, monkeypatch):
    """The model copies, and its adversary is made to see a cue only in two words together."""
    infer = Roles.infer

    def infer_from_pairs(roles, texts):
        return infer(
            roles, [f"I like {'sheep' if 'hats. we' in t else 'hats'} a lot" for t in texts]
        )

    def copy(_, prompts):
        return pd.DataFrame({"rewrite": [p.split("\n")[1] for p in prompts], "finished": True})

    monkeypatch.setattr(Roles, "infer", infer_from_pairs)
    monkeypatch.setattr(Roles, "generate", copy)
    across, apart = anonymizer.rewrite(["I like hats. we saw books", "I like books. we saw hats"])
    assert "suggests job" in across.flags
    assert "suggests job" not in apart.flags


def test_the_model_alone_leaves_identifiers_in_and_doubts_no_text(anonymizer):
    (whole,), (alone,) = (anonymizer.rewrite(["ann@example.org"], model_only=m) for m in (0, 1))
    assert whole == Rewrite("[EMAIL]", ())
    assert "[EMAIL]" not in alone.text
    assert "not English" not in anonymizer.rewrite(["Soy enfermera."], model_only=True)[0].flags


def test_rewriting_and_saving_leave_the_networks_own_weights(anonymizer, tmp_path):
    before = anonymizer.roles.llm.weights()
    anonymizer.rewrite(["I like cows a lot"])
    assert anonymizer.guesses("I like cows a lot")[0][:2] == ("job", "farmer")
    anonymizer.save(tmp_path)
    torch.testing.assert_close(anonymizer.roles.llm.weights(), before, rtol=0, atol=0)


def test_a_named_models_centred_output_survives_saving(anonymizer, tmp_path):
    anonymizer.save(tmp_path / "first")
    llm = lm.load(str(tmp_path / "first" / "base"), "cpu")
    add_adapter(llm, 16, seed=0)
    roles, ids = replace(anonymizer.roles, llm=llm), torch.tensor([[5, 6, 7]])
    Anonymizer(roles, llm.weights(), llm.weights(), Reward(), 7).save(tmp_path / "second")
    loaded = Anonymizer.load(tmp_path / "second", "cpu").roles.llm
    torch.testing.assert_close(loaded.network(ids).logits, llm.network(ids).logits)
    assert loaded.tokenizer.eos_token_id not in loaded.encode(loaded.tokenizer.eos_token)


def test_a_rewrite_that_fails_a_guard_is_flagged(anonymizer):
    strict = replace(anonymizer, guards=Reward(floor=0.99, shortest=1.1))
    assert strict.rewrite(["I like cows a lot"])[0].flags == ("too short", "low utility")
    untaught = {name: 0 * weight for name, weight in anonymizer.policy.items()}
    babbler = replace(anonymizer, policy=untaught)
    assert babbler.rewrite(["I like hats a lot"])[0].text == "I like hats a lot", "it is undone"
    (babble,) = babbler.rewrite(["I like hats a lot"], model_only=True)
    assert {"unfinished", "low utility"} <= set(babble.flags)


def test_identifiers_reach_neither_the_model_nor_the_rewrite(monkeypatch):
    saved, asked = Anonymizer.load(STORED, "cpu"), []

    def generate(roles, prompts):
        asked.extend(prompts)
        return pd.DataFrame({"rewrite": ["ask Priya at p@example.org"] * len(prompts)}).assign(
            finished=True
        )

    monkeypatch.setattr(Roles, "generate", generate)
    text = "I am Sarah O'Connell, at sarah@example.com or +1 415-555-0134."
    (found,) = replace(saved, piece_tokens=60).rewrite([text])
    assert asked[0].startswith("I am [NAME], at [EMAIL] or [PHONE].\n")
    assert found.text == "ask [NAME] at [EMAIL]"


@pytest.mark.parametrize(
    ("text", "flag"),
    [
        ("私は大阪で看護師をしています。", "not English"),
        ("Soy enfermera.", "not English"),
        ("Quarterly revenue exceeded projections.", "unfamiliar"),
        ("I like hats a lot we saw hats at noon", "long sentence"),
        ("hats " * 30, "long sentence"),
        ("I like \ud83d", "low utility"),
    ],
    ids=range(6),
)
def test_a_saved_anonymizer_flags_what_it_cannot_judge(text, flag):
    found, usual = Anonymizer.load(STORED, "cpu").rewrite([text, "I like hats a lot"], 1)
    assert flag in found.flags
    assert usual.flags == ()


def test_a_placeholder_that_opens_a_piece_is_kept(anonymizer):
    texts = ["Priya and Tom: I like cows a lot", "ann@example.org"]
    found = replace(anonymizer, piece_tokens=30).rewrite(texts)
    assert found == [Rewrite("[NAME] and [NAME]: I like things a lot", ()), Rewrite("[EMAIL]", ())]


def test_a_table_is_refused_and_its_column_is_not(anonymizer):
    columns = {"text": ["I like cows a lot"]}
    for table in (columns, pd.DataFrame(columns)):
        with pytest.raises(InputError, match=f"not a {type(table).__name__}: give its column"):
            anonymizer.rewrite(table)
    assert anonymizer.rewrite(table["text"]) == [Rewrite("I like things a lot", ())]


@pytest.mark.parametrize(
    ("texts", "rounds"), [("one text", 1), (None, 1), (["a", None], 1), (["a"], 0)]
)
def test_bad_arguments_are_refused(anonymizer, texts, rounds):
    with pytest.raises(InputError):
        anonymizer.rewrite(texts, rounds)


def test_a_saved_anonymizer_loads_whole_and_with_plain_peft(anonymizer, tmp_path):
    policy = {name: 0.99 * weight for name, weight in anonymizer.policy.items()}
    replace(anonymizer, policy=policy).save(tmp_path)
    loaded, texts = Anonymizer.load(tmp_path), ["I like cows a lot", "we saw exams at noon"]
    found, expected = (loaded.policy, loaded.frozen), (policy, anonymizer.frozen)
    torch.testing.assert_close(found, expected, check_dtype=False, atol=1e-6, rtol=1e-6)
    assert loaded.attributes == {"job": ["farmer", "teacher"]}
    assert loaded.rewrite(texts) == anonymizer.rewrite(texts)
    base = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    assert peft.PeftModel.from_pretrained(base, tmp_path / "writer").peft_config["default"].r == 8

    (tmp_path / "writer" / "adapter_model.safetensors").unlink()
    with pytest.raises(InputError, match="is missing"):
        Anonymizer.load(tmp_path)
    (tmp_path / "anonymizer.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(InputError, match="format 3"):
        Anonymizer.load(tmp_path)
    with pytest.raises(InputError, match="not a saved anonymizer"):
        Anonymizer.load(tmp_path / "base")


def test_the_manuals_example_runs(anonymizer, tmp_path, monkeypatch, capsys):
    manual = (Path(__file__).parents[2] / "docs" / "api.md").read_text(encoding="utf-8")
    anonymizer.save(tmp_path / "papermill_runs" / "latest" / "grasp" / "models" / "grasp")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    assert "low utility" in capsys.readouterr().out, "this tiny model cannot copy English"
