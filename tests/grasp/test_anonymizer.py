import json
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import peft
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from privlab.errors import InputError
from privlab.grasp import Anonymizer, Rewrite
from privlab.grasp.pieces import cut, cut_a_sentence, substituted
from privlab.grasp.reward import Reward
from privlab.grasp.roles import Roles
from privlab.studies.grasp import checks, explorer, settings

STORED = Path(__file__).parents[1] / "stored" / "format-1" / "anonymizer"


@pytest.fixture(scope="module")
def anonymizer(taught):
    roles, weights = taught
    return Anonymizer(roles, weights, weights, Reward(), 7)


@given(st.text("ab .,\n\r한", max_size=60), st.integers(1, 12))
def test_pieces_fit_and_lose_nothing(text, most):
    places = cut(text, lambda piece: len(piece) <= most)
    pieces = [text[start:end] for start, end in places]
    assert all(0 < len(piece) <= most and "\n" not in piece for piece in pieces)
    assert substituted(text, places, pieces) == text
    assert not substituted(text, places, [""] * len(places)).strip()


def test_pieces_end_with_sentences_where_they_can():
    text = "One, two. Three four five six seven."
    found = [text[a:b] for a, b in cut(text, lambda piece: len(piece) < 30)]
    assert found == ["One, two.", "Three four five six seven."]


def test_a_long_text_keeps_its_layout_and_a_leak_is_flagged(anonymizer):
    texts = [" I like cows a lot\r\n\nwe saw hats at noon\n", "", "they had sheep again"]
    assert anonymizer.rewrite(iter(texts)) == [
        Rewrite(" I like things a lot\r\n\nwe saw hats at noon\n", ()),
        Rewrite("", ()),
        Rewrite("they had sheep again", ("suggests job",)),
    ]
    assert anonymizer.rewrite([]) == []


def test_the_adversary_also_reads_across_a_cut(anonymizer):
    assert anonymizer._seam_flags(["I like", "sheep a lot"]) == ["suggests job"]
    assert anonymizer._seam_flags(["I like", "hats a lot"]) == []


def test_a_named_models_centred_output_survives_saving(anonymizer, tmp_path):
    anonymizer._save(tmp_path / "first")
    llm = settings.adapted(str(tmp_path / "first" / "base"), 16, {"seed": 0, "device": "cpu"}, [])
    roles, ids = replace(anonymizer._roles, llm=llm), torch.tensor([[5, 6, 7]])
    Anonymizer(roles, llm.weights(), llm.weights(), Reward(), 7)._save(tmp_path / "second")
    loaded = Anonymizer.load(tmp_path / "second", "cpu")._roles.llm
    torch.testing.assert_close(loaded.network(ids).logits, llm.network(ids).logits)
    assert loaded.tokenizer.eos_token_id not in loaded.encode(loaded.tokenizer.eos_token)


def test_a_rewrite_that_fails_a_guard_is_flagged(anonymizer):
    strict = replace(anonymizer, _guards=Reward(floor=0.99, shortest=1.1))
    assert strict.rewrite(["I like cows a lot"])[0].flags == ("too short", "low utility")
    untaught = {name: 0 * weight for name, weight in anonymizer._writer.items()}
    (babble,) = replace(anonymizer, _writer=untaught).rewrite(["I like hats a lot"])
    assert {"unfinished", "low utility"} <= set(babble.flags)


def test_identifiers_reach_neither_the_model_nor_the_rewrite(monkeypatch):
    saved, asked = Anonymizer.load(STORED, "cpu"), []

    def rewrite(roles, briefs):
        asked.extend(briefs)
        return pd.DataFrame({"rewrite": ["ask Priya at p@example.org"] * len(briefs)}).assign(
            finished=True
        )

    monkeypatch.setattr(Roles, "rewrite", rewrite)
    text = "I am Sarah O'Connell, at sarah@example.com or +1 415-555-0134."
    (found,) = replace(saved, _piece_tokens=60).rewrite([text])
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
    found = replace(anonymizer, _piece_tokens=30).rewrite(texts)
    assert found == [Rewrite("[NAME] and [NAME]: I like things a lot", ()), Rewrite("[EMAIL]", ())]


def test_a_cut_between_sentences_is_no_fault():
    text = 'One, "two." Three four.\nFive'
    assert not cut_a_sentence(text, [(0, 11), (12, 23), (24, 28)])
    assert cut_a_sentence(text, [(0, 4), (5, 28)])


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
    writer = {name: 0.99 * weight for name, weight in anonymizer._writer.items()}
    replace(anonymizer, _writer=writer)._save(tmp_path)
    loaded, texts = Anonymizer.load(tmp_path), ["I like cows a lot", "we saw exams at noon"]
    found, expected = (loaded._writer, loaded._frozen), (writer, anonymizer._frozen)
    torch.testing.assert_close(found, expected, check_dtype=False, atol=1e-6, rtol=1e-6)
    assert loaded.attributes == {"job": ["farmer", "teacher"]}
    assert loaded.rewrite(texts) == anonymizer.rewrite(texts)
    base = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    assert peft.PeftModel.from_pretrained(base, tmp_path / "writer").peft_config["default"].r == 8

    (tmp_path / "writer" / "adapter_model.safetensors").unlink()
    with pytest.raises(InputError, match="is missing"):
        Anonymizer.load(tmp_path)
    (tmp_path / "anonymizer.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="format 2"):
        Anonymizer.load(tmp_path)
    with pytest.raises(InputError, match="not a saved anonymizer"):
        Anonymizer.load(tmp_path / "base")


def test_the_manuals_example_runs(anonymizer, tmp_path, monkeypatch, capsys):
    manual = (Path(__file__).parents[2] / "docs" / "api.md").read_text(encoding="utf-8")
    anonymizer._save(tmp_path / "papermill_runs" / "latest" / "grasp" / "models" / "grasp")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    assert "low utility" in capsys.readouterr().out, "this tiny model cannot copy English"


def test_the_widgets_show_typed_markup_as_text(anonymizer, taught):
    text = "<script>cows</script> & more"
    group = checks.scored(*taught, [text] * 2, [text, "<b>things"])
    for page in (
        explorer.Box(anonymizer, 2).page(text),
        explorer.RewardExplorer({"g": group}).page("g", Reward()),
    ):
        assert "&lt;script&gt;" in page
        assert "<script>" not in page
        assert "<b>" not in page
