import re
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell

from privlab import lm
from privlab.suite import results, studies

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_explainers_example_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    text, namespace = (ROOT / "docs" / "explainer.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], namespace)
    assert set(namespace["model"].predict(namespace["result"].rows)) == {"yes"}


def test_the_accounting_example_prints_what_it_says(capsys):
    text = (ROOT / "docs" / "accounting.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(.*?)```", text, re.DOTALL)[1]
    exec(example, {})
    assert f"# {capsys.readouterr().out.strip()}," in example


def test_the_circuits_example_runs(tmp_path, monkeypatch):
    """On a tiny model, in place of the one that it would download."""
    text = (ROOT / "docs" / "circuits.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(.*?)```", text, re.DOTALL)[1]
    lm.tiny(re.findall(r'"(.*?)"', example) * 2, seed=0).save(tmp_path / "tiny")
    monkeypatch.chdir(tmp_path)
    exec(example.replace("distilbert/distilgpt2", "tiny"), namespace := {})
    assert len(namespace["Patch"].load("patch.json").edges) == 5


@pytest.mark.slow
def test_the_example_paper_can_be_added_and_run(checkout, privlab, tmp_path):
    text = (ROOT / "docs" / "adding-a-paper.md").read_text(encoding="utf-8")
    method, entry, parameters, rest = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    package = checkout / "lib" / "privlab"
    (package / "survey").mkdir()
    (package / "survey" / "__init__.py").write_text(method)
    with (package / "suite" / "studies.py").open("a") as listing:
        listing.write(f"STUDIES += ({entry},)\n")
    notebook = nbformat.read(studies.start_page(), as_version=4)
    notebook.cells = [new_code_cell(parameters, metadata={"tags": ["parameters"]})]
    notebook.cells.append(new_code_cell(rest))
    nbformat.write(notebook, checkout / "notebooks" / "07_survey.ipynb")

    ran = privlab("run", "survey", "--out", tmp_path / "run", root=checkout)
    assert ran.returncode == 0, ran.stderr
    assert results.read(tmp_path / "run" / "survey")["claims"][0]["verdict"] == "reproduced"
