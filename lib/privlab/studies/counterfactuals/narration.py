"""The sentences and tables that notebook 05 computes from its results."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from IPython.display import display

from privlab import stats
from privlab.studies.counterfactuals import hardness
from privlab.studies.counterfactuals.measurements import Measurements
from privlab.suite.teaching import say, table


def rows(seen: Measurements, names: Sequence[str], *metrics: str) -> pd.DataFrame:
    return table({name: seen.results[name] for name in names if name in seen.results}, *metrics)


def describe(seen: Measurements) -> pd.DataFrame:
    counts = f"{len(seen.train):,} training rows, {len(seen.test):,} test rows."
    say(" ".join([f"{seen.dataset.name}: {counts}", *seen.dataset.notes]))
    if seen.run.parameters["data"] != "builtin":
        say("Take care: this notebook's outputs will quote the data, and so will the cache.")
    return seen.train.join(seen.train_labels).head()


def accuracies(seen: Measurements) -> pd.DataFrame:
    seen.note("majority", accuracy=stats.share(seen.test_labels == seen.train_labels.mode()[0]))
    return rows(seen, ["forest", "network", "majority"], "accuracy")


def difference(seen: Measurements, what: str, first: str, second: str, *measures: str) -> None:
    parts = (f"{it.replace('_', ' ')} by {seen.gain(it, first, second):+.2f}" for it in measures)
    say(f"{what} changes {'; '.join(parts)}.")


def shortfalls(seen: Measurements) -> None:
    for name, model in [("search@constrained", "forest"), ("dice@constrained", "network")]:
        if name not in seen.scores:
            continue
        short = seen.queries[model][seen.scores[name]["usable"] < 1]
        say(f"{name}: {len(short)} of {len(seen.scores[name])} queries got under {seen.k} rows.")
        if len(short):
            given = seen.explainers[model], short.head(5), seen.found[name], seen.dataset, seen.k
            display(hardness.recount(*given))


def impossible(seen: Measurements) -> pd.DataFrame | None:
    if not seen.dataset.impossible:
        say("No causal rules are known for this table, so this step is skipped.")
        return None
    names = ["dice_published@constrained", "search", "search@constrained", "search@causal"]
    return rows(seen, names, "impossible", "usable", "coverage")


def price_of_aim(seen: Measurements) -> None:
    for name, model in {"search": "forest", "dice": "network"}.items():
        if name not in seen.scores:
            continue
        near, far = seen.results[f"{name}@boundary"], seen.results[name]
        moved = {it: f"{near[it].value:.2f} to {far[it].value:.2f}" for it in near.keys() & far}
        aims = seen.status[name]["aim"]
        say(
            f"On the {model}, {name} aims for a probability of {aims.max():g}, which "
            f"{aims.eq(aims.max()).sum()} of {len(aims)} queries reach. The share of rows that "
            f"survive a bootstrap sample goes from {moved['survives_bootstrap']}, their distance "
            f"from {moved['distance']}, and their cost from {moved['cost']}."
        )


def proofs(seen: Measurements) -> None:
    status = seen.status["exact"]
    cheapest, none = status["optimal"].sum(), np.isinf(status["lower_bound"]).sum()
    say(
        f"Of {len(status)} queries, {cheapest} have a row that is proved to be the cheapest, "
        f"{none} are proved to have no recourse, and {len(status) - cheapest - none} are unproved."
    )
