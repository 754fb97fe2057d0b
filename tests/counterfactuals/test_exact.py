"""The solver's proofs. The oracle tries every row with the model itself, and prices it afresh."""

import itertools

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.svm import LinearSVC

from privlab.counterfactuals import Exact, Explainer, Search

pytestmark = pytest.mark.slow

VALUES = {
    "age": np.arange(20, 36),
    "years": np.arange(0, 22),
    "pay": np.arange(10, 22) * 1000,
    "loan": np.arange(2, 12) * 500,
    "home": ["board", "own", "rent"],
}
NUMBERS = ["age", "years", "pay", "loan"]
DERIVED = {
    "none": None,
    "ratio": lambda t: (t["loan"] / t["pay"]).round(2),
    "unrounded": lambda t: t["loan"] / t["pay"],
    "difference": lambda t: t["pay"] - t["loan"],
    "product": lambda t: t["pay"] * t["loan"] / 1000,
}


def completed(table, derived):
    table = table[table["years"] <= table["age"] - 14]
    table = table.astype({"home": pd.CategoricalDtype(VALUES["home"])}).reset_index(drop=True)
    return table.assign(extra=DERIVED[derived](table)) if DERIVED[derived] else table


def sample(derived, classes=2):
    rng = np.random.default_rng(0)
    drawn = pd.DataFrame({name: rng.choice(values, 1500) for name, values in VALUES.items()})
    table = completed(drawn, derived)
    merit = table["years"] / 8 - 9 * table["loan"] / table["pay"] + (table["home"] == "own")
    merit += rng.normal(0, 0.4, len(table))
    return table, np.digitize(merit, [-0.8, 0.2][-classes + 1 :]) if classes else merit


def encoded(final, numbers=None):
    steps = make_column_transformer(
        (OneHotEncoder(), ["home"]), remainder=numbers or StandardScaler()
    )
    return make_pipeline(steps, final)


SMALL = {"n_estimators": 12, "max_depth": 4, "random_state": 0}
MODELS = {
    "logistic": lambda: encoded(LogisticRegression()),
    "curved": lambda: encoded(LogisticRegression(max_iter=999), FunctionTransformer(np.log1p)),
    "forest": lambda: encoded(ensemble.RandomForestClassifier(8, random_state=0)),
    "boosting": lambda: encoded(ensemble.GradientBoostingClassifier(**SMALL)),
    "histograms": lambda: ensemble.HistGradientBoostingClassifier(max_iter=12, max_depth=4),
    "lightgbm": lambda: lightgbm.LGBMClassifier(**SMALL, verbose=-1, n_jobs=1, max_cat_to_onehot=1),
    "xgboost": lambda: xgboost.XGBClassifier(**SMALL, enable_categorical=True, n_jobs=1),
    "catboost": lambda: encoded(
        catboost.CatBoostClassifier(
            **SMALL, learning_rate=0.3, verbose=0, thread_count=1, allow_writing_files=False
        )
    ),
}


@pytest.fixture(autouse=True)
def unaided(monkeypatch):
    """The search finds nothing, so that the solver has to do it all."""

    def nothing(self, task):
        yield from ()
        return task.hits()

    monkeypatch.setattr(Search, "search", nothing)


def cheapest(table, derived, query, is_hit, rise=1, keep=lambda rows, query: slice(None)):
    every = completed(pd.DataFrame(itertools.product(*VALUES.values()), columns=[*VALUES]), derived)
    hits = every[is_hit(every)]
    mad = (table[NUMBERS] - table[NUMBERS].median()).abs().median()
    found = []
    for _, own in query.iterrows():
        rows = hits[keep(hits, own)]
        change = rows[NUMBERS] - own[NUMBERS].astype(float)
        parts = change.abs() / mad / (table.shape[1] - 1) + (change != 0) / 4
        parts["years"] *= np.where(change["years"] > 0, rise, 1)
        found.append((parts.sum(axis=1) + 1.25 * (rows["home"] != own["home"])).min())
    return np.nan_to_num(found, nan=np.inf)


def assert_proved(result, expected):
    assert result.status["lower_bound"].tolist() == pytest.approx(expected)
    assert result.rows["cost"].tolist() == pytest.approx(expected[np.isfinite(expected)])
    assert result.status["optimal"].tolist() == np.isfinite(expected).tolist()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", MODELS)
def test_the_optimum_of_each_kind_of_model(kind, classes):
    table, labels = sample("none", classes)
    model, target = MODELS[kind]().fit(table, labels), classes - 1
    queries = table[model.predict(table).ravel() == 0].head(3)
    result = Explainer(model, table).explain(queries, target, 1, "exact")

    def is_hit(rows):
        chances = model.predict_proba(rows)
        share = chances[:, -1] / (chances[:, -1] + chances[:, :-1].max(axis=1))
        return share >= result.status["aim"][0] - 1e-9

    assert_proved(result, cheapest(table, "none", queries, is_hit))


