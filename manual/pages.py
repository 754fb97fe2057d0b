"""Fills each marked passage of the manual from its template."""

import re
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from manual import references, tables
from privlab.suite.studies import STUDIES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PASSAGE = re.compile(r"(<!-- Written from (manual/\S+) -->\n).*?(<!-- End -->)", re.DOTALL)


def given(*premises: bool) -> str:
    """Stands before a sentence that new references could make untrue."""
    if not all(premises):
        raise ValueError("The references no longer bear out the sentence on this line.")
    return ""


def environment() -> Environment:
    made = Environment(
        loader=FileSystemLoader(ROOT),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda it: f"{it:.2f}" if isinstance(it, float) else it,
    )
    made.globals |= {
        "studies": STUDIES,
        "reference": references.reference,
        "on_seeds": references.on_seeds,
        "every_reference": references.every,
        "verdicts": references.verdicts,
        "table": tables.table,
        "across": tables.across,
        "given": given,
    }
    made.filters["percent"] = "{:.0%}".format
    return made


def renewed(page: Path) -> str:
    def filled(found: re.Match[str]) -> str:
        start, template, end = found.groups()
        return f"{start}\n{environment().get_template(template).render().strip()}\n\n{end}"

    return PASSAGE.sub(filled, page.read_text(encoding="utf-8"))
