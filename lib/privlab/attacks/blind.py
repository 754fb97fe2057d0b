"""The blind baseline (Das, Zhang and Tramèr 2024, arXiv 2406.16201), which never sees the model.

If it can tell members from non-members then they differ in kind, say in date or length, and so any
attack may be measuring that difference.
"""

import re
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from privlab.attacks import roc
from privlab.stats import Estimate

FOLDS = 5
# A rarer word, such as a name, would only link one person's texts from fold to fold.
MIN_SHARE, MIN_TEXTS = 0.02, 5
# Folds share their training texts, so their AUC varies more than that of a fixed score does.
# This many tries widen the interval enough to make up for it.
WIDER = 10


def _terms(text: str) -> list[str]:
    """Words and single characters, and a term that every text has."""
    return ["", *re.findall(r"\w{2,}", text), *text]


def auc(texts: Sequence[str], is_member: np.ndarray) -> Estimate:
    """Of a logistic regression on common words and on length, each text being held out once."""
    least = max(MIN_TEXTS, round(MIN_SHARE * len(texts)))
    words = TfidfVectorizer(analyzer=_terms, min_df=least, sublinear_tf=True).fit_transform(texts)
    length = np.log([[len(text) + 1] for text in texts])
    features = sparse.hstack([words, (length - length.mean()) / (4 * length.std() + 1e-9)]).tocsr()
    classifier = LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
    folds = StratifiedKFold(FOLDS)  # in order, since one person's texts tend to lie together
    score = cross_val_predict(classifier, features, is_member, cv=folds, method="decision_function")
    return roc.auc(is_member, score, WIDER)
