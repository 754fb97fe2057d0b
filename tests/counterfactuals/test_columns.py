"""Dates, decimals, special codes and one-hot groups give rows that could exist."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from privlab.counterfactuals import Dice, Explainer, Wachter

STEPS = np.setdiff1d(np.arange(60), [29, 30, 31])  # the training data lacks the best answer, 30
DAYS = pd.Series(pd.date_range("2021-12-02", periods=60))
SPANS = pd.Series(pd.to_timedelta(np.arange(60), "D"))
MONEY = pd.Series([Decimal("19.90") + Decimal("0.01") * step for step in range(60)])
CLOCK = pd.Series(pd.date_range("2022-01-01 09:30", periods=60, freq="min"))
# Each has 60 values in order, one step apart.
LADDERS = {
    "dates": DAYS,
    "seconds": DAYS.astype("datetime64[s]"),
    "nanoseconds": DAYS.astype("datetime64[ns]"),
    "summer time": pd.Series(pd.date_range("2022-03-01", periods=60, tz="Europe/Oslo")),
    "hours": pd.Series(pd.date_range("2022-10-29", periods=60, freq="h", tz="Europe/Oslo")),
    "date objects": DAYS.dt.date,
    "datetime objects": CLOCK.astype(object),
    "arrow dates": DAYS.dt.date.astype(pd.ArrowDtype(pa.date32())),
    "month ends": pd.Series(pd.date_range("2018-01-31", periods=60, freq="ME")),
    "mondays": pd.Series(pd.date_range("2018-01-01", periods=60, freq="W-MON")),
    "working days": pd.Series(pd.bdate_range("2022-01-03", periods=60)),
    "periods": pd.Series(pd.period_range("2018-01", periods=60, freq="M")),
    "durations": SPANS,
    "duration objects": (SPANS / 24).astype(object),
    "times": CLOCK.dt.time,
    "decimals": MONEY,
    "arrow decimals": MONEY.astype(pd.ArrowDtype(pa.decimal128(6, 2))),
    "compact": DAYS.dt.strftime("%Y%m%d").astype("int32"),
    "compact floats": DAYS.dt.strftime("%Y%m%d").astype(float),
    "compact nullable": DAYS.dt.strftime("%Y%m%d").astype("Int64"),
    "compact months": pd.Series(
        [100 * (2018 + (m + 6) // 12) + (m + 6) % 12 + 1 for m in range(60)]
    ),
}
QUICK = {"dice": Dice(steps=60), "wachter": Wachter(steps=100)}


def linear(weights, bias):
    layer = torch.nn.Linear(len(weights), 1, dtype=torch.float64)
    layer.load_state_dict({"weight": torch.tensor([weights]), "bias": torch.tensor([bias])})
    return layer


@pytest.mark.parametrize("kind", LADDERS)
@pytest.mark.slow
def test_the_nearest_possible_value_is_found(kind):
    ladder = LADDERS[kind]
    table = ladder[STEPS].to_frame("v")

    def model(rows):
        assert rows["v"].dtype == ladder.dtype
        return (rows["v"] > ladder[29]).to_numpy(bool)

    explainer = Explainer(model, table)
    rows = explainer.explain(table.loc[[20]], True, 3, "exhaustive").rows
    assert rows["v"].tolist() == ladder[30:33].tolist()
    assert list(map(str, rows["v"])) == list(map(str, ladder[30:33]))
    assert explainer.explain(table.loc[[20]], True, 1).rows["v"].tolist() == [ladder[30]]
    bounded = explainer.explain(table.loc[[20]], True, 9, ranges={"v": (ladder[31], ladder[33])})
    assert bounded.rows["v"].tolist() == ladder[31:34].tolist()


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%b %d, %Y", "%Y%m%d"])
def test_dates_as_text_are_ordered_and_none_is_made_up(form):
    table = DAYS[STEPS].dt.strftime(form).to_frame("v")
    explainer = Explainer(lambda rows: pd.to_datetime(rows["v"], format=form) > DAYS[29], table)
    queries = pd.DataFrame({"v": [table["v"][20], "unknown"]})
    result = explainer.explain(queries, True, 2, direction={"v": "increase"})
    assert result.rows["v"].tolist() == table["v"][[32, 33]].tolist()
    assert "'unknown'" in result.status["reason"][1]


def test_a_time_of_day_as_a_number_has_sixty_minutes_to_the_hour():
    table = pd.DataFrame({"v": [100 * (m // 60) + m % 60 for m in range(300, 1400, 7)]})
    rows = Explainer(lambda rows: rows["v"] > 1159, table).explain(table.head(1), True, 1).rows
    assert 1200 <= rows["v"][0] < 1210


@pytest.mark.parametrize("kind", ["dates", "compact", "summer time", "durations"])
@pytest.mark.parametrize("delta", [11, pd.Timedelta(days=11), datetime.timedelta(11)])
@pytest.mark.slow
def test_max_delta_counts_days(kind, delta):
    ladder = LADDERS[kind]
    explainer = Explainer(lambda rows: rows["v"] > ladder[29], ladder.to_frame("v"))
    rows = explainer.explain(ladder[[20]].to_frame("v"), True, max_delta={"v": delta}).rows
    assert rows["v"].tolist() == ladder[30:32].tolist()


@pytest.mark.parametrize("kind", ["dates", "compact", "date objects"])
def test_a_range_of_dates_may_be_text(kind):
    table = LADDERS[kind].to_frame("v")
    explainer = Explainer(lambda rows: rows["v"] > table["v"][29], table)
    rows = explainer.explain(table.head(1), True, 1, ranges={"v": ("2022-01-05", None)}).rows
    assert rows["v"].tolist() == [table["v"][34]]
    with pytest.raises(ValueError, match="'v' has values like"):
        explainer.explain(table.head(1), True, ranges={"v": ("soon", None)})


def test_a_value_that_does_not_change_is_kept_exactly():
    table = pd.DataFrame({"x": range(60), "at": LADDERS["nanoseconds"], "sum": MONEY})
    table["sum"] = np.random.default_rng(0).permutation(MONEY)
    table.loc[3, ["at", "sum"]] = None
    queries = table.loc[[2, 3]].copy()
    queries.loc[2, ["at", "sum"]] = pd.Timestamp("2022-01-01 10:11:12.123456789"), Decimal("1.005")
    rows = (
        Explainer(lambda rows: rows["x"] > 40, table, derived={"x": None}, orderings=[])
        .explain(queries, True, 1)
        .rows
    )
    assert rows["at"].tolist() == queries["at"].tolist()
    assert rows["sum"][0] == Decimal("1.005")
    assert pd.isna(rows["sum"][1])


def test_a_model_that_one_hot_encodes_dates_gets_only_those_that_it_knows():
    table = LADDERS["date objects"][STEPS].to_frame("v")
    model = make_pipeline(OneHotEncoder(), LogisticRegression(C=99)).fit(table, STEPS > 29)
    rows = Explainer(model, table).explain(table.loc[[20]], True, 1).rows
    assert rows["v"].tolist() == [table["v"][32]]


def test_every_method_moves_a_compact_date_over_the_new_year(method):
    table = LADDERS["compact"].to_frame("v")
    explainer = Explainer(linear([1e-3], -20216.0), table)
    rows = explainer.explain(table.loc[[20]], 1, 1, QUICK.get(method, method)).rows
    assert 20220101 <= rows["v"][0] <= 20220110


CODED = {
    "negative": (np.arange(0, 80), [-9, -8, -7]),
    "minus one among fractions": (np.arange(0, 200) / 100, [-1]),
    "nines": (np.arange(18, 70), [997, 999]),
    "both ends": (np.arange(0, 50), [-99, 9999]),
    "survey": (np.arange(1, 6), [7, 9]),
    "just above": (np.arange(18, 91), [99]),
    "decimal nines": (np.arange(-200, 400) / 10, [-999.9, 999.9]),
    "zero for missing": (np.arange(180, 450) / 10, [0]),
    "any spike": (np.arange(-900, 0), [365243]),
    "compact dates": (LADDERS["compact"].to_numpy(), [0, 99991231]),
    "dates": (DAYS.to_numpy(), np.array(["1900-01-01", "9999-12-31"], "datetime64[us]")),
}


@pytest.mark.parametrize("kind", CODED)
@pytest.mark.parametrize("solver", ["search", "spheres", "exhaustive"])
@pytest.mark.slow
def test_nothing_lies_between_a_code_and_the_ordinary_values(kind, solver):
    ordinary, codes = CODED[kind]
    table = pd.DataFrame({"v": np.concatenate([ordinary, ordinary, np.repeat(codes, 20)])})
    explainer = Explainer(lambda rows: ~rows["v"].between(ordinary[0], ordinary[-1]), table)
    rows = explainer.explain(table.iloc[[2]], True, 4, solver).rows
    assert len(rows)
    assert rows["v"].isin(codes).all()
    # From a code, the cheapest ordinary value is the one at that end.
    rows = explainer.explain(table.tail(1), False, 1, solver).rows
    assert rows["v"].isin(ordinary).tolist() == [True]


def test_every_method_steps_over_a_gap(method):
    table = pd.DataFrame({"v": [*range(80), *[999] * 9]})
    explainer = Explainer(linear([0.01], -1.0), table)
    rows = explainer.explain(table.head(1), 1, 2, QUICK.get(method, method)).rows
    assert rows["v"].tolist() == [999]


def test_a_huge_code_does_not_coarsen_the_search():
    table = pd.DataFrame({"v": [*np.arange(100) / 100, *[9999999] * 100]})
    explainer = Explainer(lambda rows: rows["v"].between(0.305, 0.6), table)
    rows = explainer.explain(table.iloc[[0, -1]], True, 1).rows
    assert rows["v"].tolist() == pytest.approx([0.31, 0.6], abs=0.011)


def test_the_user_has_the_last_word_on_codes():
    table = pd.DataFrame({"v": [*range(80), *[999] * 9]})

    def least(explainer, **constraints):
        return explainer.explain(table.head(1), True, 1, "exhaustive", **constraints).rows["v"][0]

    def model(rows):
        return rows["v"] > 85

    assert least(Explainer(model, table), ranges={"v": (0, 120)}) == 86
    assert least(Explainer(model, table), ranges={"v": (0, 999)}) == 999
    assert least(Explainer(model, table, codes={"v": []})) == 86
    assert least(Explainer(model, table[:80].replace(79, 90))) == 86
    assert least(Explainer(model, table[:80].replace(79, 90), codes={"v": [90]})) == 90


def test_a_long_tail_and_negative_amounts_are_no_codes():
    rng = np.random.default_rng(0)
    for values in (rng.lognormal(8, 1, 500).round(), rng.normal(0, 300, 500).round()):
        table, (second, top) = pd.DataFrame({"v": values}), np.sort(values)[-2:]
        explainer = Explainer(lambda rows, edge=second: rows["v"] > edge, table)
        rows = explainer.explain(table.head(1), True, 1, "exhaustive", budget=10**6).rows
        assert rows["v"][0] == second + 1 < top


TOWNS = pd.Series(np.random.default_rng(0).choice(["ayr", "bath", "cork", "deal"], 200), name="t")
DUMMIES = {
    "booleans": pd.get_dummies(TOWNS, prefix="town"),
    "floats": pd.get_dummies(TOWNS, prefix="cat__town", dtype=float),
    "no prefix": pd.get_dummies(TOWNS, dtype="uint8"),
    "first dropped": pd.get_dummies(TOWNS, prefix="town", drop_first=True, dtype=int),
    "first dropped, no prefix": pd.get_dummies(TOWNS, drop_first=True),
    "scaled": pd.get_dummies(TOWNS, prefix="town", dtype=float) * 2.31 - 0.58,
    "sparse": pd.get_dummies(TOWNS, prefix="town", sparse=True),
}


def with_others(dummies):
    others = {"cat__owner": np.arange(200) % 2, "pay": np.arange(200) % 10}
    return dummies.assign(**others).sample(frac=1, axis=1, random_state=0)


def town_model(table):
    """Wants the town Deal, or a pay of 8. Being in every town at once would be best of all."""
    towns = [name for name in table if name not in ("pay", "cat__owner")]
    weights = [8.0 if "deal" in name else 1.0 if name == "pay" else 0.0 for name in table]
    weights = np.add(weights, 0.1 * table.columns.isin(towns))
    return linear(weights.tolist(), -7.5), towns


def assert_real_towns(rows, table, towns):
    real = set(map(tuple, table[towns].to_numpy(float)))
    assert len(set(map(tuple, rows[towns].to_numpy(float)))) > 1
    assert set(map(tuple, rows[towns].to_numpy(float))) <= real
    assert rows[table.columns].dtypes.equals(table.dtypes)


@pytest.mark.parametrize("kind", DUMMIES)
@pytest.mark.slow
def test_a_one_hot_group_is_found(kind):
    table = with_others(DUMMIES[kind])
    model, towns = town_model(table)
    rows = Explainer(model, table).explain(table.head(8), k=6, budget=500).rows
    assert_real_towns(rows, table, towns)


def test_every_method_keeps_a_group_one_hot(method):
    table = with_others(DUMMIES["booleans"])
    model, towns = town_model(table)
    rows = (
        Explainer(model, table).explain(table.head(8), k=3, method=QUICK.get(method, method)).rows
    )
    assert_real_towns(rows, table, towns)


@pytest.mark.parametrize(
    ("constraints", "expected"),
    [
        ({}, {"ayr", "bath", "cork", "deal"}),
        ({"frozen": ["town_ayr"]}, {"ayr"}),
        ({"frozen": ["town_cork"]}, {"ayr", "bath", "deal"}),
        ({"allowed": {"town_bath": [True]}}, {"bath"}),
        ({"allowed": {"town_ayr": [False]}}, {"bath", "cork", "deal"}),
        ({"direction": {"town_deal": "decrease"}}, {"ayr", "bath", "cork"}),
        ({"max_changes": 1}, {"ayr"}),
        ({"max_changes": 2}, {"ayr", "deal"}),
    ],
)
@pytest.mark.slow
def test_constraints_on_a_groups_columns_hold(constraints, expected):
    table = DUMMIES["booleans"].assign(pay=np.arange(200) % 10)
    model, towns = town_model(table)
    query = table[table["town_ayr"]].head(1).assign(pay=0)
    rows = Explainer(model, table).explain(query, 1, 99, "exhaustive", **constraints).rows
    assert set(pd.from_dummies(rows[towns], sep="_")["town"]) == expected


def test_flags_are_a_group_only_if_they_exclude_each_other():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((200, 2)) < 0.3, columns=["has_car", "has_dog"])
    query = pd.DataFrame({"has_car": [False], "has_dog": False})
    assert len(Explainer(lambda rows: rows.all(axis=1), table).explain(query, True).rows) == 1
    apart = table[~table.all(axis=1)]
    assert Explainer(lambda rows: rows.all(axis=1), apart).explain(query, True).rows.empty
    free = Explainer(lambda rows: rows.all(axis=1), apart, one_hot=[])
    assert len(free.explain(query, True).rows) == 1
