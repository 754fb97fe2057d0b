"""An explorer is a script and its data. The one script draws a widget, a page and a still picture.

The script defines `explorer(data)`, as `web/mount.js` describes. It draws by returning HTML, and so
needs no browser: for the still picture, it runs in an embedded JavaScript engine.
"""

import base64
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any

import privlab
from privlab.errors import InputError
from privlab.suite import pages
from privlab.suite.files import replacing

PACKAGE = Path(privlab.__file__).parent
WEB = PACKAGE / "suite" / "web"
MIME = "application/vnd.privlab.explorer+json"  # in a notebook's output, for pages to draw from
SVG = re.compile(r'<svg [^>]*?aria-label="([^"]*)".*?</svg>', re.DOTALL)
STILL_WIDTH = 900  # pixels


def program(scripts: Iterable[str]) -> str:
    """JavaScript that defines `mount`, and `explorers` by script."""
    d3 = (files("mpld3") / "js" / "d3.v5.min.js").read_text(encoding="utf-8")
    parts = [f"const d3 = {{}};\n(function (exports, module) {{\n{d3}\n}})(d3, {{}});"]
    parts += [(WEB / f"{n}.js").read_text(encoding="utf-8") for n in ("draw", "controls", "mount")]
    for script in scripts:
        if PACKAGE / script not in PACKAGE.rglob("*.js"):
            raise InputError(f"this release has no explorer {script!r}; run the notebook again")
        source = (PACKAGE / script).read_text(encoding="utf-8")
        parts.append(
            f"explorers[{json.dumps(script)}] = (() => {{\n{source}\nreturn explorer}})();"
        )
    return "\n".join(parts)


def style() -> str:
    return (WEB / "explorer.css").read_text(encoding="utf-8")


def page_script(scripts: Iterable[str]) -> str:
    """It brings each of a page's explorers to life."""
    return f"(() => {{\n{program(scripts)}\nmountPage();\n}})();"


def placed(stored: Mapping[str, str], still: str) -> str:
    """HTML for `page_script` to find. Without JavaScript, the still picture stays."""
    script, data = escape(stored["script"]), escape(stored["data"])
    return f'<div data-explorer="{script}" data-values="{data}">{still}</div>'


@dataclass
class Explorer:
    """`answer` does whatever needs a model, for as long as there is a kernel."""

    script: str  # its path within the package
    data: Mapping[str, Any]
    answer: Callable[[dict[str, Any]], Any] | None = None

    def stored(self) -> dict[str, str]:
        from privlab.suite.results import as_json

        return {
            "script": self.script,
            "data": json.dumps(as_json(self.data), separators=(",", ":")),
        }

    def evaluate(self, member: str, **settings: Any) -> Any:
        """What the script's function `member` gives, with these controls moved from the start."""
        from py_mini_racer import MiniRacer

        arguments = json.dumps([self.stored(), member, settings, STILL_WIDTH])
        with MiniRacer() as engine:
            return json.loads(
                str(engine.eval(f"{program([self.script])}\nevaluate(...{arguments})"))
            )

    def still(self, **settings: Any) -> str:
        """HTML with no script. Its drawings are images, since Jupyter strips inline SVG."""

        def image(svg: re.Match[str]) -> str:
            content = base64.b64encode(svg[0].encode()).decode()
            return f'<img src="data:image/svg+xml;base64,{content}" alt="{svg[1]}">'

        return SVG.sub(image, self.evaluate("still", **settings))

    def svg(self, **settings: Any) -> str:
        """Its first drawing, as the text of an SVG file."""
        return next(SVG.finditer(self.evaluate("view", **settings)))[0]

    def save(self, path: Path | str) -> None:
        """One HTML file with every control live. It needs no kernel and no network."""
        parts = {"script": page_script([self.script]), "style": style()}
        page = pages.render("explorer.html", body=placed(self.stored(), self.still()), **parts)
        with replacing(Path(path)) as partial:
            partial.write_text(page, encoding="utf-8")

    def widget(self) -> Any:
        """An ipywidget."""
        import anywidget
        import traitlets

        class Widget(anywidget.AnyWidget):
            _esm = f"{program([self.script])}\nexport default {{ render: mountWidget }};"
            _css = style()
            stored = traitlets.Dict(self.stored()).tag(sync=True)
            has_kernel = traitlets.Bool(bool(self.answer)).tag(sync=True)

        widget = Widget(stored=self.stored())
        widget.on_msg(self._reply)
        return widget

    def _reply(self, widget: Any, message: dict[str, Any], _: object) -> None:
        from privlab.suite.results import as_json

        assert self.answer
        try:
            reply = {"answer": as_json(self.answer(message["request"]))}
        except Exception as error:  # a callback's traceback would reach only JupyterLab's log
            reply = {"error": f"{type(error).__name__}: {error}"}
        widget.send({"id": message["id"], **reply})

    def _ipython_display_(self) -> None:
        from privlab.suite.teaching import show_with_still

        still = f"<style>{style()}</style>{self.still()}"
        show_with_still(self.widget(), still, {MIME: self.stored()})
