"""How a notebook talks to its reader: source listings, computed sentences, exercise checks."""

import base64
import html
import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
from IPython.display import Code, display
from IPython.utils.capture import capture_output
from ipywidgets import DOMWidget

from privlab.suite import attempts
from privlab.suite.attempts import Case
from privlab.suite.pages import SAID, STILL, WIDGET

# A widget and its still picture are two outputs, and JupyterLab shows one: the widget while its
# kernel lives, and otherwise the picture, in place of "Error displaying widget".
ONE_OR_THE_OTHER = (
    f"<style>.jp-OutputArea:has(.privlab-live) .{STILL},"
    f".jp-OutputArea-child:has(+ * .{STILL}):not(:has(.privlab-live)) {{ display: none }}</style>"
)


def show_source(*functions: Callable[..., Any]) -> None:
    """Display the code that really runs, so that a listing cannot go out of date."""
    source = "\n\n".join(textwrap.dedent(inspect.getsource(f)) for f in functions)
    display(Code(source, language="python"))


def as_html(text: str, quiet: bool = False) -> str:
    """A paragraph in which data stays text: neither markup nor mathematics."""
    style = ' style="opacity:.75;font-size:.92em"' if quiet else ""
    return f'<p class="tex2jax_ignore mathjax_ignore"{style}>{html.escape(text)}</p>'


def say(text: str, quiet: bool = False) -> None:
    """A computed sentence. Unless it is `quiet`, as a caption is, the terminal gets it too."""
    bundle = {"text/html": as_html(text, quiet), "text/plain": text}
    display(bundle, raw=True, metadata={} if quiet else {SAID: True})


def show_with_still(widget: DOMWidget, still: str, more: Mapping[str, Any]) -> None:
    """`still` is HTML, and `more` holds other forms of it by their media types."""
    view = {"model_id": widget.model_id, "version_major": 2, "version_minor": 0}
    display({WIDGET: view, "text/plain": ""}, raw=True)
    page = f'{ONE_OR_THE_OTHER}<div class="{STILL}">{still}</div>'
    display({"text/html": page, "text/plain": "A still picture of a widget", **more}, raw=True)


def live(widget: DOMWidget, still: Callable[[], object]) -> None:
    """Show a widget. Where there is no kernel, the reader gets what `still` displays."""
    with capture_output(stdout=False, stderr=False) as shown:
        still()
    parts = [as_html("A still picture. Run the notebook to use the controls.", quiet=True)]
    for data in (output.data for output in shown.outputs):
        if png := data.get("image/png"):
            text = png if isinstance(png, str) else base64.b64encode(png).decode()
            parts.append(f'<img src="data:image/png;base64,{text}" alt="The widget, as it starts">')
        else:
            parts.append(data["text/html"])
    show_with_still(widget.add_class("privlab-live"), "\n".join(parts), {})


def table(estimates: Mapping[str, Mapping[str, Any]], *columns: str) -> pd.DataFrame:
    """Estimates as a table of "value [low, high]", a row for each method."""
    text = {
        row: {name: f"{value}" for name, value in cells.items()} for row, cells in estimates.items()
    }
    frame = pd.DataFrame.from_dict(text, orient="index").fillna("–")
    return frame.reindex(columns=columns, fill_value="–") if columns else frame


def check(attempt: Callable[..., Any], cases: Sequence[Case]) -> None:
    """Mark an exercise. Never raises, so an unsolved exercise does not stop Run All."""
    outcomes = (attempts.outcome(attempt, arguments) for arguments, _ in cases)
    print(f"{attempt.__name__}: {attempts.verdict(cases, outcomes)}")


def fill_if_blank(
    attempt: Callable[..., Any], cases: Sequence[Case], library: Callable[..., Any]
) -> None:
    """Until a student writes a "build it" function, the notebook's name for it means `library`."""
    if not attempts.outcome(attempt, cases[0][0]):
        attempt.__globals__[attempt.__name__] = library
        say(f"Until you write {attempt.__name__}, the library's version runs in its place.")
