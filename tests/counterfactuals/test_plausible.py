"""Advice that a person could follow: derived columns, effects, steps, orderings, and a margin."""

from itertools import product

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.tree import DecisionTreeClassifier

from privlab.counterfactuals import Dice, Explainer, Wachter

QUICK = {"dice": Dice(steps=80), "wachter": Wachter(steps=150)}


def credit(count, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 70, count)
    table = pd.DataFrame(
        {
            "age": age,
            "worked": np.minimum(rng.exponential(12, count).astype(int), age - 14),
            "income": rng.lognormal(10.7, 0.4, count).round(-2),
            "loan": 500 * rng.lognormal(3, 0.6, count).round().clip(1, 80).astype(int),
        }
    )
    table["ratio"] = (table["loan"] / table["income"]).round(2)
    return table, (1 + table["worked"] / 10 - 7 * table["ratio"] + rng.logistic(size=count) > 0) * 1


TABLE = credit(1500)[0]


def anything(rows):
    return np.zeros(len(rows), dtype=bool)


def assert_possible(rows):
    assert len(rows)
    assert rows["ratio"].tolist() == (rows["loan"] / rows["income"]).round(2).tolist()
    assert (rows["worked"] <= rows["age"] - 14).all()
    assert not (rows["loan"] % 500).any()
    assert not (rows["income"] % 100).any()


def test_what_is_found_in_a_credit_table():
    explainer = Explainer(anything, TABLE)
    assert explainer.formulas == {"ratio": "loan / income"}
    assert explainer.orderings == [("worked", "age", -14)]
    assert explainer.steps == {"age": 1, "worked": 1, "income": 100, "loan": 500}


@pytest.mark.slow
def test_every_method_gives_possible_rows(method):
    layer = torch.nn.Linear(5, 1, dtype=torch.float64)
    weights = torch.tensor([[0, 0.2, 0, 0, -9]])
    layer.load_state_dict({"weight": weights, "bias": torch.tensor([0.5])})
    queries = TABLE[(TABLE["age"] < 26) & (0.2 * TABLE["worked"] - 9 * TABLE["ratio"] < -0.5)].head(
        5
    )
    # So narrow that they can be enumerated, and that age has to rise with the years worked.
    limits = (
        {"age": 3, "worked": 2, "income": 500, "loan": 20_000} if method == "exhaustive" else {}
    )
    result = Explainer(layer, TABLE).explain(
        queries, 1, 2, QUICK.get(method, method), max_delta=limits, budget=40_000
    )
    assert result.status["found"].sum() >= 6
    assert_possible(result.rows)
    before = queries.loc[result.rows["query"]]
    assert (result.rows["ratio"].to_numpy() != before["ratio"].to_numpy()).any()


@pytest.mark.slow
@pytest.mark.parametrize("seed", [5, 6])
def test_default_advice_survives_retraining_where_the_nearest_does_not(seed):
    table, labels = credit(3000, seed)
    model = lightgbm.LGBMClassifier(verbose=-1, n_jobs=1).fit(table, labels)
    drawn = np.random.default_rng(seed).integers(3000, size=3000)
    retrained = clone(model).fit(table.iloc[drawn], labels.iloc[drawn])
    new = credit(400, seed + 10)[0]
    explainer, queries = Explainer(model, table), new[model.predict(new) == 0].head(60)
    rows, nearest = (explainer.explain(queries, 1, robust=it).rows for it in (True, False))
    assert len(rows) == 240
    assert_possible(rows)
    assert retrained.predict(rows[table.columns]).mean() >= 0.85
    assert retrained.predict(nearest[table.columns]).mean() < 0.75


def test_an_aim_that_is_out_of_reach_is_lowered_for_that_query_alone():
    table = pd.DataFrame({"x": np.arange(100)})
    explainer = Explainer(lambda rows: rows["x"] / 100, table)
    result = explainer.explain(table.loc[[14, 49]], 1, 2, max_delta={"x": 40})
    low, usual = result.status["aim"]
    assert 0.5 < low <= 0.53 < usual
    assert result.status["found"].tolist() == [2, 2]
    assert (result.rows["score"] >= result.status["aim"].repeat(2).to_numpy()).all()


