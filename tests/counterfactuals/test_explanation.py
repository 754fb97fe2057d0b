"""Costs, and the ways to read a result. Every expected value is worked by hand."""

import pickle
import subprocess
import sys

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from privlab.counterfactuals import Dice, Explainer, Wachter

# The MAD of both columns is 3, so a step costs 1/6, on top of 1/4 for the change.
GRID = pd.DataFrame([(a, b) for a in range(11) for b in range(11)], columns=["a", "b"])
MIDDLE = pd.DataFrame({"a": [5], "b": 5})


@pytest.mark.parametrize(
    ("weights", "row", "cost"),
    [
        ({}, [7, 5], 2 / 6 + 1 / 4),
        ({"a": 2}, [5, 2], 3 / 6 + 1 / 4),
        ({"a": {"increase": 9}, "b": 2}, [1, 5], 4 / 6 + 1 / 4),
        ({"a": {"decrease": 0.5}}, [1, 5], (4 / 6 + 1 / 4) / 2),
    ],
)
@pytest.mark.parametrize("solver", ["search", "exhaustive", "nearest"])
def test_weights_choose_the_row_and_give_its_cost(weights, row, cost, solver):
    explainer = Explainer(lambda t: (t["a"] >= 7) | (t["a"] <= 1) | (t["b"] <= 2), GRID)
    rows = explainer.explain(MIDDLE, True, 1, solver, weights=weights).rows
    assert rows[["a", "b", "cost"]].iloc[0].tolist() == pytest.approx([*row, cost])


@pytest.mark.slow
@pytest.mark.parametrize("solver", [Dice(proximity=2), Wachter()], ids=["dice", "wachter"])
def test_weights_steer_a_descent(solver):
    layer = torch.nn.Linear(2, 1)
    layer.load_state_dict({"weight": torch.ones(1, 2), "bias": torch.tensor([-12.5])})
    for dear, other in ("ab", "ba"):
        result = Explainer(layer, GRID).explain(
            MIDDLE, 1, 1, solver, weights={dear: 8}, threshold=0.5
        )
        assert result.changes["feature"].tolist() == [other]


@pytest.mark.parametrize(
    ("weights", "message"),
    [({"a": 0}, "above 0"), ({"a": {"up": 2}}, "unknown direction"), ({"c": 1}, "unknown feature")],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        Explainer(lambda t: t["a"] > 6, GRID).explain(MIDDLE, True, weights=weights)


@pytest.fixture(scope="module")
def advice():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "yearly_pay": rng.integers(10, 60, 300) * 1000,
            "debt": rng.integers(1, 20, 300) * 500.0,
            "<b>": rng.choice(["<i>", "$x$", "Kept Secret"], 300),
        }
    )
    table["burden"] = table["debt"] / table["yearly_pay"]
    queries = pd.DataFrame({"yearly_pay": [20_000, 30_000, 10_000, 50_000], "debt": 9000.0})
    queries = queries.assign(
        **{"<b>": "<i>", "burden": 9000 / queries["yearly_pay"], "sex": [*"ffmm"]}
    )
    explainer = Explainer(
        lambda t: np.where((t["burden"] < 0.2) & (t["<b>"] == "$x$"), "yes", "no"), table
    )
    limits = {"frozen": "debt", "max_delta": {"yearly_pay": 30_000}}
    return explainer.explain(queries.set_axis([*"pqrs"]), "yes", 1, **limits)


def test_a_sentence_for_a_letter(advice):
    assert advice.sentences({"<b>": "plan"}, "We would have lent to you")[0] == (
        "We would have lent to you if your yearly pay had been 46,000 instead of 20,000, and your "
        "plan had been $x$ instead of <i>. As a result, your burden would have been 0.1957 instead "
        "of 0.4500."
    )
    assert advice.sentences()[2].startswith("The decision would have been “yes” if your <b> had")


def test_it_displays_as_changes_only_and_text_stays_text(advice):
    assert "yearly_pay: 20,000 → 46,000; <b>: <i> → $x$; so burden" in repr(advice)
    assert "debt" not in repr(advice)
    assert "– no more are valid" in repr(advice)
    page = advice._repr_html_()
    assert "&lt;b&gt;: &lt;i&gt; → $x$" in page
    assert "<b>" not in page


def test_importance_is_the_share_of_rows_that_act_on_a_feature(advice):
    assert advice.local_importance()["yearly_pay"].to_dict() == {"p": 1, "q": 1, "s": 0}
    expected = {"<b>": 1, "yearly_pay": 2 / 3, "debt": 0, "burden": 0}
    assert advice.global_importance().to_dict() == pytest.approx(expected)


