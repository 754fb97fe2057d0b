"""Checks of edge scores against what they estimate: exact patching."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from privlab import lm
from privlab.patch import Pair, circuits
from privlab.progress import track

SHARES = (0.01, 0.02, 0.05, 0.1, 0.25)  # of the edges, kept in a circuit
METHODS = ("eap", "eap_ig")


def estimates(llm: lm.LanguageModel, weights: lm.Weights, pairs: Sequence[Pair]) -> pd.DataFrame:
    """Every edge's score by both methods."""
    task = circuits.task(llm, weights, pairs)
    tables = zip(METHODS, (task.eap(), task.eap_ig()), strict=True)
    return pd.DataFrame({m: table.set_index(["writer", "reader"])["score"] for m, table in tables})


def against_exact(
    llm: lm.LanguageModel,
    weights: lm.Weights,
    pairs: Sequence[Pair],
    scores: pd.DataFrame,
    each: int,
    seed: int,
) -> pd.DataFrame:
    """With a column `exact`, for `each` edges from each method's top 1% and from all the edges."""
    rng, task = np.random.default_rng(seed), circuits.task(llm, weights, pairs)
    sources = [*(circuits.top(scores[method], 99) for method in METHODS), list(scores.index)]
    edges = sorted({source[i] for source in sources for i in rng.permutation(len(source))[:each]})
    return scores.loc[edges].assign(exact=[task.effect([e]) for e in track(edges, "patching")])


def faithfulness_curves(
    llm: lm.LanguageModel,
    weights: lm.Weights,
    pairs: Sequence[Pair],
    rankings: Mapping[str, pd.Series],
) -> pd.DataFrame:
    """For each share of the edges (a row), the faithfulness of each ranking's top edges."""
    task = circuits.task(llm, weights, pairs)
    curves = {
        name: [task.faithfulness(circuits.top(scores, 100 * (1 - share))) for share in SHARES]
        for name, scores in track(rankings.items(), "patching")
    }
    return pd.DataFrame(curves, index=SHARES)
