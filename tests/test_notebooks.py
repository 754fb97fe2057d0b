"""Every notebook, end to end, at the smoke profile."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import peft
import pytest

from privlab import lm
from privlab.cipo import datasets, dialogue, settings
from privlab.cipo import exercises as cipo_exercises
from privlab.compare import exercises as compare_exercises
from privlab.counterfactuals.lesson import exercises
from privlab.dp.accounting import Ledger
from privlab.grasp import Anonymizer
from privlab.grasp.lesson import exercises as grasp_exercises
from privlab.patch import Patch
from privlab.patch.lesson import exercises as patch_exercises
from privlab.privmedchat import exercises as dp_exercises
from privlab.privmedchat import judge
from privlab.suite import results, studies
from privlab.suite.teaching import check

each_study = pytest.mark.parametrize("study", studies.STUDIES, ids=lambda study: study.name)
EXAMPLE = Path(__file__).parents[1] / "data" / "example_loans.csv"


@pytest.mark.slow
@each_study
def test_a_smoke_run_agrees_with_its_reference(study, privlab, tmp_path):
    ran = privlab("run", study.name, "--profile", "smoke", "--out", tmp_path)
    assert ran.returncode == 0, ran.stderr
    assert re.search(r"── 1\. .*: \d+\.\d s", ran.stdout, re.DOTALL), "no progress was shown"
    checked = privlab("check", tmp_path)
    assert checked.returncode == 0, checked.stdout + checked.stderr

    folder = tmp_path / study.name
    found = results.read(folder)
    assert {metric["metric"] for metric in found["metrics"]} <= set(study.tolerances)
    assert {claim["verdict"] for claim in found["claims"]} == {"not tested"}
    assert {path.stem for path in folder.glob("figures/*.png")} == set(found["series"]["figures"])
    assert list(folder.glob("models/**/*.safetensors"))
    assert f"{study.name}/notebook.html" in (tmp_path / "index.html").read_text(encoding="utf-8")
    cells = nbformat.read(folder / "notebook.ipynb", as_version=4).cells
    assert not [o.text for c in cells for o in c.get("outputs", []) if o.get("name") == "stderr"]


@pytest.mark.slow
@each_study
def test_marked_outputs_are_as_stored(study, smoke_copy, tmp_path):
    cells = nbformat.read(study.notebook, as_version=4).cells
    marked = [cell for cell in cells if "# NBVAL_CHECK_OUTPUT" in cell.source]
    assert marked
    assert all(cell.outputs for cell in marked), "nbval skips cells that were stored unexecuted"
    command = ["pytest", "--nbval-lax", "--nbval-current-env", smoke_copy(study.notebook, tmp_path)]
    ran = subprocess.run(
        [sys.executable, "-m", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout


SEALED = """
import sys
import torch

def refuse_the_network(event, args):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise AssertionError(f"{event}: {args}")

sys.addaudithook(refuse_the_network)
torch.nn.Linear.__init__ = torch.nn.Embedding.__init__ = None  # every model has one
"""


@pytest.mark.slow
def test_the_start_page_needs_no_model_or_network_and_is_as_stored(tmp_path):
    notebook = nbformat.read(studies.start_page(), as_version=4)
    marked = [cell for cell in notebook.cells if "# NBVAL_CHECK_OUTPUT" in cell.source]
    assert all(cell.outputs for cell in marked)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(SEALED))
    nbformat.write(notebook, tmp_path / "start.ipynb")
    command = ["pytest", "--nbval-lax", "--nbval-current-env", "start.ipynb"]
    ran = subprocess.run(
        [sys.executable, "-m", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout


@pytest.mark.slow
def test_a_planted_bug_makes_check_fail(checkout, privlab, tmp_path):
    """The cache holds the sound code's stages by now, so this also shows that it lets them go."""
    losses = checkout / "lib" / "privlab" / "counterfactuals" / "losses.py"
    source = losses.read_text(encoding="utf-8")
    losses.write_text(source.replace("- diversity * dpp", "+ diversity * dpp"), encoding="utf-8")
    out = tmp_path / "run"
    ran = privlab("run", "counterfactuals", "--profile", "smoke", "--out", out, root=checkout)
    assert ran.returncode == 0, ran.stderr
    checked = privlab("check", out)
    assert checked.returncode == 1
    assert "dice_published / diversity moved" in checked.stdout
    assert "search /" not in checked.stdout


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
def test_every_budget_and_variant_keeps_within_its_own_epsilon(privlab, tmp_path):
    options = ["-p", "extras", "true", "--out", tmp_path]
    ran = privlab("run", "privmedchat", "--profile", "smoke", *options)
    assert ran.returncode == 0, ran.stderr
    found = results.read(tmp_path / "privmedchat")
    spent = {m["method"]: m["value"] for m in found["metrics"] if m["metric"] == "epsilon"}
    for variant, budget in {"eps1": 1, "eps7": 7, "lora": 7}.items():
        for method in ("privmedchat", "dp_sft_full_budget"):
            assert budget - 0.05 < spent[f"{method}@{variant}"] <= budget
    assert spent["dp_sft"] < spent["privmedchat@public"] < spent["privmedchat"]
    assert "sweep" in found["series"]["figures"]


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


