"""HTML from templates. Everything is escaped, and no page loads anything from the network."""

import base64
import re
from copy import deepcopy
from pathlib import Path
from typing import Any

import jinja2
from latex2mathml.converter import convert
from nbformat import NotebookNode

from privlab.suite import results
from privlab.suite.files import replacing

TEMPLATES = Path(__file__).parent / "templates"
WIDGET = "application/vnd.jupyter.widget-view+json"
# Code comes first, so that a dollar sign inside it is left alone.
CODE_OR_MATH = re.compile(r"(```.*?```|`[^`]*`)|\$\$(.+?)\$\$|\$([^$\n]+)\$", re.DOTALL)


def render(template: str, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(TEMPLATES)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template(template).render(**values)


def write_report(run: Path) -> Path:
    """One self-contained page for every study in the run."""
    sections = []
    for folder in results.study_folders(run):
        found = results.read(folder) if (folder / results.FILE).exists() else None
        captions = found["series"].get("figures", {}) if found else {}
        on_disk = {path.stem: path for path in folder.glob("figures/*.png")}
        figures = [
            {"png": base64.b64encode(on_disk[name].read_bytes()).decode(), "caption": caption}
            for name, caption in captions.items()
            if name in on_disk
        ]
        linked = (folder / "notebook.html").exists()
        sections.append(
            {"name": folder.name, "results": found, "figures": figures, "linked": linked}
        )
    with replacing(run / "index.html") as partial:
        partial.write_text(render("report.html", sections=sections), encoding="utf-8")
    return run / "index.html"


def _as_mathml(match: re.Match[str]) -> str:
    code, block, inline = match.groups()
    if code:
        return code
    mathml = convert(block or inline, display="block" if block else "inline")
    return mathml.replace("_", "&#95;").replace("*", "&#42;")  # Markdown would take these


def write_notebook(notebook: NotebookNode, path: Path, title: str) -> None:
    """An executed notebook as a page. Equations become MathML, which browsers draw unaided."""
    from nbconvert import HTMLExporter  # slow to import, and `privlab report` does not need it

    notebook = deepcopy(notebook)
    notebook.metadata.pop("widgets", None)
    notebook.metadata["title"] = title
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = CODE_OR_MATH.sub(_as_mathml, cell.source)
        for output in cell.get("outputs", []):
            if WIDGET in output.get("data", {}):
                output.data = {
                    "text/html": "<p><em>The controls appear here in JupyterLab.</em></p>"
                }
    exporter = HTMLExporter(template_file=str(TEMPLATES / "notebook.html.j2"))
    path.write_text(exporter.from_notebook_node(notebook)[0], encoding="utf-8")
