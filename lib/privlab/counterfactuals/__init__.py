"""Counterfactual explanations for models of tabular data. See docs/explainer.md."""

from privlab.counterfactuals.baselines import Exhaustive, Nearest, Spheres
from privlab.counterfactuals.explainer import Explainer, Explanation
from privlab.counterfactuals.gradient import Dice, Wachter
from privlab.counterfactuals.search import Search

__all__ = [
    "Dice",
    "Exhaustive",
    "Explainer",
    "Explanation",
    "Nearest",
    "Search",
    "Spheres",
    "Wachter",
]
