import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from privlab.counterfactuals import Dice, Wachter

RANK = {"none": 0, "school": 1, "college": 2}
# Each constraint, and a statement of it in terms of the query and the counterfactual.
RULES = {
    "frozen": (["town"], lambda x, c: c.town == x.town),
    "ranges": ({"age": (30, 45)}, lambda x, c: 30 <= c.age <= 45),
    "allowed": ({"school": ["school", "college"]}, lambda x, c: c.school != "none"),
    "direction": (
        {"school": "increase", "age": "decrease"},
        lambda x, c: RANK[c.school] >= RANK[x.school] and c.age <= x.age,
    ),
    "max_delta": ({"pay": 1.5}, lambda x, c: abs(c.pay - x.pay) <= 1.5 + 1e-9),
    "max_changes": (2, lambda x, c: (c[x.index] != x).sum() <= 2),
    "predicate": (lambda row: row["age"] % 2 == 0, lambda x, c: c.age % 2 == 0),
}


def assert_sound(result, queries, bank, names):
    assert bank.approves(result.rows).all()
    assert not result.rows.duplicated().any()
    for _, row in result.rows.iterrows():
        assert all(RULES[name][1](queries.loc[row["query"]], row) for name in names)
    assert ((result.status["found"] < 3) == (result.status["reason"] != "")).all()
    assert result.status["found"].sum() == len(result.rows)


@pytest.mark.parametrize("name", RULES)
@pytest.mark.slow
def test_every_method_keeps_every_constraint(explainer, refused, bank, method, name):
    assert not refused["age"].between(30, 45).all(), "a query should start outside the range"
    result = explainer.explain(refused, 1, 3, method, **{name: RULES[name][0]})
    assert (result.status["found"] > 0).sum() >= 4
    assert_sound(result, refused, bank, [name])


@settings(max_examples=30)
@given(
    names=st.sets(st.sampled_from(list(RULES)), min_size=2),
    solver=st.sampled_from(["search", "spheres", "nearest", Dice(steps=30), Wachter(steps=60)]),
    seed=st.integers(0, 99),
)
@pytest.mark.slow
def test_constraints_hold_in_any_combination(explainer, refused, bank, names, solver, seed):
    constraints = {name: RULES[name][0] for name in names}
    result = explainer.explain(refused, 1, 3, solver, seed=seed, **constraints)
    assert_sound(result, refused, bank, names)


def test_rounding_never_leaves_a_range(explainer, refused):
    rows = explainer.explain(refused, 1, ranges={"age": (30.2, 32.7), "pay": (2.55, None)}).rows
    assert set(rows["age"]) == {31, 32}
    assert rows["pay"].min() >= 2.6


@pytest.mark.slow
def test_a_predicate_may_compare_with_the_query(explainer, refused):
    rows = explainer.explain(refused, 1, predicate=lambda row, query: row.town != query.town).rows
    assert len(rows) == 24
    assert (rows["town"].to_numpy() != refused["town"][rows["query"]].to_numpy()).all()


def test_conflicting_constraints_cost_only_the_queries_they_affect(explainer, refused):
    queries = refused.head(2).assign(age=pd.array([25, 35], "int16"), pay=0.0)
    status = explainer.explain(queries, 1, frozen=["age"], ranges={"age": (30, 45)}).status
    assert status["found"].tolist() == [0, 4]
    assert "no value of 'age'" in status["reason"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frozen": ["aeg"]}, "nearest is 'age'"),
        ({"ranges": {"age": (45, 30)}}, "runs backwards"),
        ({"ranges": {"age": 30}}, r"must be \(low, high\)"),
        ({"direction": {"town": "increase"}}, "needs an order"),
        ({"direction": {"age": "up"}}, "unknown direction"),
        ({"allowed": {"school": ["colege"]}}, "nearest is 'college'"),
        ({"ranges": [30, 45]}, "must be a dict"),
        ({"method": Dice}, "nearest is 'dice'"),
        ({"k": 0}, "k must be"),
        ({"method": "serach"}, "nearest is 'search'"),
        ({"threshold": 70}, "threshold must be"),
        ({"target": 2}, "unknown class"),
    ],
)
def test_a_bad_request_names_its_cause(explainer, refused, options, message):
    with pytest.raises(ValueError, match=message):
        explainer.explain(refused, **options)
