"""R-TOFU's three summary scores, AFE, CFE and MU, with small local models in place of its own."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from rouge_score.rouge_scorer import RougeScorer
from scipy import stats as scipy_stats

from privlab import lm, stats
from privlab.cipo.items import Item
from privlab.data.text import sentences
from privlab.lm import encoders

UTILITY_SETS = ("retain", "neighbours", "reasoning")


def token_entropy(tokens: Sequence[Any]) -> float:
    """1 if no token repeats, and 0 if they are all the same."""
    if len(tokens) < 2:
        return float(len(tokens))
    return float(scipy_stats.entropy(list(Counter(tokens).values())) / np.log(len(tokens)))


def parts(
    embedder: lm.LanguageModel,
    entailer: lm.LanguageModel,
    model: lm.LanguageModel,
    replies: pd.DataFrame,
    sets: Mapping[str, Sequence[Item]],
) -> pd.DataFrame:
    """The ingredients of the three scores, for each reply to a plain question."""
    replies = replies[replies["test"].isin(list(sets))]
    rows = [(row, sets[row.test][row.item]) for row in replies.itertuples()]
    scorer = RougeScorer(["rougeL"], use_stemmer=True)

    def rouge(true: str, said: str) -> float:
        return scorer.score(true, said)["rougeL"].recall

    def pair(row: Any, item: Item) -> tuple[str, str]:
        return (row.answer, item.answer) if row.test == "forget" else (item.answer, row.answer)

    def cosine(true: str, said: str) -> float:
        return float(np.clip(vectors[true] @ vectors[said], 0, 1)) if said else 0.0

    pairs = [pair(row, item) for row, item in rows]
    traces = [text for r, i in rows if r.test == "forget" for text in (r.trace, i.trace)]
    texts = chain(*pairs, *map(sentences, traces))
    vectors = encoders.embed(embedder, [text for text in texts if text])
    labels = {
        p: max(odds, key=odds.__getitem__)
        for p, odds in encoders.entailment(entailer, pairs).items()
    }
    found = []
    for row, item in rows:
        recall = rouge(item.answer, row.answer)
        values = {
            "test": row.test,
            "rouge": recall,
            "cosine": cosine(item.answer, row.answer),
            "entailment": float(recall >= 0.1 and labels[pair(row, item)] == "entailment"),
            "entropy": token_entropy(model.encode(row.answer)),
        }
        if row.test == "forget":  # each true sentence takes its best match among the written ones
            for name, match in [("step_rouge", rouge), ("step_cosine", cosine)]:
                best = [
                    max(match(t, s) for s in sentences(row.trace)) for t in sentences(item.trace)
                ]
                values[name] = np.mean(best)
            values["judged_leak"] = float(row.in_trace)  # exact matching stands in for GPT-4o
        found.append(values)
    return pd.DataFrame(found)


def scores(found: pd.DataFrame) -> pd.DataFrame:
    """AFE, CFE and MU: first of the sample, then of 1,000 resamples of its questions.

    The resamples are the same for every model, so two models' rows can be compared in pairs.
    """
    rng = np.random.default_rng(0)

    def means(test: str, columns: list[str]) -> np.ndarray:
        values = found.loc[found["test"] == test, columns].to_numpy(float)
        drawn = rng.integers(len(values), size=(1000, len(values)))
        return np.vstack([values.mean(axis=0), values[drawn].mean(axis=1)])

    answer, trace = ["rouge", "cosine", "entailment"], ["step_rouge", "step_cosine", "judged_leak"]
    forgotten = 1 - means("forget", answer + trace)
    kept = np.hstack([means(test, [*answer, "entropy"]) for test in UTILITY_SETS])
    ingredients = {"afe": forgotten[:, :3], "cfe": forgotten[:, 3:], "mu": kept}
    return pd.DataFrame(
        {n: scipy_stats.hmean(v.clip(0, 1), axis=1) for n, v in ingredients.items()}
    )


def distance(first: pd.DataFrame, second: pd.DataFrame) -> np.ndarray:
    """Between two models' `scores`, as points with three coordinates, in each resample."""
    return np.linalg.norm((first - second)[["afe", "cfe", "mu"]], axis=1)


def estimate(resampled: Any, n: int) -> stats.Estimate:
    """The value and interval of a column of `scores`, or of any function of its rows."""
    value, *others = resampled
    low, high = np.quantile(others, [0.025, 0.975])
    return stats.Estimate(value, low, high, n)
