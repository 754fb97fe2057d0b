"""The course as a static site: the stored notebooks and the manual, built by Sphinx and MyST-NB."""

import re
import shutil
import sys
import tempfile
from html import escape
from io import StringIO
from pathlib import Path
from typing import Any

import nbformat
from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace

from privlab import folders
from privlab.errors import InputError
from privlab.suite import explorer, files, pages, report, results, studies

MANIFEST = ".privlab-site"  # the files that the last build wrote
FINDINGS = "findings.html"
CHAPTERS = {
    "The class": "teaching explorers glossary installing",
    "The methods": "cipo grasp patch privmedchat counterfactuals compare departures",
    "Your own work": "own-data audit extending api circuits explainer privacy",
}
LAST_CHAPTER = "Running and developing"  # every other page of the manual
FOLDED = {"parameters": "the parameters", "setup": "the set-up", "drawing": "the code"}  # by tag
SETTINGS: dict[str, Any] = {
    "project": "privlab",
    "html_title": "privlab",
    "extensions": ["myst_nb", __name__],
    "html_theme": "furo",
    "html_static_path": ["_static"],
    "html_css_files": ["explorer.css", "site.css"],
    "html_js_files": ["explorers.js"],
    "html_copy_source": False,
    "html_show_copyright": False,
    "html_show_search_summary": False,  # a page that is opened from a folder may not fetch others
    "html_math_renderer": "mathml",
    "html_theme_options": {"top_of_page_buttons": []},
    "nb_execution_mode": "off",
    "myst_enable_extensions": ["dollarmath", "linkify"],
    "myst_linkify_fuzzy_links": False,
    "myst_heading_anchors": 4,
    "suppress_warnings": ["myst.header", "misc.highlighting_failure"],
}


def setup(app: Sphinx) -> None:
    """As an extension of Sphinx. Equations become MathML, since MathJax comes from the network."""

    def write(translator: Any, node: nodes.Element) -> None:
        display = "block" if isinstance(node, nodes.math_block) else "inline"
        translator.body.append(convert(node.astext(), display=display))
        raise nodes.SkipNode

    app.add_html_math_renderer("mathml", (write, None), (write, None))


def _lesson_links(text: str) -> str:
    """A notebook's page is not named after its file."""
    names = {study.notebook.name: f"{study.name}/notebook" for study in studies.STUDIES}
    names[studies.start_page().name] = "index"
    text = re.sub(
        r"\]\((?:\.\./notebooks/)?(\w+\.ipynb)", lambda m: f"](/{names[m[1]]}.ipynb", text
    )
    return text.replace("](../docs/", "](/docs/")


def _write_lesson(original: Path, path: Path, ending: str = "") -> list[str]:
    """Returns its explorers' scripts."""
    notebook, scripts = pages.for_page(nbformat.read(original, as_version=4))
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = _lesson_links(cell.source)
        for tag in FOLDED.keys() & set(cell.metadata.get("tags", [])):
            prompts = {
                f"code_prompt_{verb.lower()}": f"{verb} {FOLDED[tag]}" for verb in ("Show", "Hide")
            }
            cell.metadata.update(
                tags=["hide-cell" if tag == "setup" else "hide-input"], mystnb=prompts
            )
        for output in cell.get("outputs", []):
            if png := output.get("data", {}).get("image/png"):  # MyST-NB would drop its description
                alt = escape(output.metadata.get("image/png", {}).get("alt", ""))
                image = f'<img class="plot" src="data:image/png;base64,{png.strip()}" alt="{alt}">'
                output.data = {"text/html": image}
    if ending:
        notebook.cells.append(nbformat.v4.new_markdown_cell(ending))
    path.parent.mkdir(exist_ok=True)
    nbformat.write(notebook, path)
    return scripts


def _contents(manual: list[str]) -> str:
    """The sidebar, whose order is also that of "previous" and "next"."""
    lessons = [f"{it.notebook_name[:2]} {it.title} <{it.name}/notebook>" for it in studies.STUDIES]
    chapters = {name: its.split() for name, its in CHAPTERS.items()}
    placed = {page for its in chapters.values() for page in its}
    chapters[LAST_CHAPTER] = [page for page in manual if page not in placed]
    entries = {"Lessons": lessons} | {
        n: [f"docs/{it}" for it in its] for n, its in chapters.items()
    }
    entries[LAST_CHAPTER].append("data/README")
    trees = (
        "\n".join(["```{toctree}", ":hidden:", f":caption: {name}", *its, "```"])
        for name, its in entries.items()
    )
    link = f'<p><a href="{FINDINGS}">Every claim, figure and metric, on one page.</a></p>'
    return "\n\n".join([link, *trees])


def _write_sources(source: Path) -> None:
    project = folders.project()
    manual = sorted(project.glob("docs/*.md"))
    for page in [*manual, project / "data" / "README.md"]:
        (copy := source / page.relative_to(project)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(_lesson_links(page.read_text(encoding="utf-8")), encoding="utf-8")
    contents = _contents([page.stem for page in manual])
    scripts = _write_lesson(studies.start_page(), source / "index.ipynb", contents)
    for study in studies.STUDIES:
        scripts += _write_lesson(study.notebook, source / study.name / "notebook.ipynb")
    (static := source / "_static").mkdir()
    script = explorer.page_script(dict.fromkeys(scripts))
    (static / "explorers.js").write_text(script, encoding="utf-8")
    for name in ("explorer.css", "site.css"):
        shutil.copyfile(explorer.WEB / name, static / name)


def _write_site(work: Path) -> Path:
    _write_sources(source := work / "source")
    site, warnings = work / "site", StringIO()
    places = source, None, site, work / "doctrees"
    with docutils_namespace():
        Sphinx(*places, "html", dict(SETTINGS), status=None, warning=warnings).build()
    print(warnings.getvalue().replace(str(source), ""), end="", file=sys.stderr)
    for study in studies.STUDIES:
        figures = folders.project() / "figures" / study.notebook_name
        shutil.copytree(figures, site / study.name / "figures")
        results.write(site / study.name, results.reference(study.name))
    report.write(site, FINDINGS)
    (site / ".nojekyll").touch()  # or GitHub Pages would leave out _static
    return site


def _make_room(folder: Path, wanted: list[str]) -> None:
    """Delete the last build's files. A run is moved aside, and nothing else is touched."""
    manifest = folder / MANIFEST
    ours = set(manifest.read_text(encoding="utf-8").splitlines() if manifest.exists() else [])
    lessons = [folder / study.name for study in studies.STUDIES]
    for name in wanted:
        path = folder / name
        known = name in ours or name == "index.html" or any(map(path.is_relative_to, lessons))
        if path.exists() and not known:
            raise InputError(
                f"{path} is not privlab's, and would be overwritten; use another folder"
            )
    for lesson in lessons:
        if (lesson / "notebook.ipynb").exists() or f"{lesson.name}/{results.FILE}" not in ours:
            files.set_aside(lesson)
    for path in sorted(folder.rglob("*"), reverse=True):
        if path.relative_to(folder).as_posix() in ours:
            path.unlink()


def build(folder: Path) -> Path:
    """Returns the start page."""
    with tempfile.TemporaryDirectory() as work:
        site = _write_site(Path(work))
        names = sorted(it.relative_to(site).as_posix() for it in site.rglob("*") if it.is_file())
        _make_room(folder, names)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / MANIFEST).write_text("\n".join(names), encoding="utf-8")
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(site / name, folder / name)
    return folder / "index.html"
