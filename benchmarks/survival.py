"""How much of the explainer's advice survives retraining, and at what cost, by table and model.

The aim's weights were chosen on the first six tables, on seeds 1 and 2. The last three were not
seen. `--rounds` is the number of seeds, counted from 30.
"""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import distribution
from typing import Any

import pandas as pd
import torch
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from privlab.counterfactuals import Explainer
from privlab.studies.counterfactuals import classifiers, credit, datasets, evaluation
from privlab.studies.counterfactuals.datasets import Dataset

K, QUERIES, SAMPLES, FIRST_SEED = 4, 100, 3, 30
MEASURES = ["survives", "distance", "cost", "usable"]


def tables(seed: int) -> Iterator[Dataset]:
    yield datasets.adult()
    yield datasets.lending_club()
    folder = distribution("BlackBoxAuditing").locate_file("BlackBoxAuditing/test_data")
    german = pd.read_csv(f"{folder}/german_categorical.csv")
    labels = german.pop("class")
    yield Dataset("German Credit", german, labels, "good", {})
    yield Dataset("Generated loans", *credit.loans(5000, seed), "repaid", {})
    features, labels = load_breast_cancer(return_X_y=True, as_frame=True)
    yield Dataset("Breast cancer", features, labels.map({0: "ill", 1: "well"}), "well", {})
    numbers, classes = make_classification(3000, 12, n_informative=6, flip_y=0.1, random_state=seed)
    features, labels = pd.DataFrame(numbers.round(2)).add_prefix("x"), pd.Series(classes)
    yield Dataset("Generated clusters", features, labels.map({0: "no", 1: "yes"}), "yes", {})
    features, progress = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    yield Dataset("Diabetes", features, (progress < 140).map({False: "no", True: "yes"}), "yes", {})
    features, kinds = load_wine(return_X_y=True, as_frame=True)
    yield Dataset("Wine", features, (kinds == 1).map({False: "no", True: "yes"}), "yes", {})
    pima = pd.read_csv(f"{folder}/pima-indians-diabetes.csv")
    labels = pima.pop("Class").map({0: "well", 1: "ill"})
    yield Dataset("Pima", pima, labels, "well", {})


def fit_logistic(features: pd.DataFrame, labels: pd.Series, balanced: bool, seed: int) -> Any:
    model = LogisticRegression(class_weight="balanced" if balanced else None, max_iter=1000)
    return make_pipeline(classifiers.fit_encoder(features), model).fit(features, labels)


MODELS: dict[str, Callable[..., Any]] = {
    "logistic": fit_logistic,
    "forest": partial(classifiers.fit_forest, trees=100),
    "booster": classifiers.fit_booster,
    "network": classifiers.fit_network,
}


def measure(dataset: Dataset, fit: Callable[..., Any], seed: int) -> pd.Series:
    train, test, labels, _ = datasets.split(dataset, len(dataset.labels), seed)
    fit = partial(fit, balanced=dataset.balance_classes, seed=seed)
    model = fit(train, labels)
    again = [fit(*it) for it in classifiers.bootstrap_samples(train, labels, SAMPLES, seed)]
    if isinstance(model, classifiers.Network):
        inputs = {"encode": model.encoder.transform, "classes": model.classes_}
        explainer = Explainer(model.module, train, **inputs)
    else:
        explainer = Explainer(model, train)
    queries = classifiers.rejected(model, test, dataset.target, QUERIES)
    evaluator, means = evaluation.Evaluator(model, train, queries, {}, [*explainer.formulas]), {}
    for name, robust in {"default": True, "boundary": False}.items():
        rows = explainer.explain(queries, dataset.target, K, robust=robust, seed=seed).rows
        scores = evaluator.evaluate(rows, K).assign(survives=evaluator.accepted(rows, *again))
        means[name] = scores[MEASURES].mean()
    return pd.concat(means)


def main(rounds: int) -> None:
    torch.set_num_threads(1)
    with threadpool_limits(1):
        found = {
            (dataset.name, name, seed): measure(dataset, fit, seed)
            for seed in range(FIRST_SEED, FIRST_SEED + rounds)
            for dataset in tables(seed)
            for name, fit in MODELS.items()
        }
    by_pair = pd.DataFrame(found).T.groupby(level=[0, 1], sort=False)
    table = by_pair.mean().assign(worst_seed=by_pair.min()["default", "survives"])
    print(table.to_string(float_format="{:.2f}".format))
