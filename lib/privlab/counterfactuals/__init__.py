"""Counterfactual explanations for models of tabular data. See docs/explainer.md.

An order of reading. The first three steps are the method; the rest fits it to real tables.

1. `explainer`: the public call. It gives each query a `Task`, which `batching` defines.
2. An algorithm. From predictions alone: `search` (the default), `growing_spheres`,
   `nearest_neighbours`, `exhaustive_search`. With gradients: `wachter`, `dice`. From a model's own
   trees or weights, with a proof: `exact`.
3. What they share. `costs` prices a change, `aiming` says how far past the boundary to go, and
   `postprocessing` makes a set sparse and diverse. `layout`, `relaxation` and `descent` make a
   table differentiable. `trees`, `segments` and `milp` serve `exact`.
4. The result: `explanation`, `wording` and `plausibility`.
5. The table: `frames`, `constraints`, `box` and `feature_space`. Then `steps`, `orderings`,
   `formulas`, `formula_search` and `dependencies`, for what makes a row possible; and
   `special_codes`, `one_hot` and `dates_and_decimals`, for columns that are neither plain numbers
   nor plain categories.
6. The model: `model` reads its output; `adapters`, `torch_adapter` and `booster_adapters` call it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from privlab.counterfactuals.exact import Exact
from privlab.counterfactuals.exhaustive_search import Exhaustive
from privlab.counterfactuals.explainer import Explainer
from privlab.counterfactuals.explanation import Explanation
from privlab.counterfactuals.growing_spheres import Spheres
from privlab.counterfactuals.nearest_neighbours import Nearest
from privlab.counterfactuals.search import Search

if TYPE_CHECKING:
    from privlab.counterfactuals.dice import Dice
    from privlab.counterfactuals.wachter import Wachter

__all__ = [
    "Dice",
    "Exact",
    "Exhaustive",
    "Explainer",
    "Explanation",
    "Nearest",
    "Search",
    "Spheres",
    "Wachter",
]


def __getattr__(name: str) -> Any:
    """The gradient methods import torch, which takes seconds, so they wait until they are used."""
    if name in ("Dice", "Wachter"):
        return getattr(import_module(f"{__name__}.{name.lower()}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
