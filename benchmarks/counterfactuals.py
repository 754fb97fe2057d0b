"""privlab beside dice-ml and treecf, on Adult and LendingClub, in one run on one thread.

Every side gets the same model and queries, and is measured by the study's own evaluator. Every time
includes building the explainer. Needs the `benchmark` extra.
"""

import contextlib
import io
import os
import time
import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import dice_ml
import numpy as np
import pandas as pd
import torch
import treecf
from lightgbm import LGBMClassifier
from raiutils.exceptions import UserConfigValidationException
from threadpoolctl import threadpool_limits

from privlab.counterfactuals import Dice, Explainer
from privlab.counterfactuals.costs import COST_PER_CHANGE
from privlab.counterfactuals.feature_space import Space
from privlab.progress import track
from privlab.studies.counterfactuals import classifiers, datasets, evaluation

K, SEED, QUERIES = 4, 0, 200
SLOW_QUERIES = 20  # dice-ml's other methods take up to seconds for each
WIDE = 1000  # along such a range dice-ml's default linear clean-up takes seconds, so it may bisect
COLUMNS = ["usable", "cost", "plausibility", "survives_bootstrap", "features_changed", "diversity"]
Explain = Callable[[pd.DataFrame], pd.DataFrame]


@dataclass(frozen=True)
class Table:
    """A dataset's split, with 1 for the wanted outcome."""

    dataset: datasets.Dataset
    train: pd.DataFrame
    test: pd.DataFrame
    labels: pd.Series

    @classmethod
    def of(cls, dataset: datasets.Dataset) -> "Table":
        train, test, labels, _ = datasets.split(dataset, len(dataset.labels), SEED)
        return cls(dataset, train, test, (labels == dataset.target).astype(int))

    def fitted(self, fit: Callable[..., Any]) -> tuple[Any, list[Any]]:
        """The model, and the same again on some bootstrap samples."""
        samples = classifiers.bootstrap_samples(self.train, self.labels, 5, SEED)
        return fit(self.train, self.labels), [fit(*sample) for sample in samples]


def with_privlab(build: Callable[[], Explainer], k: int, **options: Any) -> Explain:
    return lambda queries: build().explain(queries, 1, k, seed=SEED, **options).rows


def with_dice_ml(
    table: Table, model: Any, method: str, queries: pd.DataFrame, least: float = 0.5
) -> pd.DataFrame:
    numbers, frame = list(queries.select_dtypes("number")), table.train.assign(label=table.labels)
    data = dice_ml.Data(dataframe=frame, continuous_features=numbers, outcome_name="label")
    options: dict[str, Any]
    if method == "gradient":
        torch.manual_seed(SEED)
        wrapped, options = dice_ml.Model(model, backend="PYT", func="ohe-min-max"), {}
    else:
        wrapped, options = dice_ml.Model(model, backend="sklearn"), {}
        np.random.seed(SEED)  # noqa: NPY002 (its genetic method has no seed of its own)
    if method == "random":
        options["random_seed"] = SEED
    if np.ptp(table.train[numbers].to_numpy(), axis=0).max() > WIDE:
        options["posthoc_sparsity_algorithm"] = "binary"
    explainer, found = dice_ml.Dice(data, wrapped, method=method), []
    for label in track(queries.index, f"dice-ml {method}"):
        with (
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
            contextlib.suppress(UserConfigValidationException),  # its way to say "none found"
        ):
            result = explainer.generate_counterfactuals(
                queries.loc[[label]], K, desired_class=1, stopping_threshold=least, **options
            ).cf_examples_list[0]
            rows = result.final_cfs_df_sparse
            rows = result.final_cfs_df if rows is None else rows
            if rows is not None:
                found.append(rows[queries.columns].astype(queries.dtypes).assign(query=label))
    return pd.concat(found, ignore_index=True)


def with_treecf(
    train: pd.DataFrame, model: Any, least: float, backend: str, queries: pd.DataFrame
) -> pd.DataFrame:
    """It is given privlab's cost as its objective, and the same steps and ranges."""
    space, names = Space(train), list(train)
    numeric = np.flatnonzero(space.numeric)
    explainer = treecf.Explainer(
        model,
        normalizers=1 / (space.numeric_weight + space.category_weight) ** space.numeric,
        weights={names[j]: space.category_weight[j] for j in space.levels},
        value_policy={names[j]: treecf.Grid(space.step[j], space.origin[j]) for j in numeric},
        constraints=[treecf.Range(names[j], space.low[j], space.high[j]) for j in numeric],
    )
    options: dict[str, Any] = {"backend": backend, "sparsity_weight": COST_PER_CHANGE, "seed": SEED}
    if backend == "exact":
        options["allow_exact_batch"] = True
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of each proof that runs out of time
        records = explainer.explain_batch(
            space.encode(queries),
            treecf.Target.probability(range=(least, 1)),
            ids=list(queries.index),
            **options,
        ).records
    found = [it for it in records if it.feasible]
    rows = space.decode(np.array([it.x_cf for it in found]))
    return rows.assign(query=[it.id for it in found])


