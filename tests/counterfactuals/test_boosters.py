"""CatBoost, LightGBM and XGBoost. The oracle is each library's own prediction."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit, softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import make_pipeline

from privlab.counterfactuals import Explainer

pytestmark = pytest.mark.slow  # each test trains a booster

RNG = np.random.default_rng(0)
FLATS = pd.DataFrame(
    {
        "floor area": RNG.uniform(20, 120, 300).round(1).astype("float32"),
        "zone": RNG.choice([10, 20, 70], 300),
        "heating": pd.Categorical(RNG.choice(["oil", "gas", "wood"], 300)),
        "lift": RNG.random(300) < 0.5,
    }
)
RENT = FLATS["floor area"] / 25 + (FLATS["zone"] == 20) + (FLATS["heating"] == "gas")
LABELS = {"binary": (RENT > 3.5) * 1, "multiclass": np.digitize(RENT, [3, 4]), "regression": RENT}
TARGETS = {"binary": 1, "multiclass": 2, "regression": (3.8, None)}
BACKWARDS = FLATS.iloc[:, ::-1]
SMALL = BACKWARDS[RENT < 2.2].head(3)
CAT = {"iterations": 20, "learning_rate": 0.4, "depth": 3, "thread_count": 1, "verbose": 0}
CAT |= {"allow_writing_files": False}
LIGHT = {"n_estimators": 20, "learning_rate": 0.3, "n_jobs": 1, "verbose": -1}
EXTREME = {"n_estimators": 20, "n_jobs": 1, "enable_categorical": True}
CATEGORIES = ["zone", "heating"]


def estimator(library, task):
    kind = "Regressor" if task == "regression" else "Classifier"
    if library == "catboost":
        model = getattr(catboost, f"CatBoost{kind}")(**CAT, cat_features=CATEGORIES)
        return model.fit(FLATS, LABELS[task])
    if library == "lightgbm":
        model = getattr(lightgbm, f"LGBM{kind}")(**LIGHT)
        return model.fit(FLATS, LABELS[task], categorical_feature=CATEGORIES)
    return getattr(xgboost, f"XGB{kind}")(**EXTREME).fit(FLATS, LABELS[task])


def raw_booster(model, library, folder):
    if library == "catboost":
        model.save_model(str(folder / "model"))
        return catboost.CatBoost().load_model(str(folder / "model"))
    if library == "lightgbm":
        return lightgbm.Booster(model_str=model.booster_.model_to_string())
    return model.get_booster()


def explained(model, target, table=BACKWARDS):
    rows = Explainer(model, table).explain(SMALL, target, k=2, budget=400).rows
    assert len(rows) == 6
    assert rows[table.columns].dtypes.equals(table.dtypes)
    return rows[FLATS.columns], rows["score"].to_numpy()


@pytest.mark.parametrize("task", LABELS)
@pytest.mark.parametrize("library", ["catboost", "lightgbm", "xgboost"])
def test_a_booster_accepts_its_rows_whatever_the_order_of_the_columns(library, task, tmp_path):
    model, target = estimator(library, task), TARGETS[task]
    for given in (model, raw_booster(model, library, tmp_path)):
        rows, scores = explained(given, target)
        if task == "regression":
            assert scores == pytest.approx(model.predict(rows))
            assert (scores >= 3.8).all()
        else:
            assert (model.predict(rows) == target).all()
            assert scores == pytest.approx(model.predict_proba(rows)[:, target])


@pytest.mark.parametrize("library", ["catboost", "lightgbm"])
def test_a_boosters_numbered_categories_stay_categories(library):
    explainer = Explainer(estimator(library, "binary"), BACKWARDS)
    options = {"frozen": ["floor area"], "k": 9, "method": "exhaustive"}
    rows = explainer.explain(BACKWARDS.head(20), **options).rows
    assert set(rows["zone"]) == {10, 20, 70}


@pytest.mark.parametrize("library", ["catboost", "lightgbm", "xgboost"])
def test_a_missing_column_is_named_and_a_spare_one_is_left_alone(library):
    model = estimator(library, "binary")
    with pytest.raises(ValueError, match=r"lacks the model's columns \['lift'\]"):
        Explainer(model, FLATS.rename(columns={"lift": "stairs"}))
    table = BACKWARDS.assign(flat=range(300))
    rows = Explainer(model, table).explain(table.loc[SMALL.index], 1, k=1, budget=400).rows
    assert rows["flat"].tolist() == list(SMALL.index)


@pytest.mark.parametrize("wrap", [make_pipeline, lambda model: CalibratedClassifierCV(model, cv=2)])
def test_a_wrapped_booster_gets_its_columns_in_order(wrap):
    numbers = FLATS.drop(columns="heating")
    for inner in (catboost.CatBoostClassifier(**CAT), lightgbm.LGBMClassifier(**LIGHT)):
        model = wrap(inner).fit(numbers, LABELS["multiclass"])
        rows = Explainer(model, numbers.iloc[:, ::-1]).explain(SMALL, 2, k=1, budget=400).rows
        assert model.predict(rows[numbers.columns]).ravel().tolist() == [2, 2, 2]


def test_a_booster_that_was_trained_on_an_array_goes_by_position():
    numbers = FLATS.drop(columns="heating")
    for model in (
        catboost.CatBoostClassifier(**CAT),
        lightgbm.LGBMClassifier(**LIGHT),
        xgboost.XGBClassifier(**EXTREME),
    ):
        model.fit(numbers.to_numpy(float), LABELS["binary"])
        rows = Explainer(model, numbers).explain(SMALL, 1, k=1, budget=400).rows
        assert model.predict(rows[numbers.columns].to_numpy(float)).tolist() == [1, 1, 1]


@pytest.mark.parametrize("objective", ["binary:hinge", "binary:logitraw", "multi:softmax"])
def test_xgboost_objectives_that_give_no_probabilities(objective):
    task = "multiclass" if "multi" in objective else "binary"
    model = xgboost.XGBClassifier(**EXTREME, objective=objective).fit(FLATS, LABELS[task])
    rows, scores = explained(model, TARGETS[task])
    assert (model.predict(rows) == TARGETS[task]).all()
    assert np.isnan(scores).all() == (task == "binary")

    rows, scores = explained(model.get_booster(), TARGETS[task])
    margins = model.predict(rows, output_margin=True)
    if objective == "binary:hinge":
        assert (margins > 0).all()
        assert np.isnan(scores).all()
    else:
        chances = expit(margins) if task == "binary" else softmax(margins, axis=1)[:, 2]
        assert scores == pytest.approx(chances)