def test_the_aim_lies_past_a_models_own_boundary():
    table = pd.DataFrame({"x": np.arange(400) / 40})
    model = FixedThresholdClassifier(LogisticRegression(C=0.01), threshold=0.2)
    result = Explainer(model.fit(table, table["x"] > 5), table).explain(table.head(1), True, 1)
    assert 0.22 < result.rows["score"][0] < 0.35


RNG = np.random.default_rng(0)
PARTS = pd.DataFrame(
    {
        "a": RNG.lognormal(8, 1, 400).round(2),
        "b": RNG.integers(1, 900, 400),
        "c": RNG.normal(0, 300, 400).round(1),
        "noise": RNG.random(400),
    }
)
FORMULAS = {
    "a + b": lambda t: t.a + t.b,
    "a + b − c": lambda t: (t.a + t.b - t.c).round(2),
    "a × b": lambda t: t.a * t.b,
    "b / a": lambda t: (t.b / t.a).round(3),
    "c / a": lambda t: (t.c / t.a).astype("float32"),
    "100 × b / a": lambda t: (100 * t.b / t.a).round(1),
    "12 × b / a": lambda t: t.b / (t.a / 12),
    "a / 12": lambda t: (t.a / 12).round(2),
    "b / 12": lambda t: t.b // 12,
    "(a + c) / b": lambda t: ((t.a + t.c) / t.b).round(3),
    "(a − c) / b": lambda t: (t.a - t.c) / t.b,
    "10000 × a / b²": lambda t: (t.a / (t.b / 100) ** 2).round(1),
    "2024 − b": lambda t: 2024 - t.b,
}


@pytest.mark.parametrize("text", FORMULAS)
def test_a_formula_is_found_and_kept(text):
    table = PARTS.assign(result=FORMULAS[text])
    middle = table["result"].median()
    explainer = Explainer(lambda rows: rows["result"] > middle, table)
    assert explainer.formulas == {"result": text}
    rows = explainer.explain(table.head(6), k=2, budget=400).rows
    assert len(rows) == 12
    assert rows["result"].tolist() == pytest.approx(FORMULAS[text](rows).tolist(), rel=1e-6)


def test_formulas_chain_in_any_order_and_bear_gaps_and_a_few_slips():
    table = PARTS.assign(total=lambda t: t.a + t.b, share=lambda t: (t.c / t.total).round(3))
    table.loc[:2, "share"] += 0.1
    table.loc[5:25, ["c", "share"]] = np.nan
    found = Explainer(anything, table[["share", *PARTS, "total"]]).formulas
    assert found == {"share": "c / total", "total": "a + b"}


@pytest.mark.parametrize("seed", range(4))
def test_columns_that_are_merely_correlated_are_left_free(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.lognormal(3, 0.7, (500, 12)).round(seed % 2))
    assert Explainer(anything, table).orderings == []
    table["near"] = (table[0] + table[1] + rng.normal(0, 1, 500)).round()
    table["flag"] = (table[2] > 20) * 1
    assert Explainer(anything, table).formulas == {}


def test_a_formula_of_values_that_were_rounded_afterwards_is_found():
    rng = np.random.default_rng(0)
    shares = pd.DataFrame((100 * rng.dirichlet([3, 2, 2], 500)).round(), columns=[*"abc"])
    assert Explainer(anything, shares).formulas == {"c": "100 − a − b"}
    debt, pay = rng.lognormal([[9], [10.7]], 0.6, (2, 500))
    loans = pd.DataFrame({"debt": debt.round(), "pay": pay.round(), "dti": (debt / pay).round(4)})
    assert Explainer(anything, loans).formulas == {"dti": "debt / pay"}


