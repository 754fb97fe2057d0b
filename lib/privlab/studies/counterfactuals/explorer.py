"""The widget: choose an applicant and their constraints, and the search runs again."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

import ipywidgets as widgets
import numpy as np
import pandas as pd

from privlab.counterfactuals import Explainer
from privlab.studies.counterfactuals import advice, figures
from privlab.studies.counterfactuals.classifiers import probability_of
from privlab.studies.counterfactuals.evaluation import Evaluator
from privlab.suite import viz
from privlab.suite.teaching import say

MAX_APPLICANTS = 30


def _labelled(name: str) -> dict[str, Any]:
    """A control's options. ipywidgets would typeset a plain description's dollar signs."""
    text = escape(name).replace("$", "&#36;").replace("\\", "&#92;")
    label = f'<span class="tex2jax_ignore mathjax_ignore">{text}</span>'
    return {"description": label, "description_allow_html": True, "tooltip": name}


@dataclass
class Explorer:
    explainer: Explainer
    evaluator: Evaluator

    def draw(
        self,
        applicant: Any,
        k: int,
        frozen: Iterable[str] = (),
        ranges: Mapping[str, tuple[float, float]] | None = None,
    ) -> None:
        query, position = self.evaluator.queries.loc[[applicant]], self.evaluator.wanted[applicant]
        wanted = self.evaluator.model.classes_[position]
        result = self.explainer.explain(query, wanted, k, frozen=frozen, ranges=ranges)
        rows, status = result.rows, result.status.iloc[0]
        if status["found"] < k:
            say(f"Found {status['found']} of {k}: {status['reason']}.")
        advice.show_changes(query.astype(object).iloc[0], rows, wanted)
        now = {"now": probability_of(self.evaluator.model, query, position)[0]}
        options = {f"option {n}": score for n, score in enumerate(rows["score"], start=1)}
        viz.show(figures.probability_bars(pd.Series(now | options), wanted))

    def _range_sliders(self) -> dict[str, Any]:
        space, sliders = self.evaluator.space, {}
        for j in np.flatnonzero(space.numeric & (space.low < space.high)):
            low, high, steps = space.low[j], space.high[j], space.resolution[j]
            sliders[space.names[j]] = widgets.FloatRangeSlider(
                value=(low, high),
                min=low,
                max=high,
                step=1 / steps,
                readout_format=f".{round(np.log10(steps))}f",
                continuous_update=False,
                style={"description_width": "9em"},
                layout={"width": "32em"},
                **_labelled(space.names[j]),
            )
        return sliders

    def widget(self, k: int, frozen: Iterable[str] = ()) -> widgets.Widget:
        labels = self.evaluator.queries.index[:MAX_APPLICANTS].tolist()
        applicant = widgets.Dropdown(options=labels, description="applicant")
        count = widgets.IntSlider(k, min=1, max=max(8, k), description="k", continuous_update=False)
        boxes = {
            name: widgets.Checkbox(
                name in frozen, indent=False, layout={"width": "auto"}, **_labelled(name)
            )
            for name in self.evaluator.space.names
        }
        sliders = self._range_sliders()

        def redraw(**_: Any) -> None:
            narrowed = {n: s.value for n, s in sliders.items() if s.value != (s.min, s.max)}
            ticked = [name for name, box in boxes.items() if box.value]
            self.draw(applicant.value, count.value, ticked, narrowed)

        controls = [applicant, count, *boxes.values(), *sliders.values()]
        output = widgets.interactive_output(redraw, {str(i): c for i, c in enumerate(controls)})
        wrap = {"flex_flow": "row wrap", "grid_gap": "0 1em"}
        freezer = widgets.HBox([widgets.Label("Frozen:"), *boxes.values()], layout=wrap)
        return widgets.VBox([widgets.HBox([applicant, count]), freezer, *sliders.values(), output])
