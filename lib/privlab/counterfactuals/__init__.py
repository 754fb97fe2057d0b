"""Counterfactual explanations for models of tabular data. See docs/explainer.md.

An order of reading. The first three steps are the method; the rest fits it to real tables.

1. `explainer`: the public call. It gives each query a `Task`, which `batching` defines.
2. An algorithm. From predictions alone: `random_search` (the default), `growing_spheres`,
   `nearest_neighbours`, `exhaustive_search`. With gradients: `wachter`, `dice`.
3. What they share: `postprocessing` makes a set sparse and diverse, and `relaxation` makes a table
   differentiable.
4. The table: `constraints` and `feature_space`; then `special_codes`, `one_hot` and
   `dates_and_decimals`, for columns that are neither plain numbers nor plain categories.
5. The model: `model` reads its output; `adapters`, `torch_adapter` and `booster_adapters` call it.
"""

from privlab.counterfactuals.dice import Dice
from privlab.counterfactuals.exhaustive_search import Exhaustive
from privlab.counterfactuals.explainer import Explainer, Explanation
from privlab.counterfactuals.growing_spheres import Spheres
from privlab.counterfactuals.nearest_neighbours import Nearest
from privlab.counterfactuals.random_search import Search
from privlab.counterfactuals.wachter import Wachter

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
