"""The kinds of model, target and column that an Explainer takes."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

from privlab.counterfactuals import Explainer

LINE = pd.DataFrame({"x": range(11)})


@pytest.fixture(scope="module")
def pipeline(people, bank):
    encoder = make_column_transformer(
        (OneHotEncoder(), ["school", "town"]), remainder="passthrough"
    )
    labels = np.where(bank.approves(people), "yes", "no")
    return make_pipeline(encoder, LogisticRegression(max_iter=999)).fit(people, labels)


@pytest.mark.slow
def test_opposite_reverses_each_querys_own_label(pipeline, people):
    queries = people.head(10)
    rows = Explainer(pipeline, people).explain(queries, "opposite", k=2).rows
    assert list(rows) == ["query", *people, "score", "cost", "plausibility"]
    assert set(pipeline.predict(queries)) == {"yes", "no"}
    assert (pipeline.predict(rows[people.columns]) != pipeline.predict(queries).repeat(2)).all()
    assert rows["score"].to_numpy() == pytest.approx(pipeline.predict_proba(rows).max(axis=1))


def test_a_query_that_needs_no_change_says_so(pipeline, people):
    accepted = people[pipeline.predict(people) == "yes"].iloc[0]
    result = Explainer(pipeline, people).explain(accepted, "yes")
    assert result.rows.empty
    assert "already" in result.status["reason"][0]


def test_the_model_always_sees_its_training_columns_and_dtypes(people, refused, bank):
    seen = []

    def model(rows):
        seen.append(list(rows.dtypes.items()))
        return bank.approves(rows)

    untidy = refused.astype(object).assign(note="ignored").iloc[:, ::-1]
    rows = Explainer(model, people).explain(untidy, True).rows
    assert len(rows) == 24
    assert all(dtypes == list(people.dtypes.items()) for dtypes in seen)
    assert rows[people.columns].dtypes.equals(people.dtypes)


@pytest.mark.parametrize(
    ("threshold", "least"), [(None, 6), (0.5, 6), (0.7, 7), (0.71, 8), (1, 10)]
)
def test_a_threshold_is_exact_and_a_tie_is_not_valid(threshold, least):
    explainer = Explainer(lambda rows: rows["x"] / 10, LINE)
    rows = explainer.explain(LINE.head(1), 1, threshold=threshold, robust=False).rows
    assert rows["x"].min() == least


def test_a_low_threshold_replaces_the_decision_rule():
    explainer = Explainer(lambda rows: rows["x"] / 10, LINE)
    assert explainer.explain(LINE.head(1), 1, threshold=0.3).rows["x"].tolist() == [3, 4, 5, 6]


def test_a_functions_labels_may_be_renamed_and_a_misspelt_one_is_pointed_out():
    renamed = Explainer(lambda rows: (rows["x"] > 6).astype(int), LINE, classes=["no", "yes"])
    assert renamed.explain(LINE.head(1), "yes", k=1).rows["x"].tolist() == [7]
    words = Explainer(lambda rows: np.where(rows["x"] > 6, "yes", "no"), LINE)
    assert "never 'Yes'" in words.explain(LINE.head(1), "Yes").status["reason"][0]


@pytest.mark.parametrize(("bounds", "least"), [((-10, 900), 16), ((12, None), 16), ((20, 30), 20)])
def test_a_range_may_leave_the_training_data_but_not_the_dtype(bounds, least):
    table = LINE.astype("uint8")
    result = Explainer(lambda rows: rows["x"] > 15, table).explain(
        table.head(1), 1, ranges={"x": bounds}
    )
    assert result.rows["x"].min() == least


def test_a_single_precision_value_at_the_end_of_a_range_is_inside_it():
    table = LINE.assign(share=np.float32(0.3))
    explainer = Explainer(lambda rows: rows["x"] > 6, table)
    result = explainer.explain(table.head(1), 1, frozen="share", ranges={"share": (0.1, 0.3)})
    assert len(result.rows) == 4


@pytest.mark.slow
def test_wachter_comes_back_to_the_boundary():
    table, layer = pd.DataFrame({"x": range(100)}), torch.nn.Linear(1, 1)
    layer.load_state_dict({"weight": torch.tensor([[0.1]]), "bias": torch.tensor([-5.0])})
    rows = Explainer(layer, table).explain(table.iloc[10], 1, 4, "wachter", threshold=0.9).rows
    assert 72 <= rows["x"].min() <= 75  # the logit of 0.9 is 2.197


def test_an_estimators_own_decision_rule_counts():
    strict = FixedThresholdClassifier(LogisticRegression(), threshold=0.97).fit(LINE, LINE["x"] > 4)
    rows = Explainer(strict, LINE).explain(LINE.head(1), True, k=1, robust=False).rows
    assert rows["x"].tolist() == [LINE["x"][strict.predict(LINE)].min()]


@pytest.mark.parametrize("estimator", [LogisticRegression(max_iter=999), SVC()])
def test_one_of_several_classes(estimator):
    iris = load_iris(as_frame=True)
    model = estimator.fit(iris.data, iris.target_names[iris.target])
    explainer = Explainer(model, iris.data)
    rows = explainer.explain(iris.data.head(3), "versicolor").rows
    assert model.predict(rows[iris.data.columns]).tolist() == ["versicolor"] * 12
    with pytest.raises(ValueError, match="needs two classes"):
        explainer.explain(iris.data.head(3))


def test_a_regression_lands_in_its_interval():
    model = LinearRegression().fit(LINE, 3 * LINE["x"])
    result = Explainer(model, LINE).explain(LINE.head(1), (14, 22))
    assert result.rows["x"].tolist() == [5, 6, 7]
    assert "tried every permitted row" in result.status["reason"][0]


@pytest.mark.parametrize(("outputs", "target"), [(3, 2), (1, (0.6, 0.7))])
@pytest.mark.slow
def test_every_method_handles_several_classes_and_regression(method, outputs, target):
    table = pd.DataFrame(np.random.default_rng(0).random((500, 3)).round(1), columns=list("abc"))
    layer = torch.nn.Linear(3, outputs, bias=False)
    layer.weight.data = 5 * torch.eye(3) if outputs == 3 else torch.tensor([[0.52, 0.31, 0]])
    query = pd.DataFrame({"a": [0.6], "b": 0.2, "c": 0.1})
    rows = Explainer(layer, table).explain(query, target, 2, method).rows
    assert len(rows) == 2
    if outputs == 3:
        assert (rows["c"] > rows[["a", "b"]].max(axis=1)).all()
    else:
        assert (0.52 * rows["a"] + 0.31 * rows["b"]).between(0.6, 0.7).all()


@pytest.mark.slow
def test_a_module_is_left_as_it_was():
    module = torch.nn.Sequential(torch.nn.Dropout(0.9), torch.nn.Linear(1, 1))
    module[1].load_state_dict({"weight": torch.ones(1, 1), "bias": torch.tensor([-4.5])})
    assert Explainer(module, LINE).explain(LINE.head(1), 1, 1, "dice", robust=False).rows[
        "x"
    ].tolist() == [5]
    assert module[0].training
    assert module[1].weight.grad is None


@pytest.mark.parametrize("solver", ["search", "spheres", "nearest"])
def test_missing_values_pass_through(solver):
    table = pd.DataFrame(
        {"x": np.arange(200) % 10, "gap": np.where(np.arange(200) % 3, 1.5, np.nan)}
    )
    model = HistGradientBoostingClassifier(max_iter=10).fit(table, table["x"] > 6)
    rows = Explainer(model, table).explain(table.head(1), True, 1, solver).rows
    assert rows["x"].tolist() == [7]
    assert rows["gap"].isna().all()


def test_awkward_columns():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "gain": np.where(rng.random(3000) < 0.9, 0, rng.integers(1, 90_000, 3000)),  # MAD is 0
            "street": rng.integers(1500, size=3000).astype(str),
            "score": pd.array(rng.integers(3, size=3000), "Int64"),
            "owner": rng.random(3000) < 0.5,
            "constant": 1.0,
        }
    )
    explainer = Explainer(
        lambda rows: (rows["gain"] > 5000) | rows["street"].str.endswith("77"), table
    )
    query = table.head(1).assign(gain=0, street="never seen")
    result = explainer.explain(query, True, k=3)
    assert result.status["found"][0] == 3
    assert list(result.rows)[-3] == "score_"
    nearest = explainer.explain(query, True, k=1, frozen=["street"]).rows
    assert 5000 < nearest["gain"][0] < 5500
    assert nearest["street"][0] == "never seen"


def test_gradient_methods_say_why_they_cannot_run(pipeline, people, bank, refused):
    with pytest.raises(ValueError, match="need a torch module"):
        Explainer(pipeline, people).explain(refused, "yes", method="dice")
    squared = Explainer(bank, people, encode=lambda rows: bank.encode(rows) ** 2 / 40)
    with pytest.raises(ValueError, match="only scales and one-hot"):
        squared.explain(refused, method="dice")
