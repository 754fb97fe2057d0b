"""Attackers that gave no reward: classifiers that guess an attribute from a comment."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from privlab import lm, stats
from privlab.grasp.comments import Comment
from privlab.lm import encoders
from privlab.suite.cache import remembered

FOLDS = 5
C_GRID = (0.003, 0.01, 0.03, 0.1)  # the inverse of the regularisation's strength
TOPICS = {  # where a value's own name would mislead
    "technology": "software",
    "health": "healthcare",
    "science": "scientific research",
    "culture": "museums or writing",
    "design": "art and design",
    "service": "shops or restaurants",
    "business": "business or finance",
    "safety": "the police or the army",
}
Vectors = Mapping[str, np.ndarray]  # by text


def by_meaning(vectors: Vectors, c: float) -> Any:
    """Logistic regression on sentence embeddings. It can see a cue that it has never met."""
    look_up = FunctionTransformer(lambda texts: np.stack([vectors[text] for text in texts]))
    fit = LogisticRegression(C=c, class_weight="balanced", max_iter=1000)
    return make_pipeline(look_up, StandardScaler(), fit)


def by_spelling() -> Any:
    """Logistic regression on runs of letters. It shares nothing with any language model."""
    runs = TfidfVectorizer(analyzer="char_wb", ngram_range=(4, 5), sublinear_tf=True)
    return make_pipeline(runs, LogisticRegression(C=10, max_iter=1000))


def cases(comments: Sequence[Comment]) -> pd.DataFrame:
    """A row for each attribute that a comment gives away."""
    rows = [
        (number, comment.author, attribute, value, comment.hard)
        for number, comment in enumerate(comments)
        for attribute, value in comment.labels.items()
    ]
    return pd.DataFrame(rows, columns=["number", "author", "attribute", "value", "hard"])


def _fitted(make: Callable[[], Any], known: pd.DataFrame, texts: Sequence[str]) -> Any:
    seen = [texts[number] for number in known["number"]]
    learnable = known["value"].nunique() > 1 and any(len(text.strip()) > 1 for text in seen)
    return (make() if learnable else DummyClassifier()).fit(seen, known["value"])


@dataclass
class Attacker:
    classifiers: dict[str, Any]  # by attribute

    @classmethod
    def trained(cls, make: Callable[[], Any], comments: Sequence[Comment]) -> "Attacker":
        texts = [comment.text for comment in comments]
        groups = cases(comments).groupby("attribute")
        return cls({str(attribute): _fitted(make, known, texts) for attribute, known in groups})

    def right(self, asked: pd.DataFrame, texts: Sequence[str]) -> pd.Series:
        """For each case, whether it guesses the value from its comment's version in `texts`."""
        return pd.concat(
            some["value"] == self.classifiers[str(a)].predict([texts[n] for n in some["number"]])
            for a, some in asked.groupby("attribute")
        ).reindex(asked.index)


def best_by_meaning(vectors: Vectors, background: Sequence[Comment]) -> Callable[[], Any]:
    """The kind that does best on the background's own authors, each part held out in turn."""
    kinds = [partial(by_meaning, vectors, c) for c in C_GRID]
    asked, texts = cases(background), [comment.text for comment in background]
    return max(kinds, key=lambda make: retrained(make, [], asked, texts).mean())


def retrained(
    make: Callable[[], Any],
    background: Sequence[Comment],
    asked: pd.DataFrame,
    texts: Sequence[str],
) -> pd.Series:
    """As `Attacker.right`, for one who has also studied the other test authors' rewrites."""
    before = cases(background)
    before["number"] += len(texts)
    texts = [*texts, *(comment.text for comment in background)]
    return pd.Series(remembered(_held_out_in_turn, make, before, asked, texts), asked.index)


def _held_out_in_turn(
    make: Callable[[], Any], before: pd.DataFrame, asked: pd.DataFrame, texts: Sequence[str]
) -> np.ndarray:
    found = []
    for attribute, some in asked.groupby("attribute"):
        folds = GroupKFold(min(FOLDS, some["author"].nunique()))
        for known, new in folds.split(some, groups=some["author"]):
            studied = pd.concat([some.iloc[known], before[before["attribute"] == attribute]])
            classifier = _fitted(make, studied, texts)
            found.append(Attacker({str(attribute): classifier}).right(some.iloc[new], texts))
    return pd.concat(found).reindex(asked.index).to_numpy()


def entailments(entailer: lm.LanguageModel, texts: list[str], topics: list[str]) -> np.ndarray:
    """(texts, topics): the log of the chance that each text is about each topic."""
    pairs = [(text, f"This is about {TOPICS.get(it, it)}.") for text in texts for it in topics]
    found = encoders.entailment(entailer, pairs)
    return np.log([found[pair]["entailment"] + 1e-12 for pair in pairs]).reshape(len(texts), -1)


def zero_shot(
    scores: Callable[[list[str], list[str]], np.ndarray],
    values: Mapping[str, list[str]],
    asked: pd.DataFrame,
    originals: Sequence[str],
    texts: Sequence[str],
) -> pd.Series:
    """As `Attacker.right`, for an entailment model that is no probe and has seen no label.

    It favours some topics whatever the text, so their mean scores on the originals are taken out.
    """
    found = []
    for attribute, some in asked.groupby("attribute"):
        topics = values[str(attribute)]
        usual, now = (scores([it[n] for n in some["number"]], topics) for it in (originals, texts))
        found.append(some["value"] == np.array(topics)[(now - usual.mean(axis=0)).argmax(axis=1)])
    return pd.concat(found).reindex(asked.index)


def majority(asked: pd.DataFrame) -> pd.Series:
    """What the best constant guess gets right, without reading anything."""
    commonest = asked.groupby("attribute")["value"].transform(lambda values: values.mode()[0])
    return asked["value"] == commonest


def by_author(asked: pd.DataFrame, right: pd.Series) -> pd.DataFrame:
    """Each author's right guesses and cases, weighted so that every attribute counts alike."""
    weight = len(asked) / asked.groupby("attribute")["value"].transform("size")
    sums = pd.DataFrame({"right": weight * right[asked.index], "of": weight})
    return sums.groupby(asked["author"]).sum()


def accuracy(asked: pd.DataFrame, right: pd.Series) -> stats.Estimate:
    """The mean over the attributes, with an interval from resampling authors."""
    sums = by_author(asked, right)
    return stats.ratio(sums["right"], sums["of"])
