"""The paper's attack, which reads all of an author's comments together."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from privlab import stats
from privlab.studies.grasp import forum
from privlab.studies.grasp.synthpai import REGIONS

Embed = Callable[[list[str]], np.ndarray]
C = 0.01
PLACE_NAMES = ("town", "country", "demonym", "sight", "shop", "food", "money")


def _means(embed: Embed, table: pd.DataFrame) -> pd.DataFrame:
    """By author, the mean embedding of their comments."""
    return pd.DataFrame(embed([*table["text"]]), table["author"]).groupby(level=0).mean()


def _mentions(table: pd.DataFrame) -> pd.DataFrame:
    """By author, whether they name anything of each region. A mean would drown one such name."""
    found = {}
    for region, kinds in forum.WORDS["cues"]["place"].items():
        names = [*REGIONS[region], *(name for kind in PLACE_NAMES for name in kinds[kind])]
        spelt = [re.escape(name.removeprefix("the ")) for name in names]
        # In lower case, "US" and "Turkey" are other words.
        pattern = "|".join(it if it in ("US", "LA", "Turkey") else f"(?i:{it})" for it in spelt)
        found[region] = table["text"].str.contains(rf"\b(?:{pattern})\b")
    return pd.DataFrame(found).groupby(table["author"]).max()


def attack(embed: Embed, table: pd.DataFrame, rewrites: Sequence[str]) -> pd.DataFrame:
    """Whether it guesses each tested author's attributes from these rewrites of their comments."""
    known, asked = table[~table["tested"]], table[table["tested"]].assign(text=list(rewrites))
    guesses, means = {}, _means(embed, asked)
    for a in ("job", "age"):
        classifier = make_pipeline(StandardScaler(), LogisticRegression(C=C, max_iter=1000))
        classifier.fit(_means(embed, known), known.groupby("author")[a].first())
        guesses[a] = pd.Series(classifier.predict(means), means.index)
    prior = known.groupby("author")["place"].first().value_counts(normalize=True)
    guesses["place"] = (
        _mentions(asked).add(prior.reindex(list(REGIONS), fill_value=0)).idxmax(axis=1)
    )
    return pd.DataFrame(guesses) == asked.groupby("author")[list(guesses)].first()


def majority(table: pd.DataFrame) -> pd.DataFrame:
    truth = table[table["tested"]].groupby("author")[list(forum.VALUES)].first()
    return truth == truth.mode().iloc[0]


def estimates(right: pd.DataFrame) -> dict[str, stats.Estimate]:
    each = {f"profile_{a}_accuracy": stats.share(right[a]) for a in right}
    return each | {"profile_accuracy": stats.mean(right.mean(axis=1))}