CASES = {
    "privacy": grasp_exercises.PRIVACY,
    "group_advantages": grasp_exercises.ADVANTAGES,
    "clipped": grasp_exercises.CLIPPED,
    "edge_score": patch_exercises.EDGE_SCORE,
    "reader_input": patch_exercises.READER_INPUT,
    "expected_recall": patch_exercises.EXPECTED_RECALL,
    "record_sum": dp_exercises.RECORD_SUM,
    "leave_one_out": dp_exercises.BASELINES,
    "most_caught": dp_exercises.MOST_CAUGHT,
    "leaks": cipo_exercises.LEAKS,
    "simpo": cipo_exercises.SIMPO,
    "afe": cipo_exercises.FORGETTING_SCORE,
    "median_absolute_deviation": exercises.MAD,
    "diversity": exercises.DIVERSITY,
    "cheapest_change": exercises.CHEAPEST_CHANGE,
    "auc": compare_exercises.AUC,
    "exposed_to_any": compare_exercises.EXPOSED,
    "on_frontier": compare_exercises.ON_FRONTIER,
}
# A plausible slip in each folded solution.
SLIPS = {
    "privacy": ("[:, :-1]", ""),
    "group_advantages": ("mean(axis=1, keepdims=True)", "mean()"),
    "clipped": ("ratio * advantage, ", "np.inf, "),
    "edge_score": ("gradients.mean", "gradients.sum"),
    "reader_input": ("(outputs - means)", "outputs"),
    "expected_recall": ("1 - (1 - chances) ** n", "np.minimum(n * chances, 1)"),
    "record_sum": ("np.maximum(lengths, clip)", "np.maximum(lengths, 1e-9)"),
    "leave_one_out": ("others / (rewards.shape[1] - 1)", "rewards.mean(axis=1, keepdims=True)"),
    "most_caught": ("accused, not_accused, 1", "accused, 1"),
    "leaks": (r"\b", ""),
    "simpo": ("np.mean", "np.sum"),
    "afe": ("1 / np.mean(1 / unlike)", "np.mean(unlike)"),
    "median_absolute_deviation": ("return np.median", "return np.mean"),
    "diversity": ("np.abs(points[:, None] - points[None])", "((points[:, None] - points) ** 2)"),
    "cheapest_change": ("np.abs(w) * mad", "np.abs(w) / mad"),
    "auc": (" + 0.5 * (gaps == 0)", ""),
    "exposed_to_any": ("any(axis=1).mean()", "mean(axis=0).max()"),
    "on_frontier": ("risk) | (kept", "risk) & (kept"),
}


@each_study
def test_exercises_accept_their_solutions_and_nothing_less(study, capsys):
    def mark(source):
        name, namespace = re.match(r"def (\w+)", source)[1], {"np": np}
        exec(source.partition("\ncheck(")[0], namespace)
        check(namespace[name], CASES[name])
        return name, capsys.readouterr().out.partition(": ")[2].strip()

    cells = nbformat.read(study.notebook, as_version=4).cells
    places = [i for i, cell in enumerate(cells) if "exercise" in cell.metadata.get("tags", [])]
    assert len(places) >= 3
    assert any("import numpy as np" in cell.source for cell in cells[: places[0] + 1])
    for i in places:
        solution = re.search(r"```python\n(.*?)```", cells[i + 1].source, re.DOTALL)[1]
        name, verdict = mark(solution)
        assert verdict == "correct"
        assert mark(cells[i].source) == (name, "not attempted")
        assert "but the answer is" in mark(solution.replace(*SLIPS[name]))[1]
