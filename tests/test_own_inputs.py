"""The manual's command for each study, end to end at smoke, and its code for the saved models.

The example files get markup, mathematics, a formula and code in them, which must all stay text.
"""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from privlab import lm
from privlab.cipo import dialogue
from privlab.errors import option
from privlab.patch import Patch
from privlab.studies.cipo import datasets, settings
from privlab.studies.privmedchat import judge
from privlab.suite import results

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("sealed")]
DATA = Path(__file__).parents[1] / "data"
LATEST = Path("papermill_runs/latest")
ODD = '=1+1 <script>$x^$</script> "; import os'


@pytest.fixture
def run(privlab, documented, tmp_path, monkeypatch):
    """Saves `table` as the study's example, and returns the results of its command."""
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()

    def call(study, table, **given):
        commands = map(shlex.split, documented("docs/own-data.md", "sh"))
        (words,) = [words[1:] for words in commands if words[2] == study]
        table.to_csv(words[words.index("data") + 1], sep=";", index=False)
        options = [word for name, value in given.items() for word in ("-p", name, value)]
        ran = privlab(*words, "--profile", "smoke", *options)
        assert ran.returncode == 0, ran.stderr
        call.printed = ran.stdout
        assert "<script" not in (LATEST / "index.html").read_text(encoding="utf-8")
        page = BeautifulSoup((LATEST / study / "notebook.html").read_bytes(), "html.parser")
        (ours,) = page.select("script")  # which brings the explorers to life
        assert "$x^$" not in ours.extract().string
        shown = [text for html in page.select(".jp-RenderedHTML") for text in html(string=True)]
        assert (odd := [text for text in shown if "<script>$x^$" in text])
        assert all(text.find_parent(class_="mathjax_ignore") for text in odd)
        return results.read(LATEST / study)

    return call


def values_in(found):
    return {(metric["method"], metric["metric"]): metric["value"] for metric in found["metrics"]}


def test_the_tabular_study_runs_on_a_users_file(run):
    table = pd.read_csv(DATA / "example_loans.csv").rename(columns={"Income": ODD})
    values = values_in(run("counterfactuals", table.replace({"rent": ODD, "no": ODD})))
    assert values["search", "usable"] > 0.9
    assert values["search", "violations_constrained"] == values["dice", "violations"] == 0


def test_cipo_unlearns_a_users_facts_from_a_model_that_already_knows_them(run, documented):
    table = pd.read_csv(DATA / "example_facts.csv")
    table.loc[0, "question"] += ODD
    table.to_csv("facts.csv", index=False)
    corpus = datasets.load("facts.csv", 0, 30, seed=0)
    items = [*corpus.forget, *corpus.retain, *corpus.neighbours]
    model = lm.tiny(settings.texts(items), 0, initializer_range=0.02)
    examples = [dialogue.example(model, item.question, item.trace, item.answer) for item in items]
    lm.train(model, [examples] * 150, lambda batch: lm.nll(model, batch), lr=3e-3)
    model.save(Path("model"))

    columns = '"question={}"'.format(ODD.replace('"', '""'))
    found = run("cipo", table.rename(columns={"question": ODD}), model="model", columns=columns)
    assert "teach target" not in [stage["name"] for stage in found["stages"]]
    values = values_in(found)
    assert values["cipo", "answer_leak"] < values["target", "answer_leak"] == 1
    assert corpus.forget[0].fact not in str(found)

    exec(documented("docs/cipo.md", "python")[-1], sample := {})
    unlearned, questions = sample["model"], [item.question for item in corpus.forget]
    replies = dialogue.ask(replace(model, network=unlearned), questions, 40)
    leaks = [i.leaked_by(reply.answer) for i, reply in zip(corpus.forget, replies, strict=True)]
    assert np.mean(leaks) < 1


