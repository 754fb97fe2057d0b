"""The models to explain: a random forest, a booster, and the DiCE paper's 20-unit network."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder
from sklearn.utils.class_weight import compute_sample_weight
from torch import Tensor, nn

from privlab.counterfactuals.feature_space import Array


def fit_encoder(features: pd.DataFrame) -> ColumnTransformer:
    """Numerics scaled to [0, 1], then the categories one-hot."""
    numeric = list(features.select_dtypes("number"))
    categorical = [name for name in features if name not in numeric]
    scale = make_pipeline(SimpleImputer(strategy="median"), MinMaxScaler())
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False, max_categories=50)
    steps = [("numeric", scale, numeric), ("categorical", one_hot, categorical)]
    return ColumnTransformer(steps).fit(features)


def fit_forest(
    features: pd.DataFrame, labels: pd.Series, trees: int, balanced: bool, seed: int
) -> Pipeline:
    weights = "balanced" if balanced else None
    forest = RandomForestClassifier(trees, class_weight=weights, random_state=seed)
    return make_pipeline(fit_encoder(features), forest).fit(features, labels)


def fit_booster(features: pd.DataFrame, labels: pd.Series, balanced: bool, seed: int) -> Pipeline:
    weights = "balanced" if balanced else None
    booster = HistGradientBoostingClassifier(class_weight=weights, random_state=seed)
    return make_pipeline(fit_encoder(features), booster).fit(features, labels)


def perceptron(*widths: int) -> nn.Sequential:
    """Linear layers with ReLU between them.

    They are in double precision, which costs little at this size and keeps long descents from
    drifting apart on different processors.
    """
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs, dtype=torch.float64), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def step(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


def row_weights(labels: pd.Series, balanced: bool) -> Array:
    return compute_sample_weight("balanced" if balanced else None, labels)


def train_network(inputs: Array, labels: pd.Series, balanced: bool, seed: int) -> dict[str, Tensor]:
    """Weights of a network whose one output is the log-odds of the second class, in sort order."""
    torch.manual_seed(seed)
    network = perceptron(inputs.shape[1], 20, 1)
    x, y = torch.tensor(inputs), torch.tensor((labels == labels.max()).to_numpy(float))
    weights = torch.tensor(row_weights(labels, balanced))
    optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
    for _ in range(10):
        # Small tables take smaller batches, or ten epochs would be only a handful of steps.
        for batch in torch.randperm(len(x)).split(min(256, max(16, len(x) // 20))):
            logits = network(x[batch])[:, 0]
            loss = nn.functional.binary_cross_entropy_with_logits(logits, y[batch], weights[batch])
            step(optimiser, loss)
    return network.state_dict()


class Network:
    """The network with its encoder, answering like a scikit-learn classifier."""

    def __init__(self, weights: dict, encoder: ColumnTransformer, labels: pd.Series) -> None:
        self.module = perceptron(weights["0.weight"].shape[1], 20, 1)
        self.module.load_state_dict(weights)
        self.encoder, self.classes_ = encoder, np.array(sorted(labels.unique()), dtype=object)

    @torch.no_grad()
    def predict_proba(self, features: pd.DataFrame) -> Array:
        second = self.module(torch.tensor(self.encoder.transform(features))).sigmoid().numpy()
        return np.hstack([1 - second, second])

    def predict(self, features: pd.DataFrame) -> Array:
        return self.classes_[self.predict_proba(features).argmax(axis=1)]


def fit_network(features: pd.DataFrame, labels: pd.Series, balanced: bool, seed: int) -> Network:
    encoder = fit_encoder(features)
    weights = train_network(encoder.transform(features), labels, balanced, seed)
    return Network(weights, encoder, labels)


def bootstrap_samples(
    features: pd.DataFrame, labels: pd.Series, count: int, seed: int
) -> list[tuple[pd.DataFrame, pd.Series]]:
    """Other tables that the same population might have given: rows drawn with replacement."""
    drawn = np.random.default_rng(seed).integers(len(features), size=(count, len(features)))
    return [(features.iloc[rows], labels.iloc[rows]) for rows in drawn]


def rejected(model: Any, features: pd.DataFrame, target: Any, count: int) -> pd.DataFrame:
    """The first `count` rows that do not get the target outcome. For "opposite", that is any."""
    rows = features[model.predict(features) != target].head(count)
    if len(rows) < 2:
        raise ValueError(
            f"the model gives {target!r} to nearly every test row, so there is nothing to explain"
        )
    return rows


def probability_of(model: Any, rows: pd.DataFrame, wanted: Any) -> Array:
    """The probability of class position `wanted` (one for all rows, or one for each)."""
    if rows.empty:
        return np.empty(0)
    return model.predict_proba(rows)[np.arange(len(rows)), np.asarray(wanted)]
