"""The widget that weights the threats. It draws from estimates, and needs no model."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ipywidgets as widgets
import pandas as pd

from privlab.studies.compare import evaluation, figures
from privlab.studies.compare.evaluation import CHANCE, Results
from privlab.suite import viz
from privlab.suite.teaching import say

CLOSE = 0.1  # risks nearer than this are not told apart: one attack's interval is wider


class Needs(NamedTuple):
    holds_weights: bool = False  # the attacker does
    can_retrain: bool = True
    knows_who: bool = True  # there is a list of the people to protect
    least_kept: float = 0.0


@dataclass
class Chooser:
    results: Results
    chance: Mapping[str, float] = field(default_factory=CHANCE.copy)  # by attack
    repairs: Collection[str] = evaluation.REPAIRS
    targeted: Collection[str] = evaluation.TARGETED

    def advantages(self, needs: Needs) -> pd.DataFrame:
        return evaluation.advantages(self.results, needs.holds_weights, self.chance)

    @property
    def kept(self) -> pd.Series:
        return pd.Series({name: its["facts_kept"].value for name, its in self.results.items()})

    def ruled_out(self, needs: Needs) -> dict[str, str]:
        reasons = {str(n): "too few" for n, kept in self.kept.items() if kept < needs.least_kept}
        if not needs.knows_who:
            reasons |= {n: "needs a list" for n in self.results if n in self.targeted}
        if not needs.can_retrain:
            reasons |= {n: "needs training" for n in self.results if n not in self.repairs}
        return reasons

    def advice(self, weights: Mapping[str, float], needs: Needs) -> str:
        every = evaluation.risk(self.advantages(needs), weights)
        risks = every.drop(list(self.ruled_out(needs))).sort_values(kind="stable")
        if risks.empty:
            return "No defence meets these needs."
        if risks.min() + CLOSE >= every["undefended"]:
            return f"Nothing that meets these needs beats undefended ({every['undefended']:.2f})."
        first, *close = (f"{n} ({r:.2f})" for n, r in risks[risks <= risks.min() + CLOSE].items())
        return f"Least risk: {first}." + (f" Close to it: {', '.join(close)}." if close else "")

    def draw(self, weights: Mapping[str, float], needs: Needs) -> None:
        if not (total := sum(weights.values())):
            say("Give some weight to at least one threat.")
            return
        say(self.advice(weights, needs))
        parts = self.advantages(needs) * pd.Series(weights) / total
        parts = parts.loc[parts.sum(axis=1).sort_values(kind="stable").index, list(self.chance)]
        viz.show(figures.ranking(parts, self.kept, self.ruled_out(needs)))

    def widget(self) -> widgets.Widget:
        def slider(name: str, value: float) -> widgets.FloatSlider:
            look = {"style": {"description_width": "12em"}, "layout": {"width": "28em"}}
            return widgets.FloatSlider(
                value, max=1, step=0.1, description=name, continuous_update=False, **look
            )

        def draw(**values: Any) -> None:
            self.draw({name: values.pop(name) for name in self.chance}, Needs(**values))

        threats = {name: slider(name.replace("_", " "), 1) for name in self.chance}
        needs = {
            "holds_weights": widgets.Checkbox(False, description="the attacker has the weights"),
            "can_retrain": widgets.Checkbox(True, description="we can train again"),
            "knows_who": widgets.Checkbox(True, description="we have a list of who objects"),
            "least_kept": slider("least facts kept", 0),
        }
        columns = [widgets.VBox(list(controls.values())) for controls in (threats, needs)]
        row = widgets.HBox(columns, layout={"flex_flow": "row wrap"})
        return widgets.VBox([row, widgets.interactive_output(draw, threats | needs)])
