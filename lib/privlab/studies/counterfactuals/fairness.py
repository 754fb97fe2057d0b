"""A generated world whose causes are known, and two tests of a predictor's fairness in it."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, LogisticRegression

from privlab.counterfactuals.feature_space import Array

Predictor = Callable[[pd.DataFrame], Array]
SCORES = ["test", "interview"]


def draw_background(count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Everything about a person that their group does not cause (U)."""
    spreads = {"ability": 1, "test_luck": 0.5, "interview_luck": 0.5, "hiring_luck": 1}
    return pd.DataFrame({name: rng.normal(0, sd, count) for name, sd in spreads.items()})


def world(background: pd.DataFrame, group: Array) -> pd.DataFrame:
    """What happens to these people if they belong to these groups (A)."""
    test = background["ability"] + 1.0 * group + background["test_luck"]
    interview = background["ability"] + 0.5 * group + background["interview_luck"]
    hired = test + interview + background["hiring_luck"] > 0.75
    return pd.DataFrame({"group": group, "test": test, "interview": interview, "hired": hired})


def fit_predictors(people: pd.DataFrame) -> dict[str, Predictor]:
    """Three logistic regressions that differ only in what they are shown."""
    effect = LinearRegression().fit(people[["group"]], people[SCORES])

    def fit(view: Callable[[pd.DataFrame], pd.DataFrame]) -> Predictor:
        model = LogisticRegression().fit(view(people), people["hired"])
        return lambda rows: model.predict(view(rows))

    return {
        "aware": fit(lambda rows: rows[["group", *SCORES]]),
        "unaware": fit(lambda rows: rows[SCORES]),
        "residual": fit(lambda rows: rows[SCORES] - effect.predict(rows[["group"]])),
    }


def audit(predict: Predictor, background: pd.DataFrame, group: Array) -> pd.DataFrame:
    """For each person: is the decision right, and does it change under each kind of "what if"?"""
    actual = world(background, group)
    decision = predict(actual)
    relabelled = actual.assign(group=1 - group)  # another box ticked on the same form
    reborn = world(background, 1 - group)  # the same person, with the other group's life
    return pd.DataFrame(
        {
            "accuracy": decision == actual["hired"],
            "flip_rate": predict(relabelled) != decision,
            "causal_change": predict(reborn) != decision,
        }
    )
