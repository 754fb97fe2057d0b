"""The manual's links, tables, commands and code. test_own_inputs.py runs the slow ones."""

import re
import shlex
from importlib import import_module
from itertools import product
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell

from manual.pages import environment, renewed
from privlab import lm
from privlab.cli import main
from privlab.suite import parameters, results, runner, studies
from privlab.suite.sweep import running

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "data" / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def sections(page):
    """By the anchor that GitHub gives each heading."""
    _, *parts = re.split(r"^#+ (.*)", page.read_text(encoding="utf-8"), flags=re.MULTILINE)
    anchors = (re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in parts[::2])
    return dict(zip(anchors, parts[1::2], strict=True))


@each_page
def test_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", text):
        assert (target := page.parent / (path or page.name)).exists()
        assert not anchor or anchor in sections(target)


@pytest.mark.parametrize("study", studies.STUDIES, ids=lambda study: study.name)
def test_the_parameters_are_listed_with_their_defaults(study):
    page = sections(ROOT / "docs" / "parameters.md")
    shown = {"shared": {}, study.name: {}}
    for section, table in shown.items():
        for names, defaults in re.findall(r"^\| (`.*?) \|(.*?)\|", page[section], re.MULTILINE):
            names, defaults = (re.sub("[` ]", "", it).split(",") for it in (names, defaults))
            table.update(zip(names, defaults * len(names), strict=False))
    declared = parameters.declared(study.notebook)
    assert set(shown[study.name]) <= set(declared)
    for name, (default, _) in declared.items():
        written = (shown["shared"] | shown[study.name])[name]
        assert parameters.convert(name, written, default) == default


def test_the_library_page_lists_the_public_names():
    rows = re.findall(
        r"^\| `(privlab\S+)` \| (.*?) \|", sections(ROOT / "docs" / "api.md")["the-library"], re.M
    )
    assert len(rows) == 8
    for module, names in rows:
        assert set(re.findall(r"\w+", names)) == set(import_module(module).__all__)


@pytest.mark.slow
@each_page
def test_every_command_is_accepted(page, documented, tmp_path, monkeypatch):
    """At smoke. A run gets as far as its notebook, and is given the reference's results."""

    def execute(study, values, run, fresh):
        stored = results.reference_run({"profile": "smoke", "data": "builtin"}) / study.name
        results.write(run / study.name, results.read(stored))

    monkeypatch.setattr(runner, "execute", execute)
    monkeypatch.setattr(running, "_run", lambda points, *_: dict.fromkeys(p.name for p in points))
    monkeypatch.setattr("privlab.lm.chat.Endpoint.trial", lambda *_: None)
    monkeypatch.setenv("PRIVLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    assert main(["init", "."]) == 0
    for line in "".join(documented(page, "sh")).splitlines():
        program, *words = shlex.split(line.replace("--profile paper", ""), comments=True)
        if program == "make":
            assert re.search(f"^{words[0]}:", (ROOT / "Makefile").read_text(), re.MULTILINE)
        elif program.endswith("privlab"):
            smoke = ["--profile", "smoke"] * (words[0] in ("run", "sweep"))
            assert main(words + smoke) == int(words[0] == "sweep"), line  # whose points fail


def test_the_explainers_example_runs(documented, monkeypatch):
    monkeypatch.chdir(ROOT)
    first, second = documented("docs/explainer.md", "python")
    exec(first, namespace := {})
    assert set(namespace["model"].predict(namespace["result"].rows)) == {"yes"}

    table = pd.DataFrame(
        product((600, 1200), (6, 12), "ab"), columns=["loan", "months", "education"]
    )
    table = table.assign(payment=table["loan"] / table["months"], age=range(20, 28))
    given = {"features": table, "YEARS_OF_SCHOOL": {"a": 10, "b": 14}}
    exec(second, namespace := namespace | given | {"model": lambda it: it["education"] == "b"})
    assert namespace["explainer"].explain(table.head(1), True, k=1).rows["age"].tolist() == [24]


def test_the_accounting_example_prints_what_it_says(documented, capsys):
    _, example = documented("docs/api.md", "python")
    exec(example, {})
    assert f"# {capsys.readouterr().out.strip()}," in example


def test_the_circuits_example_runs(documented, tmp_path, monkeypatch):
    """On a tiny model, in place of the one that it would download."""
    (example,) = documented("docs/circuits.md", "python")
    lm.tiny(re.findall(r'"(.*?)"', example) * 2, seed=0).save(tmp_path / "tiny")
    monkeypatch.chdir(tmp_path)
    exec(example.replace("distilbert/distilgpt2", "tiny"), namespace := {})
    assert len(namespace["Patch"].load("patch.json").edges) == min(len(namespace["circuit"]), 5) > 0
    assert {"embed", "logits"} <= set(namespace["graph"])


@pytest.mark.slow
def test_the_example_paper_can_be_added_and_run(documented, checkout, privlab, tmp_path):
    method, first, rest, entry = documented("docs/adding-a-paper.md", "python")
    package = checkout / "lib" / "privlab"
    (package / "survey").mkdir()
    (package / "survey" / "__init__.py").write_text(method)
    with (package / "suite" / "studies.py").open("a") as listing:
        listing.write(f"STUDIES += ({entry},)\n")
    notebook = nbformat.read(studies.start_page(), as_version=4)
    notebook.cells = [new_code_cell(first, metadata={"tags": ["parameters"]})]
    notebook.cells.append(
        new_code_cell(rest.replace("import survey", "from privlab import survey"))
    )
    nbformat.write(notebook, checkout / "notebooks" / "07_survey.ipynb")

    ran = privlab("run", "survey", "--out", tmp_path / "run", root=checkout)
    assert ran.returncode == 0, ran.stderr
    assert results.read(tmp_path / "run" / "survey")["claims"][0]["verdict"] == "reproduced"


@each_page
def test_the_figures_are_the_references(page):
    assert page.read_text(encoding="utf-8") == renewed(page), "run `make manual`"


def test_a_sentence_that_the_references_contradict_is_refused():
    sentence = '{{ given(reference("cipo")("target any_leak") < 0.5) }}It hardly leaks.'
    with pytest.raises(ValueError, match="no longer bear out"):
        environment().from_string(sentence).render()


@pytest.mark.parametrize("study", studies.STUDIES, ids=lambda study: study.name)
def test_a_lesson_is_said_everywhere_to_take_as_long_as_its_reference(study):
    minutes = round(results.reference(study.name)["seconds"] / 60)
    assert study.minutes["laptop"] == minutes
    assert f"about {minutes} minutes" in nbformat.read(study.notebook, 4).cells[0].source
    start = "".join(cell.source for cell in nbformat.read(studies.start_page(), 4).cells)
    assert re.search(rf"\({study.notebook.name}\) \|[^|]+\| {minutes} \|", start)