def compare(
    title: str,
    contenders: dict[str, Explain],
    evaluator: evaluation.Evaluator,
    retrained: list[Any],
    k: int,
    rounds: int,
    subset: int = QUERIES,
) -> None:
    """The first is the peer. dice-ml runs on the first `subset` queries, as all quality does.

    The sides take turns. One that needs over ten seconds runs once.
    """
    peer, seconds, scores = next(iter(contenders)), {name: list[float]() for name in contenders}, {}
    for name in [*contenders] * rounds:
        queries = evaluator.queries.head(subset) if "dice-ml" in name else evaluator.queries
        if sum(seconds[name][:1]) * len(queries) < 10:
            started = time.perf_counter()
            rows = contenders[name](queries)
            seconds[name].append((time.perf_counter() - started) / len(queries))
            if name not in scores:
                measured = evaluator.evaluate(rows, k)
                measured["survives_bootstrap"] = evaluator.accepted(rows, *retrained)
                scores[name] = measured.head(subset).mean()
    table = pd.DataFrame(scores).T[COLUMNS]
    median = pd.Series({name: np.median(times) for name, times in seconds.items()})
    table.insert(0, "ms_per_query", 1000 * median)
    table.insert(1, "speedup", median[peer] / median)
    print(f"\n{title}: k = {k}, a batch of {len(evaluator.queries)}, quality on the first {subset}")
    print(table.to_string(float_format="{:.3f}".format), flush=True)


def _evaluator(model: Any, train: pd.DataFrame, test: pd.DataFrame) -> evaluation.Evaluator:
    return evaluation.Evaluator(model, train, classifiers.rejected(model, test, 1, QUERIES), {})


def on_forest(table: Table, rounds: int) -> None:
    balanced = table.dataset.balance_classes
    forest, again = table.fitted(
        partial(classifiers.fit_forest, trees=100, balanced=balanced, seed=SEED)
    )
    build = partial(Explainer, forest, table.train)
    contenders: dict[str, Explain] = {
        "dice-ml random": partial(with_dice_ml, table, forest, "random"),
        "privlab search": with_privlab(build, K),
        "privlab search, robust=False": with_privlab(build, K, robust=False),
    }
    evaluator = _evaluator(forest, table.train, table.test)
    compare(f"{table.dataset.name}, forest", contenders, evaluator, again, K, rounds)
    aim = build().explain(evaluator.queries.head(9), 1).status["aim"].max()
    contenders = {
        f"dice-ml {method}": partial(with_dice_ml, table, forest, method, least=aim)
        for method in ("random", "kdtree", "genetic")
    }
    contenders["privlab search"] = with_privlab(build, K)
    title = f"{table.dataset.name}, forest, at privlab's aim of {aim}"
    compare(title, contenders, evaluator, again, K, rounds, SLOW_QUERIES)


def on_network(table: Table, rounds: int) -> None:
    network, again = table.fitted(
        partial(classifiers.fit_network, balanced=table.dataset.balance_classes, seed=SEED)
    )
    # dice-ml wants single precision and a sigmoid; its "ohe-min-max" layout is the encoder's.
    theirs = torch.nn.Sequential(deepcopy(network.module).float(), torch.nn.Sigmoid())
    build = partial(Explainer, network.module, table.train, encode=network.encoder.transform)
    contenders: dict[str, Explain] = {
        "dice-ml gradient": partial(with_dice_ml, table, theirs, "gradient"),
        "privlab dice": with_privlab(build, K, method="dice"),
        "privlab dice, robust=False": with_privlab(build, K, method="dice", robust=False),
        "privlab Dice.published()": with_privlab(build, K, method=Dice.published()),
    }
    evaluator = _evaluator(network, table.train, table.test)
    compare(f"{table.dataset.name}, network", contenders, evaluator, again, K, rounds, SLOW_QUERIES)


def on_lightgbm(table: Table, rounds: int) -> None:
    """treecf reads categories only from a booster. It gives one row, so privlab gives one."""
    words = dict.fromkeys(table.train.select_dtypes(exclude="number"), "category")
    train = table.train.astype(words)
    test = table.test.astype(train.dtypes)

    def fit(features: pd.DataFrame, labels: pd.Series) -> Any:
        weights = "balanced" if table.dataset.balance_classes else None
        booster = LGBMClassifier(class_weight=weights, n_jobs=1, verbose=-1)
        return booster.fit(features.astype(train.dtypes), labels)

    model, again = table.fitted(fit)
    build, evaluator = partial(Explainer, model, train), _evaluator(model, train, test)
    aim = build().explain(evaluator.queries.head(9), 1).status["aim"].max()
    for title, least, robust in [
        (f"privlab's aim of {aim}", aim, True),
        ("the boundary", 0.5 + 1e-9, False),
    ]:
        contenders: dict[str, Explain] = {
            "treecf genetic": partial(with_treecf, train, model, least, "genetic"),
            "privlab search": with_privlab(build, 1, robust=robust),
            "treecf exact": partial(with_treecf, train, model, least, "exact"),
            "privlab exact": with_privlab(build, 1, method="exact", robust=robust),
        }
        compare(
            f"{table.dataset.name}, LightGBM, at {title}", contenders, evaluator, again, 1, rounds
        )


def main(rounds: int) -> None:
    os.environ["RAYON_NUM_THREADS"] = "1"  # treecf's
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for dataset in (datasets.adult(), datasets.lending_club()):
            for race in (on_forest, on_network, on_lightgbm):
                race(Table.of(dataset), rounds)
