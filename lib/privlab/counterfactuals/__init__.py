"""Counterfactual explanations for models of tabular data. See docs/explainer.md."""

from privlab.counterfactuals._baselines import Exhaustive, Nearest, Spheres
from privlab.counterfactuals._explainer import Explainer, Explanation
from privlab.counterfactuals._gradient import Dice, Wachter
from privlab.counterfactuals._search import Search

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