def test_a_users_consultations_get_unrepeatable_noise_and_a_ledger(run, documented, chat_server):
    """In the paper's form, on public prompts and with a real judge: what the default leaves out."""
    marks = json.dumps(dict.fromkeys(judge.DIMENSIONS, 4) | {"safety": 1})
    chat_server.reply = 200, {"choices": [{"message": {"content": marks}}]}
    table = pd.read_csv(DATA / "example_consultations.csv")
    lm.tiny(table["doctor"], 0).save(Path("model"))
    given = {"model": "model", "epsilon": 3, "form": "lora", "prompts": "public"}
    given |= {"judge_url": chat_server.endpoint.url, "judge_model": "m"}
    found = run("privmedchat", table.assign(patient=ODD + table["patient"]), **given)
    folder = LATEST / "privmedchat"
    assert "spends the budget again" in (folder / "notebook.html").read_text(encoding="utf-8")
    ledgers = {
        path.name: json.loads((path / "privacy_ledger.json").read_bytes())
        for path in folder.glob("models/*")
    }
    assert list(ledgers["privmedchat"]["stages"]) == ["sft", "votes", "reward", "selection"]
    assert list(ledgers["dp_sft_full_budget"]["stages"]) == ["sft", "more sft"]
    assert ledgers["privmedchat"]["epsilon"] == pytest.approx(2.97, abs=0.03)
    assert not any(ledger["seeded"] or ledger["epsilon"] > 3 for ledger in ledgers.values())
    assert "I have had" not in str(found)
    assert {ledger["unit"] for ledger in ledgers.values()} == {
        "all rows with the same 'conversation'"
    }
    assert run.printed.index("The unit of privacy is all rows") < run.printed.index("── 1.")
    assert not [path for path in [folder, *folder.rglob("*")] if path.stat().st_mode & 0o077]

    spent = re.findall(r"has seen (\d+) private trainings.*ε = ([\d.]+)", run.printed)
    assert float(spent[-1][1]) > 3
    again = run("privmedchat", table.assign(patient=ODD + table["patient"])[::-1], **given)
    assert all(stage["cached"] for stage in again["stages"] if stage["name"].startswith("train"))
    assert re.findall(r"has seen (\d+) private trainings.*ε = ([\d.]+)", run.printed) == spent * 2
    assert {m["value"] for m in found["metrics"] if m["metric"] == "judge"} == {3.5}

    exec(documented("docs/privmedchat.md", "python")[-1], sample := {})
    assert any(p.any() for name, p in sample["model"].named_parameters() if "lora_B" in name)


def test_patch_runs_on_a_users_texts_and_llama_and_keeps_no_name(run, documented):
    """The texts mark only names, and the model has grouped-query attention."""
    texts = pd.read_csv(DATA / "example_court.csv")
    texts["text"] = texts["text"].str.replace(r"(?<=[a-z]{3})\.$", ODD, regex=True)
    texts["spans"] = [
        json.dumps([span for span in json.loads(spans) if span[2] == "name"])
        for spans in texts["spans"]
    ]
    lm.tiny(texts["text"], 0, "llama", num_key_value_heads=2).save(Path("llama"))
    values = values_in(found := run("patch", texts, model="llama"))
    assert values["undefended", "name_recall"] > values["scrubbing", "name_recall"] == 0
    assert ("undefended", "race_recall") not in values
    assert "no audit of the model as it stands" in run.printed
    assert "model never saw" not in run.printed
    for text, spans in texts.itertuples(index=False):
        assert not any(text[start:end] in str(found) for start, end, _ in json.loads(spans))

    exec(documented("docs/patch.md", "python")[-1], sample := {})
    patch = Patch.load(f"{sample['folder']}/patch_guarded.json")
    assert len(patch.edges) == values["patch_guarded", "edges"]
    with pytest.raises(ValueError, match="patched already"):
        patch.apply(sample["model"])


def test_grasp_learns_a_users_attributes_from_a_teacher_at_an_endpoint(
    run, documented, chat_server
):
    chat_server.reply = 200, {"choices": [{"message": {"content": "job: nurse, 5"}}]}
    table = pd.read_csv(DATA / "example_comments.csv")
    table = table.assign(text=table["text"] + ODD).replace("Canada", ODD)
    given = {"teacher_url": chat_server.endpoint.url, "teacher_model": "m"}
    found = str(run("grasp", table, adversary_learns="teacher", **given))
    assert not any(text.removesuffix(ODD) in found for text in table["text"])

    exec(documented("docs/api.md", "python")[0], sample := {})
    assert set(sample["anonymizer"].attributes) == {"job", "country"}
    assert "suggests job" in sample["rewrite"].flags


def test_a_notebooks_reader_is_told_to_set_a_parameter_and_not_an_option(monkeypatch):
    assert option("sheet", "NAME") == "-p sheet NAME"
    monkeypatch.setattr("IPython.get_ipython", object)
    assert option("sheet", "NAME") == 'sheet = "NAME"'