@pytest.mark.parametrize("seed", range(4))
def test_years_follow_months_and_not_the_reverse(seed):
    months = np.random.default_rng(seed).integers(1, 240, 500)
    table = pd.DataFrame({"years": months // 12, "months": months})
    assert Explainer(anything, table).formulas == {"years": "months / 12"}


def test_a_total_is_the_result_wherever_it_stands():
    table = pd.DataFrame({"Total pay": 3 * PARTS["b"] + PARTS["b"][::-1].to_numpy()})
    table = table.assign(base=3 * PARTS["b"], other=table["Total pay"] - 3 * PARTS["b"])
    assert Explainer(anything, table).formulas == {"Total pay": "base + other"}


@pytest.mark.parametrize("solver", ["search", "exact"])
@pytest.mark.parametrize("empty", [0, np.nan])
def test_a_denominator_may_go_to_zero_as_it_does_in_the_table(empty, solver):
    rng = np.random.default_rng(0)
    cards = rng.integers(6, size=600)
    table = pd.DataFrame({"cards": cards, "full": rng.binomial(cards, 0.5)})
    table["share"] = (table["full"] / cards).round(2).fillna(empty)
    model = DecisionTreeClassifier(random_state=0).fit(table, table["share"].isna() | (cards == 0))
    query = table.query("cards == 2 and full == 1").head(1)
    result = Explainer(model, table).explain(query, True, 1, solver)
    np.testing.assert_array_equal(result.rows[list(table)], [[0, 0, empty]])
    # With too small a budget for the search to find that row, nothing may be proved against it.
    starved = Explainer(model, table).explain(query, True, 1, solver, budget=1).status
    assert not starved["lower_bound"][0] > result.rows["cost"][0]


@pytest.mark.parametrize(("stand_in", "found"), [(0, 4), (30, 0)])
def test_a_sum_with_a_missing_term_never_goes_stale(stand_in, found):
    table = PARTS[["b"]].assign(bonus=PARTS["c"].where(PARTS["noise"] < 0.7))
    table["total"] = (table["b"] + table["bonus"].fillna(stand_in)).round(1)
    query = table[table["bonus"].isna() & (table["b"] < 400)].head(1)
    explainer = Explainer(lambda rows: rows["b"] > 500, table)
    rows = explainer.explain(query, True, frozen=["bonus"]).rows
    assert len(rows) == found
    assert rows["total"].tolist() == rows["b"].tolist()


def test_an_unrounded_ratio_may_reach_the_end_of_its_range():
    table = pd.DataFrame(product(range(1, 8), range(5, 30)), columns=["loan", "pay"])
    table["ratio"] = table["loan"] / table["pay"]
    result = Explainer(lambda it: it["ratio"] < 0.035, table).explain(table.head(1), True, k=2)
    assert result.rows["pay"].tolist() == [29]
    none = Explainer(anything, table).explain(table.head(1), True).status.iloc[0]
    assert none["lower_bound"] == np.inf
    assert "budget" not in none["reason"]


def test_freezing_a_sum_moves_its_terms_against_each_other():
    table = PARTS[["a", "b"]].assign(total=lambda t: t.a + t.b)
    query = table[(table["b"] < 500) & (table["a"] > 2000)].head(1)
    rows = Explainer(lambda rows: rows["b"] > 600, table).explain(query, True, frozen="total").rows
    assert len(rows) == 4
    assert (rows["a"] + rows["b"]).tolist() == pytest.approx([query["total"].item()] * 4)


def test_a_constraint_on_a_derived_column_holds():
    explainer = Explainer(lambda rows: rows["loan"] > 20_000, TABLE)
    rows = explainer.explain(TABLE.head(3), True, ranges={"ratio": (None, 0.3)}).rows
    assert_possible(rows)
    assert rows["ratio"].max() <= 0.3


def band(rows):
    return np.where(rows["age"] < 40, "young", "old")


def test_a_users_derived_columns_are_recomputed():
    table = TABLE.assign(band=band, size=lambda t: np.log(t["loan"]).round(3))
    derived = {"band": band, "size": lambda rows: np.log(rows["loan"])}
    explainer = Explainer(lambda t: (t["band"] == "old") & (t["size"] > 10), table, derived=derived)
    query = table[(table["age"] < 30) & (table["loan"] < 9000)].head(1)
    row = explainer.explain(query, True, 1).rows.iloc[0]
    assert row[["age", "band", "loan", "size"]].tolist() == [40, "old", 22_500, 10.021]


@pytest.mark.parametrize("solver", ["search", "exhaustive", "nearest"])
def test_an_effect_moves_its_column_from_the_persons_own_value(solver):
    table = pd.DataFrame(
        [(s, a) for s in ("none", "degree") for a in range(20, 60)], columns=["school", "age"]
    )
    effects = {"age": lambda rows: 4 * (rows["school"] == "degree")}
    explainer = Explainer(lambda rows: rows["school"] == "degree", table, effects=effects)
    result = explainer.explain(table.loc[[3]], True, 1, solver, direction={"age": "increase"})
    assert result.rows[["age", "cost"]].to_numpy().tolist() == [
        [27, 1.25]
    ]  # only school is paid for
    assert result.changes["follows"].tolist() == [False, True]
    barred = explainer.explain(table.loc[[3]], True, 1, solver, frozen="age")
    assert barred.rows["age"].tolist() in ([], [23])


def test_the_user_has_the_last_word():
    def rich(rows):
        return (rows["worked"] > rows["age"]) & (rows["loan"] > 30_010) & (rows["ratio"] < 0.05)

    query = TABLE[TABLE["age"] < 25].head(1)
    assert Explainer(rich, TABLE).explain(query, True, budget=600).rows.empty
    free = Explainer(rich, TABLE, derived={"ratio": None}, orderings=[], steps={"loan": 20})
    assert (free.formulas, free.orderings, free.steps["loan"]) == ({}, [], 20)
    assert len(free.explain(query, True, 1).rows) == 1


@pytest.mark.parametrize(
    ("values", "step"),
    [
        (np.resize([36, 60], 200), 24),
        (np.arange(200) / 4, 0.25),
        (np.append(np.arange(200) * 500, 1234), 500),
        (np.append(np.zeros(900), [7, 12, 100]), 1),
        (np.arange(5) * 10, 1),  # too few to tell
    ],
)
def test_steps(values, step):
    assert Explainer(anything, pd.DataFrame({"x": values})).steps == {"x": step}


def test_a_query_that_breaks_an_ordering_is_not_made_to_mend_it():
    query = TABLE.head(1).assign(age=20, worked=12)
    rows = Explainer(lambda rows: rows["loan"] > 30_000, TABLE).explain(query, True, 1).rows
    assert rows[["age", "worked"]].to_numpy().tolist() == [[20, 12]]


def test_a_row_far_from_everyone_is_implausible():
    table = pd.DataFrame(np.random.default_rng(0).normal(0, 1, (500, 2)).round(2))
    explainer, query = Explainer(lambda rows: rows[0] > 0.1, table), pd.DataFrame([[0.0, 0.0]])
    near, far = (explainer.explain(query, True, 1, ranges={0: (it, 9)}).rows for it in (0, 8))
    assert near["plausibility"][0] > 0.5
    assert far["plausibility"][0] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"derived": {"ratio": lambda t: t["income"] / t["loan"]}}, "disagrees with 100%"),
        ({"derived": {"ratio": lambda t: t["debt"]}}, "KeyError: 'debt'"),
        ({"derived": {"ratio": "loan / income"}}, "must be a function"),
        ({"effects": {"age": lambda t: t["worked"], "worked": lambda t: t["age"]}}, "circle"),
        ({"effects": {"agee": abs}}, "nearest is 'age'"),
        ({"steps": {"loan": 0.5}}, "fit the column"),
        ({"orderings": [("age",)]}, r"is \(lesser, greater, offset\)"),
    ],
)
def test_a_bad_option_names_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        Explainer(anything, TABLE, **options)


def test_advice_from_a_booster_that_is_sure_of_every_row_lasts_too():
    table, labels = load_breast_cancer(return_X_y=True, as_frame=True)
    drawn = [slice(None), *np.random.default_rng(0).integers(len(table), size=(3, len(table)))]
    model, *again = (
        HistGradientBoostingClassifier().fit(table.iloc[it], labels.iloc[it]) for it in drawn
    )
    rows = Explainer(model, table).explain(table[labels == 0].head(15), 1, k=2).rows[list(table)]
    assert np.mean([it.predict(rows) for it in again]) > 0.85