def test_cost_by_group_counts_those_with_no_recourse(advice):
    costs = advice.rows.set_index("query")["cost"]
    for groups in ("sex", [*"ffmm"], pd.Series([*"mmff"], [*"srqp"])):
        audit = advice.cost_by_group(groups)
        assert audit["with_recourse"].to_dict() == {"f": 1, "m": 0.5}
        assert audit["mean_cost"].tolist() == pytest.approx([costs[["p", "q"]].mean(), costs["s"]])
    with pytest.raises(ValueError, match="a value for each query"):
        advice.cost_by_group(["f"])


def test_a_saved_result_holds_no_training_row(advice):
    saved = pickle.dumps(advice)
    assert b"Kept Secret" not in saved
    assert repr(pickle.loads(saved)) == repr(advice)


def test_a_one_hot_group_a_flag_and_a_date_read_as_people_write_them():
    rng = np.random.default_rng(0)
    table = pd.get_dummies(pd.DataFrame({"home": rng.choice(["own", "rent"], 60)}))
    table = table.assign(
        car=rng.random(60) < 0.5, since=rng.permutation(pd.date_range("2024", periods=60))
    )
    query = table.head(1).assign(
        home_own=False, home_rent=True, car=False, since=table["since"].min()
    )
    explainer = Explainer(lambda t: t["home_own"] & t["car"] & (t["since"] > "2024-01-09"), table)
    assert explainer.explain(query, True, 1).changes[
        ["feature", "from", "to"]
    ].to_numpy().tolist() == [
        ["home", "rent", "own"],
        ["car", "no", "yes"],
        ["since", "2024-01-01", "2024-01-10"],
    ]


def test_a_result_with_no_rows_can_still_be_read():
    result = Explainer(lambda t: t["a"] > 99, GRID).explain(MIDDLE, True)
    assert result.changes.empty
    assert result.sentences().empty
    assert result.local_importance().empty
    assert result.cost_by_group("a")["with_recourse"].tolist() == [0]


def test_polars_gives_the_rows_that_pandas_does_and_the_users_code_gets_polars():
    table = GRID.assign(
        kind=np.resize(["x", "y", "z"], 121),
        day=pd.date_range("2024", periods=121)[::-1],
        gap=np.resize([1, np.nan], 121),
    ).assign(peak=lambda t: t[["a", "b"]].max(axis=1))
    theirs = pl.from_pandas(table).cast({"day": pl.Date, "gap": pl.Int8, "kind": pl.Enum([*"xyz"])})

    def model(rows):
        assert rows.schema == theirs.schema
        return rows.select((pl.col("peak") > 7) & (pl.col("kind") == "z")).to_series()

    explainer = Explainer(
        model, theirs, derived={"peak": lambda t: t.select("a", "b").max_horizontal()}
    )
    found = explainer.explain(theirs[:3], True, 1, weights={"a": 2})
    assert found.rows[["query", "b", "peak", "kind"]].to_numpy().tolist() == [
        [i, 8, 8, "z"] for i in range(3)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["search", "exact"])
def test_estimators_that_were_fitted_on_polars(solver):
    table = pl.from_pandas(GRID.assign(kind=np.resize(["x", "y", "z"], 121)))
    labels = (GRID["a"] + GRID["b"] > 10).to_numpy()
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    booster = lightgbm.LGBMClassifier(verbose=-1, min_child_samples=3, n_jobs=1)
    for model, own in [
        (make_pipeline(encoder, LogisticRegression()), table),
        (booster, table.drop("kind")),
    ]:
        rows = Explainer(model.fit(own, labels), own).explain(own[:3], True, 2, solver).rows
        assert model.predict(pl.from_pandas(rows[own.columns])).tolist() == [True] * 6


@pytest.mark.slow
def test_torch_is_not_imported_for_a_model_that_is_no_module():
    program = """
import sys
import pandas as pd
from sklearn.tree import DecisionTreeClassifier
from privlab.counterfactuals import Explainer

table = pd.DataFrame({"x": range(30)})
explainer = Explainer(DecisionTreeClassifier().fit(table, table["x"] > 9), table)
assert len(explainer.explain(table.head(1), True, 2, "exact").sentences()) == 2
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_one_hot_group_is_weighted_as_a_whole():
    table = pd.get_dummies(pd.DataFrame({"home": ["own", "rent", "family"] * 9}))
    explain = Explainer(lambda rows: rows["home_own"], table).explain
    assert explain(table[1:2], True, 1, weights={"home": 4}).rows["cost"].tolist() == [5]
    with pytest.raises(ValueError, match="weight that, as 'home'"):
        explain(table[1:2], True, 1, weights={"home_family": 4})


@pytest.mark.parametrize("places", [2, 15])
def test_both_amounts_of_a_change_are_written_in_cents(places):
    table = pd.DataFrame({"pay": np.random.default_rng(0).uniform(0, 9000, 99).round(places)})
    result = Explainer(lambda rows: rows["pay"] < 3000, table).explain(table.head(1), True, 1)
    assert result.changes.loc[0, ["from", "to"]].str.fullmatch(r"\d+\.\d\d").all()
