"""The widget that weights the threats. It draws from estimates, and needs no model."""

from collections.abc import Mapping
from dataclasses import dataclass

import ipywidgets as widgets
import pandas as pd

from privlab import viz
from privlab.compare import plots, scores
from privlab.compare.scores import CHANCE, Results
from privlab.suite.teaching import say

CLOSE = 0.1  # risks nearer than this are not told apart: one attack's interval is wider


@dataclass
class Chooser:
    results: Results

    @property
    def kept(self) -> pd.Series:
        return pd.Series({name: its["facts_kept"].value for name, its in self.results.items()})

    def ruled_out(self, can_retrain: bool, least_kept: float) -> dict[str, str]:
        reasons = {name: "too few" for name, kept in self.kept.items() if kept < least_kept}
        if not can_retrain:
            reasons |= {n: "needs training" for n in self.results if n not in scores.REPAIRS}
        return {str(name): reason for name, reason in reasons.items()}

    def advice(
        self,
        weights: Mapping[str, float],
        holds_weights: bool = False,
        can_retrain: bool = True,
        least_kept: float = 0.0,
    ) -> str:
        risks = scores.risk(scores.advantages(self.results, holds_weights), weights)
        risks = risks.drop(list(self.ruled_out(can_retrain, least_kept))).sort_values(kind="stable")
        if risks.empty:
            return "No defence meets these needs."
        first, *close = (f"{n} ({r:.2f})" for n, r in risks[risks <= risks.min() + CLOSE].items())
        return f"Least risk: {first}." + (f" Close to it: {', '.join(close)}." if close else "")

    def draw(
        self, holds_weights: bool, can_retrain: bool, least_kept: float, **weights: float
    ) -> None:
        if not (total := sum(weights.values())):
            say("Give some weight to at least one threat.")
            return
        say(self.advice(weights, holds_weights, can_retrain, least_kept))
        parts = scores.advantages(self.results, holds_weights) * pd.Series(weights) / total
        parts = parts.loc[parts.sum(axis=1).sort_values(kind="stable").index, list(CHANCE)]
        viz.show(plots.ranking(parts, self.kept, self.ruled_out(can_retrain, least_kept)))

    def widget(self) -> widgets.Widget:
        def slider(name: str, value: float) -> widgets.FloatSlider:
            look = {"style": {"description_width": "10em"}, "layout": {"width": "26em"}}
            return widgets.FloatSlider(
                value, max=1, step=0.1, description=name, continuous_update=False, **look
            )

        threats = {name: slider(name.replace("_", " "), 1) for name in CHANCE}
        needs = {
            "holds_weights": widgets.Checkbox(False, description="the attacker has the weights"),
            "can_retrain": widgets.Checkbox(True, description="we can train again"),
            "least_kept": slider("least facts kept", 0),
        }
        columns = [widgets.VBox(list(controls.values())) for controls in (threats, needs)]
        row = widgets.HBox(columns, layout={"flex_flow": "row wrap"})
        return widgets.VBox([row, widgets.interactive_output(self.draw, threats | needs)])
