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
STILL = "privlab-still"  # the class of a widget's still picture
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


def for_page(notebook: "NotebookNode") -> tuple["NotebookNode", list[str]]:
    """A copy whose explorers need no kernel, and the scripts that they do need."""
    from privlab.suite import explorer

    notebook, scripts = without_widgets(deepcopy(notebook)), set()
    for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
        if stored := output.get("data", {}).get(explorer.MIME):
            output.data = {"text/html": explorer.placed(stored, output.data["text/html"])}
            scripts.add(stored["script"])
    return notebook, sorted(scripts)


def without_widgets(notebook: "NotebookNode") -> "NotebookNode":
    """They are dead without their kernel. Their still pictures stay."""
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if "outputs" in cell:
            cell.outputs = [it for it in cell.outputs if WIDGET not in it.get("data", {})]
    return notebook


def write_notebook(notebook: "NotebookNode", path: Path, title: str) -> None:
    """An executed notebook as one file. Equations become MathML, which browsers draw unaided."""
    from nbconvert import HTMLExporter  # slow to import, and `privlab report` does not need it

    from privlab.suite import explorer

    notebook, scripts = for_page(notebook)
    notebook.metadata["title"] = title
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = CODE_OR_MATH.sub(_as_mathml, cell.source)
    exporter = HTMLExporter(template_file=str(TEMPLATES / "notebook.html.j2"))
    live = {"script": explorer.page_script(scripts), "style": explorer.style()} if scripts else None
    page, _ = exporter.from_notebook_node(notebook, {"explorers": live})
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")
