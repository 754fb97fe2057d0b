"""`Anonymizer.train`, as a user calls it."""

import json
import re
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import peft
import pytest
import tokenizers
import torch
import transformers
from oracles import distance

from privlab import lm
from privlab.errors import InputError
from privlab.grasp import Anonymizer, GRPOConfig, Reward, Rewrite, SFTConfig, anonymizer, inputs
from privlab.lm import revisions

QUICK = {
    "sft": SFTConfig(steps=3, batch_size=4),
    "grpo": GRPOConfig(steps=2, batch_size=2, num_generations=4),
    "rank": 4,
}
pytestmark = pytest.mark.usefixtures("tiny_helpers")
ROOT = Path(__file__).parents[2]


def teach(texts):
    return [re.sub("cows|sheep|essays|exams", "things", text) for text in texts]


def shorter(parts):
    return -parts["rewrite"].str.len()


@pytest.fixture(scope="module")
def data(comments):
    return {"texts": [c.text for c in comments], "labels": [c.labels for c in comments]}


@pytest.fixture(scope="module")
def tiny(make_llm):
    llm = make_llm()
    return {"model": llm.export(), "tokenizer": llm.tokenizer}


@pytest.fixture(scope="module")
def trained(data, tiny):
    sft, grpo = SFTConfig(steps=150, lr=8e-3), GRPOConfig(steps=2, batch_size=2)
    many = {name: column * 40 for name, column in data.items()}
    return Anonymizer.train(
        **many, **tiny, teacher=teach, sft=sft, grpo=grpo, piece_tokens=30, second_opinion=False
    )


@pytest.mark.slow
def test_it_learns_the_users_teacher_and_is_the_same_when_loaded(trained, data, tmp_path):
    assert trained.attributes == {"job": ["farmer", "teacher"]}
    expected = [Rewrite(text, ()) for text in teach(data["texts"])]
    assert trained.rewrite(data["texts"]) == expected
    trained.save(str(tmp_path / "new" / "first"))
    Anonymizer.load(tmp_path / "new" / "first", "cpu").save(tmp_path / "second")
    loaded = Anonymizer.load(tmp_path / "second", "cpu")
    assert loaded.rewrite(data["texts"]) == expected
    assert (loaded.guards, loaded.piece_tokens) == (Reward(floor=0.5), 30)


@pytest.mark.slow
def test_it_saves_files_that_stock_peft_runs(trained, tmp_path):
    trained.save(tmp_path)
    stored = ROOT / "tests" / "stored" / "format-1" / "anonymizer"
    assert all((tmp_path / path.relative_to(stored)).exists() for path in stored.rglob("*"))
    found, released = (json.loads((f / "anonymizer.json").read_bytes()) for f in (tmp_path, stored))
    assert found.items() > (released | {"format": 2, "piece_tokens": 30, "floor": 0.5}).items()
    base = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "base")
    prompt = tokenizer("Post:\nI like cows a lot\n job farmer\n", return_tensors="pt")
    written = peft.PeftModel.from_pretrained(base, tmp_path / "writer").generate(**prompt)
    assert tokenizer.decode(written[0], skip_special_tokens=True).endswith("\nI like things a lot")


@pytest.mark.slow
def test_a_fresh_one_removes_identifiers_and_raises_flags(trained):
    named, foreign = trained.rewrite(["Priya: I like cows a lot", "Soy enfermera."])
    assert named == Rewrite("[NAME]: I like things a lot", ())
    assert "not English" in foreign.flags
    llm = trained.roles.llm
    assert llm.tokenizer.eos_token_id not in llm.encode(llm.tokenizer.eos_token)


@pytest.mark.slow
def test_the_users_teacher_and_reward_get_what_the_manual_says(data, tiny):
    asked, tables = [], []

    def teacher(texts):
        asked.append(texts)
        return iter(teach(texts))

    def reward(parts):
        tables.append(parts)
        return [0] * len(parts)

    options = QUICK | {"sft": SFTConfig(steps=6, batch_size=8)}
    unmoved = Anonymizer.train(**data, **tiny, **options, teacher=teacher, reward=reward)
    (texts,) = asked
    assert len(set(texts)) == len(texts)
    assert set(texts) == set(data["texts"])
    assert list(map(len, tables)) == [2, 8, 8]
    columns = "text rewrite privacy utility length readable faithful invented"
    assert {*columns.split(), "guess job", "confidence job", "none job"} <= set(tables[-1])
    assert set(tables[-1]["text"]) <= {t for t, its in zip(*data.values(), strict=True) if its}
    moved = Anonymizer.train(**data, **tiny, **options, teacher=teacher, reward=shorter)
    assert distance(moved.frozen, unmoved.frozen) == 0, "the seed decides"
    # With no advantage the gradient is rounding error, which Adam scales up.
    assert distance(unmoved.policy, unmoved.frozen) < 0.4 * distance(moved.policy, moved.frozen)


