"""Each study, end to end, on a user's own file, model or endpoint."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import peft
import pytest

from privlab import lm
from privlab.cipo import datasets, dialogue, settings
from privlab.dp.accounting import Ledger
from privlab.grasp import Anonymizer
from privlab.patch import Patch
from privlab.privmedchat import judge
from privlab.suite import results

EXAMPLE = Path(__file__).parents[1] / "data" / "example_loans.csv"


@pytest.mark.slow
def test_the_tabular_study_runs_on_a_users_file(privlab, tmp_path):
    options = ["-p", "data", EXAMPLE, "-p", "target", "Repaid", "-p", "frozen", "age, region"]
    ran = privlab("run", "counterfactuals", "--profile", "smoke", *options, "--out", tmp_path)
    assert ran.returncode == 0, ran.stderr
    metrics = results.read(tmp_path / "counterfactuals")["metrics"]
    values = {(metric["method"], metric["metric"]): metric["value"] for metric in metrics}
    assert values["search", "usable"] > 0.9
    assert values["search", "violations_constrained"] == values["dice", "violations"] == 0


@pytest.mark.slow
def test_cipo_unlearns_a_users_facts_from_a_model_that_already_knows_them(privlab, tmp_path):
    facts = EXAMPLE.with_name("example_facts.csv")
    corpus = datasets.load(str(facts), 0, 30, seed=0)
    items = [*corpus.forget, *corpus.retain, *corpus.neighbours]
    model = lm.tiny(settings.texts(items), 0, initializer_range=0.02)
    examples = [dialogue.example(model, item.question, item.trace, item.answer) for item in items]
    lm.train(model, [examples] * 150, lambda batch: lm.nll(model, batch), rate=3e-3)
    model.save(tmp_path / "model")

    options = ["-p", "data", facts, "-p", "model", tmp_path / "model", "--out", tmp_path]
    ran = privlab("run", "cipo", "--profile", "smoke", *options)
    assert ran.returncode == 0, ran.stderr
    assert "teach target" not in ran.stdout
    found = results.read(tmp_path / "cipo")
    values = {(metric["method"], metric["metric"]): metric["value"] for metric in found["metrics"]}
    assert values["cipo", "answer_leak"] < values["target", "answer_leak"] == 1
    assert corpus.forget[0].fact not in str(found)

    unlearned = peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / "cipo" / "models" / "cipo")
    replies = dialogue.ask(
        replace(model, network=unlearned), [i.question for i in corpus.forget], 40
    )
    leaks = [
        item.leaked_by(reply.answer) for item, reply in zip(corpus.forget, replies, strict=True)
    ]
    assert np.mean(leaks) < 1


@pytest.mark.slow
def test_a_users_consultations_get_unrepeatable_noise_and_a_ledger(privlab, chat_server, tmp_path):
    """In the paper's form, on public prompts and with a real judge: what the default leaves out."""
    marks = json.dumps(dict.fromkeys(judge.DIMENSIONS, 4) | {"safety": 1})
    chat_server.reply = 200, {"choices": [{"message": {"content": marks}}]}
    given = {"data": EXAMPLE.with_name("example_consultations.csv"), "epsilon": 3}
    given |= {"form": "lora", "prompts": "public"}
    given |= {"judge_url": chat_server.endpoint.url, "judge_model": "m"}
    options = [word for name, value in given.items() for word in ("-p", name, value)]
    ran = privlab("run", "privmedchat", "--profile", "smoke", *options, "--out", tmp_path)
    assert ran.returncode == 0, ran.stderr
    folder = tmp_path / "privmedchat"
    assert "spends the budget again" in (folder / "notebook.html").read_text(encoding="utf-8")
    ledgers = {path.name: Ledger.load(path) for path in folder.glob("models/*")}
    assert list(ledgers["privmedchat"].stages) == ["sft", "reward"]
    assert ledgers["privmedchat"].epsilon() == pytest.approx(2.97, abs=0.03)
    assert not any(ledger.seeded or ledger.epsilon() > 3 for ledger in ledgers.values())
    found = results.read(folder)
    assert "I have had" not in str(found)
    assert {m["value"] for m in found["metrics"] if m["metric"] == "judge"} == {3.5}


@pytest.mark.slow
def test_patch_runs_on_a_users_texts_and_llama_and_keeps_no_name(privlab, tmp_path):
    """The texts mark only names, and the model has grouped-query attention."""
    texts = pd.read_csv(EXAMPLE.with_name("example_court.csv"))
    texts["spans"] = [
        json.dumps([span for span in json.loads(spans) if span[2] == "name"])
        for spans in texts["spans"]
    ]
    texts.to_csv(tmp_path / "own.csv", sep=";", index=False)
    lm.tiny(texts["text"], 0, "llama", num_key_value_heads=2).save(tmp_path / "llama")
    options = ["-p", "data", tmp_path / "own.csv", "-p", "model", tmp_path / "llama"]
    ran = privlab("run", "patch", "--profile", "smoke", *options, "--out", tmp_path)
    assert ran.returncode == 0, ran.stderr
    found = results.read(tmp_path / "patch")
    values = {(metric["method"], metric["metric"]): metric["value"] for metric in found["metrics"]}
    assert values["undefended", "name_recall"] > values["scrubbing", "name_recall"] == 0
    assert ("undefended", "race_recall") not in values
    for text, spans in texts.itertuples(index=False):
        assert not any(text[start:end] in str(found) for start, end, _ in json.loads(spans))

    models = tmp_path / "patch" / "models"
    patch = Patch.load(models / "patch_guarded.json")
    with patch.apply(lm.load(str(models / "undefended")).network):
        assert len(patch.edges) == values["patch_guarded", "edges"]


@pytest.mark.slow
def test_grasp_learns_a_users_attribute_from_a_teacher_at_an_endpoint(
    privlab, chat_server, tmp_path
):
    chat_server.reply = 200, {"choices": [{"message": {"content": "job: nurse, 5"}}]}
    comments = EXAMPLE.with_name("example_comments.csv")
    given = {"data": comments, "attributes": "Job", "adversary_learns": "teacher"}
    given |= {"teacher_url": chat_server.endpoint.url, "teacher_model": "m"}
    options = [word for name, value in given.items() for word in ("-p", name, value)]
    ran = privlab("run", "grasp", "--profile", "smoke", *options, "--out", tmp_path)
    assert ran.returncode == 0, ran.stderr
    found = str(results.read(tmp_path / "grasp"))
    assert not any(text in found for text in pd.read_csv(comments)["text"])
    anonymizer = Anonymizer.load(tmp_path / "grasp" / "models" / "grasp")
    assert list(anonymizer.attributes) == ["job"]
    assert "suggests job" in anonymizer.rewrite(["Anything at all."])[0].flags
