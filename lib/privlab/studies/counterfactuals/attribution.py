"""LIME and SHAP, and how well an explanation lets its reader predict the model nearby."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

from privlab.counterfactuals.feature_space import Array, Space, changed
from privlab.progress import track
from privlab.studies.counterfactuals.evaluation import Evaluator


@dataclass
class Lime:
    """LIME for tables (Ribeiro et al., 2016), with numeric features left undiscretised.

    It describes a category only as "the query's level or not". With `one_hot`, it tells all
    the levels apart, which is more than LIME does.
    """

    space: Space
    query: Array
    one_hot: bool = False

    def __post_init__(self) -> None:
        spread = np.nan_to_num(np.nanstd(self.space.train, axis=0))
        self.spread = np.where(spread > 0, spread, 1)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Numbers scattered around the query's; levels as common as they are in training."""
        train, width = self.space.train, len(self.query)
        levels = train[rng.integers(len(train), size=(count, width)), np.arange(width)]
        numbers = self.space.snap(self.query + rng.normal(size=(count, width)) * self.spread)
        return np.where(self.space.numeric, numbers, levels)

    def _simplify(self, rows: Array) -> Array:
        moves = np.nan_to_num((rows - self.query) / self.spread)
        return np.where(self.space.numeric, moves, ~changed(rows, self.query))

    def _columns(self, rows: Array) -> Array:
        seen = self.space.seen
        levels = [rows[:, [j]] == seen[j] for j in self.space.levels if self.one_hot]
        return np.hstack([self._simplify(rows), *levels])

    def fit(self, rows: Array, probabilities: Array) -> "Lime":
        """A linear fit to the model's answers, in which rows near the query count most."""
        squared = ((self._simplify(rows) - self._simplify(self.query)) ** 2).sum(axis=1)
        weights = np.exp(-squared / (2 * (0.75 * np.sqrt(len(self.query))) ** 2))
        self.line = Ridge().fit(self._columns(rows), probabilities, weights)
        return self

    def predict(self, rows: Array) -> Array:
        return self.line.predict(self._columns(rows))


def attributions(evaluator: Evaluator, label: Any, seed: int) -> pd.DataFrame:
    """One query's LIME weights and SHAP values, a row for each feature."""
    import shap  # takes seconds to import

    space, rng = evaluator.space, np.random.default_rng(seed)
    query = space.encode(evaluator.queries.loc[[label]])[0]
    probability = partial(evaluator.probability, label)
    lime = Lime(space, query)
    rows = lime.sample(5000, rng)
    background = space.train[rng.choice(len(space.train), 50, replace=False)]
    # Up to 11 features every subset is tried. Beyond that, shap samples from NumPy's global state.
    np.random.seed(seed)  # noqa: NPY002
    explainer = shap.KernelExplainer(probability, background)
    values = explainer.shap_values(query, l1_reg=False, silent=True)
    weights = lime.fit(rows, probability(rows)).line.coef_
    return pd.DataFrame({"LIME": weights, "SHAP": values}, space.names)


def nearest_neighbour_guess(space: Space, query: Array, found: Array, rows: Array) -> Array:
    """Guess "accepted" for the rows that are nearer to a counterfactual than to the query."""
    known = np.vstack([query, found])
    return space.distance(rows[:, None], known).round(10).argmin(axis=1) > 0


def neighbourhood(space: Space, query: Array, radius: float, rng: np.random.Generator) -> Array:
    """1,000 rows: numbers within `radius` MADs of the query's, and any levels."""
    rows = space.snap(query + rng.uniform(-radius, radius, (1000, len(query))) * space.mad)
    for j in space.levels:
        rows[:, j] = rng.choice(space.seen[j], len(rows))
    return rows


def f1_score(guess: Array, truth: Array) -> float:
    """F1 for the accepted class. Undefined where the model accepts none of the rows."""
    return 2 * (guess & truth).sum() / (guess.sum() + truth.sum()) if truth.any() else np.nan


def best_rows(
    space: Space, query: Array, candidates: Array, k: int, rows: Array, truth: Array
) -> Array:
    """The gold standard: the k `candidates` from which the reader best guesses the rows' `truth`.

    Each round replaces the oldest choice by whichever row then gives the highest F1.
    """
    chosen: list[int] = []
    to_query = space.distance(rows, query).round(10)[:, None]
    wins = space.distance(rows[:, None], candidates).round(10) < to_query  # (rows, candidates)
    for _ in range(3 * k if len(candidates) and truth.any() else 0):
        chosen = chosen[len(chosen) - k + 1 :] if len(chosen) == k else chosen
        guesses = wins | wins[:, chosen].any(axis=1, keepdims=True)
        chosen.append(int((guesses[truth].sum(0) / (guesses.sum(0) + truth.sum())).argmax()))
    return candidates[chosen]


def boundary_fidelity(
    evaluator: Evaluator, found: pd.DataFrame, count: int, radii: tuple[float, ...], seed: int
) -> pd.DataFrame:
    """For each of the first `count` queries and each radius, the F1 of each way to guess."""
    space, rng, scores = evaluator.space, np.random.default_rng(seed), []
    queries = evaluator.queries.head(count)
    pairs = list(zip(queries.index, space.encode(queries), strict=True))
    for label, query in track(pairs, "neighbourhoods"):
        probability = partial(evaluator.probability, label)
        own = space.encode(found[found["query"] == label])
        plain, one_hot = Lime(space, query), Lime(space, query, one_hot=True)
        sample = plain.sample(5000, rng)
        probabilities = probability(sample)
        plain.fit(sample, probabilities)
        one_hot.fit(sample, probabilities)
        known = neighbourhood(space, query, radii[0], rng)
        tried = np.vstack([neighbourhood(space, query, radius, rng) for radius in radii])
        tried = rng.permutation(np.where(rng.random(tried.shape) < 0.4, query, tried))
        valid = np.vstack([own, tried[probability(tried) > 0.5][:300]])
        best = best_rows(space, query, valid, max(len(own), 1), known, probability(known) > 0.5)
        for radius in radii:
            rows = neighbourhood(space, query, radius, rng)
            guesses = {
                "dice_published": nearest_neighbour_guess(space, query, own, rows),
                "best_rows": nearest_neighbour_guess(space, query, best, rows),
                "lime": plain.predict(rows) > 0.5,
                "lime@one_hot": one_hot.predict(rows) > 0.5,
                "always_yes": np.ones(len(rows), dtype=bool),
            }
            truth = probability(rows) > 0.5
            scores.append({"radius": radius} | {n: f1_score(g, truth) for n, g in guesses.items()})
    return pd.DataFrame(scores)
