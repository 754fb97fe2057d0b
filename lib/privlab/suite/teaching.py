"""How a notebook talks to its reader: source listings, computed sentences, exercise checks."""

import base64
import html
import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from IPython.display import Code, display
from IPython.utils.capture import capture_output
from ipywidgets import Widget

from privlab.suite.pages import SAID

Case = tuple[tuple[Any, ...], Any]  # arguments, and the right answer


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


def live(widget: Widget, still: Callable[[], object]) -> None:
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
    bundle = {**widget._repr_mimebundle_(), "text/html": "\n".join(parts), "text/plain": "A widget"}
    display(bundle, raw=True)


def table(estimates: Mapping[str, Mapping[str, Any]], *columns: str) -> pd.DataFrame:
    """Estimates as a table of "value [low, high]", a row for each method."""
    text = {
        row: {name: f"{value}" for name, value in cells.items()} for row, cells in estimates.items()
    }
    frame = pd.DataFrame.from_dict(text, orient="index").fillna("–")
    return frame.reindex(columns=columns, fill_value="–") if columns else frame


def check(attempt: Callable[..., Any], cases: Sequence[Case]) -> None:
    """Mark an exercise. Never raises, so an unsolved exercise does not stop Run All."""
    print(f"{attempt.__name__}: {_mark(attempt, cases)}")


def _mark(attempt: Callable[..., Any], cases: Sequence[Case]) -> str:
    for arguments, expected in cases:
        shown = ", ".join(repr(a.tolist() if hasattr(a, "tolist") else a) for a in arguments)
        try:
            answer = attempt(*deepcopy(arguments))  # an attempt may change them
        except NotImplementedError:
            return "not attempted"
        except Exception as error:
            return f"for ({shown}) it raised {type(error).__name__}: {error}"
        try:
            right = np.shape(answer) == np.shape(expected) and np.allclose(
                answer, expected, atol=1e-3
            )
        except (TypeError, ValueError):
            right = False
        if not right:
            return f"for ({shown}) it gave {answer}, but the answer is {expected}"
    return "correct"
