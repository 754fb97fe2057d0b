"""Time privlab beside dice-ml on Adult, in one run, with the same models, queries and evaluation.

privlab explains the whole batch. dice-ml works through a batch one query at a time, so it is
timed on the first queries only; the quality columns of both are for those same queries. Every
time includes building the explainer. Needs the `benchmark` extra.
"""

import contextlib
import io
import time
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import dice_ml
import pandas as pd
import torch
from raiutils.exceptions import UserConfigValidationException

from privlab.counterfactuals import Dice, Explainer
from privlab.progress import track
from privlab.studies.counterfactuals import classifiers, datasets, evaluation

K, SEED, QUERIES = 4, 0, 200
RANDOM_QUERIES, GRADIENT_QUERIES = 200, 20  # of those, for dice-ml's two methods
Explain = Callable[[pd.DataFrame], pd.DataFrame]


def with_privlab(
    build: Callable[[], Explainer], method: Any, seed: int, queries: pd.DataFrame
) -> pd.DataFrame:
    return build().explain(queries, ">50K", K, method, seed=seed).rows


def with_dice_ml(
    table: pd.DataFrame, model: Any, method: str, seed: int, queries: pd.DataFrame
) -> pd.DataFrame:
    data = dice_ml.Data(
        dataframe=table, continuous_features=["age", "hours_per_week"], outcome_name="income"
    )
    if method == "gradient":
        torch.manual_seed(seed)
        wrapped, options = dice_ml.Model(model, backend="PYT", func="ohe-min-max"), {}
    else:
        wrapped, options = dice_ml.Model(model, backend="sklearn"), {"random_seed": seed}
    explainer, found = dice_ml.Dice(data, wrapped, method=method), []
    for label in track(queries.index, f"dice-ml {method}"):
        with (
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
            contextlib.suppress(UserConfigValidationException),  # its way to say "none found"
        ):
            result = explainer.generate_counterfactuals(
                queries.loc[[label]], K, desired_class=1, **options
            ).cf_examples_list[0]
            rows = result.final_cfs_df_sparse
            rows = result.final_cfs_df if rows is None else rows
            found.append(rows[queries.columns].astype(queries.dtypes).assign(query=label))
    return pd.concat(found, ignore_index=True)


def compare(
    contenders: dict[str, Explain], evaluator: evaluation.Evaluator, subset: int, repeats: int
) -> pd.DataFrame:
    """The first contender is the peer. It runs once, between privlab's repeats."""
    peer, *ours = contenders
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    scores = {}
    for name in [*ours, peer, *ours * (repeats - 1)]:
        queries = evaluator.queries.head(subset) if name == peer else evaluator.queries
        started = time.perf_counter()
        rows = contenders[name](queries)
        seconds[name].append((time.perf_counter() - started) / len(queries))
        scores[name] = evaluator.evaluate(rows, K).head(subset).mean()
    table = pd.DataFrame(scores).T.loc[list(contenders)].drop(columns=["coverage", "cost"])
    median = pd.Series({name: pd.Series(times).median() for name, times in seconds.items()})
    table.insert(0, "ms_per_query", 1000 * median)
    table.insert(1, "speedup", median[peer] / median)
    return table


def main(rounds: int) -> None:
    adult = datasets.adult()
    train, test, labels, _ = datasets.split(adult, len(adult.labels), SEED)
    table = train.assign(income=(labels == ">50K").astype(int))
    forest = classifiers.fit_forest(train, labels, 100, False, SEED)
    encoder = classifiers.fit_encoder(train)
    weights = classifiers.train_network(encoder.transform(train), labels, False, SEED)
    network = classifiers.Network(weights, encoder, labels)
    # dice-ml wants single precision and a sigmoid; its "ohe-min-max" layout is the encoder's.
    peer_network = torch.nn.Sequential(deepcopy(network.module).float(), torch.nn.Sigmoid())
    for_forest = partial(Explainer, forest, train)
    for_network = partial(
        Explainer, network.module, train, encode=encoder.transform, classes=network.classes_
    )

    on_forest: dict[str, Explain] = {
        "dice-ml random": partial(with_dice_ml, table, forest, "random", SEED),
        "privlab search": partial(with_privlab, for_forest, "search", SEED),
    }
    on_network: dict[str, Explain] = {
        "dice-ml gradient": partial(with_dice_ml, table, peer_network, "gradient", SEED),
        "privlab dice": partial(with_privlab, for_network, "dice", SEED),
        "privlab Dice.published()": partial(with_privlab, for_network, Dice.published(), SEED),
    }
    for title, model, contenders, subset in [
        ("Random forest", forest, on_forest, RANDOM_QUERIES),
        ("Network", network, on_network, GRADIENT_QUERIES),
    ]:
        queries = classifiers.rejected(model, test, ">50K", QUERIES)
        evaluator = evaluation.Evaluator(model, train, queries, adult.ordered)
        result = compare(contenders, evaluator, subset, rounds)
        print(f"\n{title}: a batch of {len(queries)}, quality on the first {subset}, k = {K}")
        print(result.to_string(float_format="{:.2f}".format), flush=True)
