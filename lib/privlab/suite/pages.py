"""HTML from templates. Everything is escaped, and no page loads anything from the network."""

import re
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from latex2mathml.converter import convert

from privlab.suite.files import replacing

if TYPE_CHECKING:  # it takes seconds to import
    from nbformat import NotebookNode

TEMPLATES = Path(__file__).parent / "templates"
WIDGET = "application/vnd.jupyter.widget-view+json"
SAID = "privlab_said"  # marks an output that a headless run repeats in the terminal
NO_CONTROLS = "Run the notebook to use the controls."  # in place of a widget that is not stored
# Code comes first, so that a dollar sign inside it is left alone.
CODE_OR_MATH = re.compile(r"(```.*?```|`[^`]*`)|\$\$(.+?)\$\$|\$([^$\n]+)\$", re.DOTALL)


def render(template: str, **values: Any) -> str:
    loader = jinja2.FileSystemLoader(TEMPLATES)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template(template).render(**values)


def _as_mathml(match: re.Match[str]) -> str:
    code, block, inline = match.groups()
    if code:
        return code
    mathml = convert(block or inline, display="block" if block else "inline")
    return mathml.replace("_", "&#95;").replace("*", "&#42;")  # Markdown would take these


def write_notebook(notebook: "NotebookNode", path: Path, title: str) -> None:
    """An executed notebook as a page. Equations become MathML, which browsers draw unaided."""
    from nbconvert import HTMLExporter  # slow to import, and `privlab report` does not need it

    notebook = deepcopy(notebook)
    notebook.metadata.pop("widgets", None)
    notebook.metadata["title"] = title
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = CODE_OR_MATH.sub(_as_mathml, cell.source)
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            if WIDGET in data or data.get("text/plain") == NO_CONTROLS:
                note = "<p><em>The controls appear here in JupyterLab.</em></p>"
                output.data = {"text/html": data.get("text/html", note)}
    exporter = HTMLExporter(template_file=str(TEMPLATES / "notebook.html.j2"))
    with replacing(path) as partial:
        partial.write_text(exporter.from_notebook_node(notebook)[0], encoding="utf-8")