def with_adapter(model):
    config = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
    return peft.get_peft_model(model, config)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "prepare"),
    [
        ("gpt2", lambda model: model.float().train()),
        ("llama", lambda model: with_adapter(model.float())),
        ("qwen3", lambda model: model.bfloat16()),
        ("gpt_neox", lambda model: model.half()),
        ("phi", lambda model: model.float()),
        ("gemma2", lambda model: model.float()),
    ],
)
def test_any_model_trains_and_is_left_as_it_was(make_llm, data, architecture, prepare, tmp_path):
    heads = (
        {"num_key_value_heads": 2, "head_dim": 16} if architecture in ("qwen3", "gemma2") else {}
    )
    llm = make_llm(architecture, **heads)
    model, tokenizer, given = prepare(llm.export()), llm.tokenizer, deepcopy(data)
    tokenizer.pad_token = None

    def state():
        modes = [(type(layer), layer.training, getattr(layer, "p", 0)) for layer in model.modules()]
        frozen = [p.requires_grad for p in model.parameters()]
        spelling = tokenizer.special_tokens_map, tokenizer.split_special_tokens
        return modes, frozen, model.config.to_dict(), spelling, transformers.logging.get_verbosity()

    weights, before = deepcopy(model.state_dict()), state()
    found = Anonymizer.train(
        **given, model=model, tokenizer=tokenizer, teacher=teach, reward=shorter, **QUICK
    )
    assert distance(found.policy, found.frozen) > 0
    assert (state(), given) == (before, data)
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    found.save(tmp_path)
    assert distance(Anonymizer.load(tmp_path, "cpu").policy, found.policy) < 1e-4


@pytest.mark.slow
def test_a_tokenizer_that_cannot_be_pruned_serves_too(data, tiny):
    spoken = [
        "a job farmer teacher none kept changed garbled invented plain cue things",
        *data["texts"],
    ]
    pieces = [
        "</s>",
        "<unk>",
        "▁",
        "\n",
        *sorted({f"▁{word}" for word in " ".join(spoken).split()}),
    ]
    backend = tokenizers.Tokenizer(tokenizers.models.Unigram([(it, -1.0) for it in pieces], 1))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    backend.decoder = tokenizers.decoders.Metaspace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>")
    found = Anonymizer.train(
        **data, **tiny | {"tokenizer": tokenizer}, teacher=teach, reward=shorter, **QUICK
    )
    assert distance(found.policy, found.frozen) > 0


@pytest.mark.slow
def test_the_manuals_examples_run(documented, tmp_path, monkeypatch, capsys):
    """On a tiny model, in place of those that they would download, and for a few steps."""
    texts = list(pd.read_csv(ROOT / "data" / "example_comments.csv")["text"])
    lm.tiny([*texts, "a b c d e f g h i j k l m n o p"], seed=0).save(tmp_path / "tiny")
    assert anonymizer.MODEL in revisions.PINNED
    monkeypatch.setattr(anonymizer, "MODEL", "tiny")
    for name, value in QUICK.items():
        monkeypatch.setitem(Anonymizer.train.__func__.__kwdefaults__, name, value)
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    first, second = documented("docs/grasp.md", "python")
    exec(first, namespace := {})
    assert "low utility" in capsys.readouterr().out, "this tiny model cannot copy English"
    assert set(Anonymizer.load("my_anonymizer").attributes) == {"job", "country"}
    exec(re.sub(r"HuggingFaceTB/[\w-]+", "tiny", second).replace("steps=60", "steps=2"), namespace)
    assert list(namespace["anonymizer"].attributes) == ["job"]


