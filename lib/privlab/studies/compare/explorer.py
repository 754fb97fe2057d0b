"""Which defence to choose, given the threats that matter. It needs no model."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import cycle
from typing import NamedTuple

import pandas as pd

from privlab.studies.compare import evaluation
from privlab.studies.compare.evaluation import CHANCE, Results
from privlab.suite import viz
from privlab.suite.explorer import Explorer

THREAT_COLOURS = (viz.RED, viz.ORANGE, viz.PINK, viz.GREEN, viz.SKY, viz.BLUE, "#7a5195", "#8c6d31")
CLOSE = 0.1  # risks nearer than this are not told apart: one attack's interval is wider


class Needs(NamedTuple):
    holds_weights: bool = False  # the attacker does
    can_retrain: bool = True
    knows_who: bool = True  # there is a list of the people to protect
    least_kept: float = 0.0
    least_accuracy: float = 0.0


@dataclass
class Chooser:
    results: Results
    chance: Mapping[str, float] = field(default_factory=CHANCE.copy)  # by attack
    repairs: Collection[str] = evaluation.REPAIRS
    targeted: Collection[str] = evaluation.TARGETED

    def advantages(self, needs: Needs) -> pd.DataFrame:
        return evaluation.advantages(self.results, needs.holds_weights, self.chance)

    def _values(self, metric: str) -> pd.Series:
        return pd.Series({name: its[metric].value for name, its in self.results.items()})

    @property
    def kept(self) -> pd.Series:
        return self._values("facts_kept")

    @property
    def accuracy(self) -> pd.Series:
        return self._values("population_accuracy")

    def ruled_out(self, needs: Needs) -> list[str]:
        useless = (self.kept < needs.least_kept) | (self.accuracy < needs.least_accuracy)
        return [
            name
            for name in self.results
            if useless[name]
            or (not needs.knows_who and name in self.targeted)
            or (not needs.can_retrain and name not in self.repairs)
        ]

    def advice(self, weights: Mapping[str, float], needs: Needs) -> str:
        every = evaluation.risk(self.advantages(needs), weights)
        risks = every.drop(self.ruled_out(needs)).sort_values(kind="stable")
        if risks.empty:
            return "No defence meets these needs."
        if risks.min() + CLOSE >= every["undefended"]:
            return f"Nothing that meets these needs beats undefended ({every['undefended']:.2f})."
        first, *close = (f"{n} ({r:.2f})" for n, r in risks[risks <= risks.min() + CLOSE].items())
        return f"Least risk: {first}." + (f" Close to it: {', '.join(close)}." if close else "")

    def explorer(self) -> Explorer:
        served, with_weights = (self.advantages(Needs(holds)) for holds in (False, True))
        threats = {
            name: {"label": name.replace("_auc", " AUC").replace("_", " "), "colour": colour}
            for name, colour in zip(self.chance, cycle(THREAT_COLOURS))
        }
        defences = [
            {
                "name": name,
                "served": served.loc[name],
                "with_weights": with_weights.loc[name],
                "kept": self.kept[name],
                "accuracy": self.accuracy[name],
                "repair": name in self.repairs,
                "targeted": name in self.targeted,
            }
            for name in self.results
        ]
        data = {"threats": threats, "defences": defences, "close": CLOSE}
        return Explorer("studies/compare/explorer.js", data)
