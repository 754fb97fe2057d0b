"""Why exact search is hard: a classifier that hides a 3-SAT formula, and boxes to enumerate."""

from typing import Any

import numpy as np
import pandas as pd

from privlab.counterfactuals import Explainer
from privlab.counterfactuals.constraints import Constraints
from privlab.counterfactuals.feature_space import Array
from privlab.progress import track
from privlab.studies.counterfactuals.datasets import Dataset
from privlab.studies.counterfactuals.evaluation import Evaluator

CLAUSES_PER_FEATURE = 4.3  # near the ratio at which random formulas are hardest
ENUMERABLE = 100_000


def planted_formula(solution: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Random clauses that `solution` satisfies: (clauses, 3) features, and the values wanted."""
    count = round(CLAUSES_PER_FEATURE * len(solution))
    features = rng.random((10 * count, len(solution))).argsort(axis=1)[:, :3]
    values = rng.random(features.shape) < 0.5
    agree = solution[features] == values
    # Clauses that the solution's opposite also satisfies do not point the search towards it.
    kept = agree.any(axis=1) & ~agree.all(axis=1)
    return features[kept][:count], values[kept][:count]


def broken_rules(rows: Array, features: Array, values: Array) -> Array:
    """How many clauses each row fails. This lender approves only the rows that fail none."""
    return (rows[:, features] != values).all(axis=-1).sum(axis=-1)


def solves_formula(size: int, rng: np.random.Generator) -> bool:
    """Whether search finds an approved row, among `size` yes-or-no features, within its budget."""
    features, values = planted_formula(rng.random(size) < 0.5, rng)
    people = pd.DataFrame(rng.random((200, size)) < 0.5)
    refused = people[broken_rules(people.to_numpy(), features, values) > 0]
    explainer = Explainer(
        lambda rows: broken_rules(rows.to_numpy(), features, values).astype(float), refused
    )
    return not explainer.explain(refused.head(1), target=(0, 0), k=1).rows.empty


def formula_trials(sizes: tuple[int, ...], count: int, seed: int) -> dict[int, list[bool]]:
    rng = np.random.default_rng(seed)
    return {n: [solves_formula(n, rng) for _ in range(count)] for n in track(sizes, "formulas")}


def recount(
    explainer: Explainer, queries: pd.DataFrame, found: pd.DataFrame, dataset: Dataset, k: int
) -> pd.DataFrame:
    """How many rows a method found for each query, beside how many enumeration finds."""
    options = {"budget": ENUMERABLE, "robust": False, **dataset.constraints}
    exact = explainer.explain(queries, dataset.target, k, "exhaustive", **options).status
    exact = exact.set_index("query")
    return pd.DataFrame(
        {
            "the method found": found["query"].value_counts().reindex(exact.index, fill_value=0),
            "enumeration found": exact["found"],
            "why no more": exact["reason"].replace("", "that is all that were asked for"),
        }
    )


def small_case(evaluator: Evaluator, constraints: dict[str, Any]) -> dict[str, Any]:
    """`constraints`, with the features of most values frozen until a box can be enumerated."""
    space = evaluator.space
    frozen = list(constraints.get("frozen", []))
    widest_last = np.argsort((space.high - space.low) / space.step, kind="stable")
    free = [space.names[j] for j in widest_last if space.names[j] not in frozen]
    while True:
        case: dict[str, Any] = constraints | {"frozen": frozen}
        rules = Constraints(space, **case)
        if max(rules.box(query).size() for query in space.encode(evaluator.queries)) <= ENUMERABLE:
            return case
        frozen = [*frozen, free.pop()]