@pytest.mark.parametrize(
    "labels",
    [
        [{"age": 30}, {}, {"age": 60}],
        {"age": [" 30", "None", "60"]},
        pd.DataFrame({"age": [30, None, 60]}, [7, 3, 5], dtype="Int64"),
        pd.Series(["30", np.nan, "60"], name="age"),
    ],
    ids=["dicts", "columns", "frame", "series"],
)
def test_labels_are_read_in_any_plain_form(labels):
    comments, values = inputs.labelled(["a\n b", "c", "d"], labels, None)
    assert values == {"age": ["30", "60"]}
    assert [c.labels for c in comments] == [{"age": "30"}, {}, {"age": "60"}]
    assert comments[0].text == "a b"


def test_a_categorical_column_lists_its_values_and_cues_may_be_blank():
    labels = pd.DataFrame({"job": pd.Categorical(["vet", None], ["vet", "none", "cook"])})
    comments, values = inputs.labelled(["my cows", "hats"], labels, [{"job": "cows"}, {}])
    assert values == {"job": ["vet", "cook"]}
    assert [comment.cues for comment in comments] == [{"job": "cows"}, {}]


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.delattr(anonymizer, "train_sft")


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"texts": "one text"}, "texts must be a list of strings"),
        ({"texts": ["a", " "]}, "number 1 is empty"),
        ({"texts": []}, "0 texts, but labels has 24 rows"),
        ({"labels": None}, "named column for each attribute"),
        ({"labels": ["farmer", "teacher"] * 12}, "named column for each attribute"),
        ({"labels": [{"job": ["a", "b"]}] * 24}, "one value a row"),
        ({"labels": {"job": ["farmer"] * 24}}, "values of 'job' must be from 2 to 30, not 1"),
        ({"cues": [{"job": "cows"}]}, "24 texts, but cues has 1 rows"),
        ({"cues": {"work": ["cows"] * 24}}, "unknown attribute in cues 'work'"),
        ({"rank": 0}, "rank must be from 1"),
        ({"seed": 0.5}, "seed must be a whole number"),
        ({"piece_tokens": 0}, "piece_tokens must be from 1"),
        ({"sft": {"steps": 3}}, "sft must be a SFTConfig, not a dict"),
        ({"teacher": "gpt-4o"}, "teacher must be a Callable"),
        ({"grpo_texts": ["one"]}, "GRPO needs 2"),
        ({"model": "distilgpt2"}, "model must be a causal language model"),
        ({"tokenizer": None}, "tokenizer must be"),
    ],
    ids=lambda it: next(iter(it)) if isinstance(it, dict) else "",
)
def test_bad_input_is_refused_before_a_model_is_copied(data, no_training, bad, message, request):
    model = request.getfixturevalue("tiny") if "tokenizer" in bad else {}
    with pytest.raises(InputError, match=message):
        Anonymizer.train(**data | QUICK | {"model": "no download"} | model | bad)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"grpo_texts": ["I like " * 200] * 2}, "this model takes 256"),
        ({"piece_tokens": 300}, "this model takes 256"),
        ({"teacher": lambda texts: texts}, "changed no text"),
        ({"teacher": lambda texts: texts[1:]}, "the teacher gave"),
        ({"teacher": lambda texts: [None] * len(texts)}, "rewrites must be a list of strings"),
        ({"teacher": lambda texts: [text * 99 for text in texts]}, "this model takes 256"),
        ({"reward": lambda parts: 1.0}, "one finite number for each row"),
        ({"reward": lambda parts: parts["privacy"] * np.nan}, "one finite number"),
        ({"reward": lambda parts: parts["rewrite"]}, "one finite number"),
    ],
)
def test_bad_input_is_refused_before_any_training(data, tiny, no_training, bad, message):
    with pytest.raises(InputError, match=message):
        Anonymizer.train(**data | tiny | QUICK | bad)


@pytest.mark.parametrize(
    ("kind", "bad"),
    [
        (SFTConfig, {"steps": 0}),
        (SFTConfig, {"batch_size": 2.5}),
        (SFTConfig, {"lr": np.nan}),
        (GRPOConfig, {"num_generations": 1}),
        (GRPOConfig, {"beta": -1}),
        (Reward, {"privacy_weight": "high"}),
    ],
)
def test_a_bad_setting_is_refused_by_its_name(kind, bad):
    with pytest.raises(InputError, match=f"{next(iter(bad))} must be"):
        kind(**bad)
