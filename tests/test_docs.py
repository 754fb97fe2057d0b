import re
from pathlib import Path

import pytest

from privlab import lm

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
