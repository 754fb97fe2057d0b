"""After any edit, what comes from the cache is what the code would give."""

import json
import shutil
import time

import nbformat
import pytest
from nbclient import NotebookClient

import privlab as package
from privlab import folders
from privlab.suite import provenance

# Each stage is also called directly, which is what a fresh run would give.
WORK = """
import dataclasses, json, typing
import pandas as pd, torch
import beside
from privlab import lm
from privlab.grasp.reward import Reward
from privlab.privmedchat import pairs
from privlab.suite.recording import Run

@dataclasses.dataclass
class Mine:
    def of(self):
        return 111

def reward():
    return float(Reward()(pd.DataFrame(dict(privacy=[1], utility=[1], length=[1]))).sum())

def adapted():
    llm = lm.tiny(["a few words"], 0)
    llm.add_lora(2)
    with llm.using({name: torch.ones_like(w) / 9 for name, w in llm.weights().items()}):
        return lm.log_probs(llm, [llm.example("a few", " words")])[0].sum().item()

stages = {
    "method": reward,
    "import inside a function": adapted,
    "word list": lambda: len(pairs.WORDS["first_names"]),
    "user's module": lambda: beside.answer(),
    "notebook": lambda: Mine().of(),
    "patched": lambda: lm.PATCHED,
}
lm.PATCHED = 222
run = Run("toy", globals())
found = {name: [run.stage(name, f), f(), run.stages[name]["cached"]] for name, f in stages.items()}
print("FOUND", json.dumps(found))
run.finish()
"""
EDITS = {
    "method": ("lib/privlab/grasp/reward.py", "return (privacy_", "return 50 + (privacy_"),
    "import inside a function": ("lib/privlab/lm/lora.py", "2 * rank", "40 * rank"),
    "word list": ("data/clinic.json", '"first_names": [', '"first_names": ["Zed", '),
    "user's module": ("lib/beside.py", "333", "3333"),
    "notebook": ("notebooks/toy.ipynb", "111", "112"),
    "patched": ("notebooks/toy.ipynb", "222", "223"),
}


@pytest.mark.slow
def test_a_warm_run_equals_a_fresh_one_after_each_edit(privlab, add_toy, tmp_path):
    root = add_toy(WORK)
    (root / "lib" / "beside.py").write_text("def answer(): return 333")

    def run():
        ran = privlab("run", "toy", "--out", tmp_path / "out", root=root)
        assert ran.returncode == 0, ran.stderr
        return json.loads(ran.stdout.partition("FOUND ")[2].splitlines()[0])

    run()
    before = run()
    assert all(cached for _, _, cached in before.values())
    for name, (file, old, new) in EDITS.items():
        (root / file).write_text((root / file).read_text().replace(old, new))
        after = run()
        assert all(staged == direct for staged, direct, _ in after.values()), name
        assert after[name][0] != before[name][0], f"the edit of the {name} changed nothing"
        before = after


@pytest.mark.slow
def test_every_file_of_the_library_is_in_the_key(tmp_path, monkeypatch):
    ours = folders.library()
    assert {path.name for path in ours} >= {
        "lora.py",
        "reward.py",
        "__init__.py",
        "clinic.json",
    }
    copies = [shutil.copy(path, tmp_path / f"{n}{path.name}") for n, path in enumerate(ours)]
    monkeypatch.setattr(folders, "library", lambda: copies)
    monkeypatch.setattr(provenance, "_users_modules", list)
    assert provenance.sources() is None, "memory may hold a file's version from before its save"
    monkeypatch.setattr(package, "IMPORTED_AT", time.time() + 3600)
    keys = {provenance.sources()}
    for path in copies:
        path.write_bytes(path.read_bytes() + b"\n")
        keys.add(provenance.sources())
    assert len(keys) == len(copies) + 1


@pytest.mark.slow
def test_what_a_reader_saves_in_the_parameters_cell_is_no_default(privlab, checkout):
    path = checkout / "notebooks" / "05_counterfactual_explanations.ipynb"
    notebook = nbformat.read(path, as_version=4)
    loans = 'Path("../data/example_loans.csv")'
    cell = notebook.cells[1]
    cell.source = "from pathlib import Path\n" + cell.source.replace('"builtin"', loans)
    cell.source = cell.source.replace("k = 4", "k = 9").replace('target = ""', 'target = "Repaid"')
    report = "print('FOUND', seen.dataset.name, k)"
    notebook.cells[6:] = [nbformat.v4.new_code_cell(report)]
    nbformat.write(notebook, path)
    assert privlab("list", root=checkout).returncode == 0
    ran = privlab("run", "counterfactuals", "--profile", "smoke", root=checkout, cwd=checkout)
    assert "FOUND Adult 4" in ran.stdout, ran.stderr

    # In JupyterLab the values count, and so do new ones when the two cells are run again.
    again = nbformat.v4.new_code_cell('data, target = "builtin", ""')
    notebook.cells += [again, *map(nbformat.v4.new_code_cell, [notebook.cells[5].source, report])]
    NotebookClient(notebook, resources={"metadata": {"path": path.parent}}).execute()
    shown = [notebook.cells[at].outputs[0].text for at in (6, -1)]
    assert shown == ["FOUND example_loans.csv 9\n", "FOUND Adult 9\n"]