@pytest.mark.parametrize("derived", ["ratio", "unrounded", "difference", "product"])
@pytest.mark.parametrize("kind", ["lightgbm", "forest"])
def test_the_optimum_with_a_derived_column_weights_and_constraints(kind, derived):
    table, labels = sample(derived)
    model = MODELS[kind]().fit(table, labels)
    queries = table[model.predict(table) == 0].head(5)
    options = {"frozen": "home", "max_delta": {"loan": 1000, "years": 6}, "max_changes": 2}
    result = Explainer(model, table).explain(
        queries, 1, 1, "exact", threshold=0.6, weights={"years": {"increase": 3}}, **options
    )

    def keep(rows, own):
        near = ((rows["loan"] - own["loan"]).abs() <= 1000) & (
            abs(rows["years"] - own["years"]) <= 6
        )
        near &= rows["extra"].between(table["extra"].min(), table["extra"].max())
        return (
            near
            & (rows["home"] == own["home"])
            & ((rows[NUMBERS] != own[NUMBERS]).sum(axis=1) <= 2)
        )

    expected = cheapest(
        table, derived, queries, lambda t: model.predict_proba(t)[:, 1] >= 0.6, 3, keep
    )
    assert np.isfinite(expected).any()
    assert_proved(result, expected)


@pytest.mark.parametrize("derived", ["ratio", "difference"])
def test_a_linear_model_with_a_derived_column(derived):
    table, labels = sample(derived)
    model = encoded(LinearSVC()).fit(table, labels)
    queries = table[model.predict(table) == 0].head(4)
    result = Explainer(model, table).explain(queries, 1, 1, "exact")
    assert_proved(result, cheapest(table, derived, queries, lambda rows: model.predict(rows) == 1))


@pytest.mark.parametrize("final", [LinearRegression(), ensemble.GradientBoostingRegressor(**SMALL)])
def test_a_regression(final):
    table, merit = sample("none", classes=0)
    model = encoded(final).fit(table, merit)
    queries = table[model.predict(table) < -1].head(3)
    result = Explainer(model, table).explain(queries, (0.1, 0.3), 1, "exact")
    expected = cheapest(table, "none", queries, lambda rows: abs(model.predict(rows) - 0.2) <= 0.1)
    assert_proved(result, expected)


@pytest.mark.parametrize("kind", ["histograms", "lightgbm", "xgboost"])
def test_a_missing_value_may_stay_or_be_filled(kind):
    table, labels = sample("none")
    table["loan"] = table["loan"].mask(table.index % 5 == 0)
    model = MODELS[kind]().fit(table, labels)
    queries = table[(model.predict(table) == 0) & table["loan"].isna()].head(3)
    explainer, options = Explainer(model, table), {"threshold": 0.55, "frozen": ["age", "home"]}
    tried = explainer.explain(queries, 1, 1, "exhaustive", **options).status["lower_bound"]
    assert_proved(explainer.explain(queries, 1, 1, "exact", **options), tried.to_numpy())


def test_it_proves_that_there_is_no_recourse():
    table, labels = sample("none")
    model = MODELS["logistic"]().fit(table, labels)
    worst = table.iloc[[model.predict_proba(table)[:, 1].argmin()]]
    status = (
        Explainer(model, table).explain(worst, 1, 2, "exact", max_changes=1, frozen="loan").status
    )
    assert status["lower_bound"].tolist() == [np.inf]
    assert "proved that no permitted row" in status["reason"][0]


def test_what_it_cannot_express_or_finish_is_not_called_optimal():
    table, labels = sample("none")
    model = MODELS["forest"]().fit(table, labels)
    explainer, queries = Explainer(model, table), table[model.predict(table) == 0].head(3)
    best = explainer.explain(queries, 1, 1, "exact", threshold=0.5).rows["cost"]
    barred = explainer.explain(queries, 1, 1, "exact", threshold=0.5, predicate=lambda row: False)
    hurried = explainer.explain(queries, 1, 1, Exact(time_limit=0.001), threshold=0.5)
    for status in (barred.status, hurried.status):
        assert not status["optimal"].any()
        assert (status["lower_bound"] <= best + 1e-6).all()


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (encoded(KNeighborsClassifier()), "neither linear nor"),
        (
            encoded(LogisticRegression(), make_pipeline(StandardScaler(), PolynomialFeatures())),
            "mixes",
        ),
    ],
)
def test_a_model_that_it_cannot_read_is_refused(model, cause):
    table, labels = sample("none")
    with pytest.raises(ValueError, match=cause):
        Explainer(model.fit(table, labels), table).explain(table.head(2), method="exact")
