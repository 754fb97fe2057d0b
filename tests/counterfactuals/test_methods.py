import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from privlab.counterfactuals import Dice, Explainer, Wachter
from privlab.counterfactuals.dice import dice_loss
from privlab.counterfactuals.growing_spheres import sample_shell
from privlab.counterfactuals.postprocessing import pick_diverse


def cost(rows, query, people):
    numbers = people[["age", "pay"]].astype(float)
    mad = (numbers - numbers.median()).abs().median()
    numeric = ((rows[mad.index] - query[mad.index].astype(float)).abs() / mad).mean(axis=1)
    differs = rows[people.columns].astype(object) != query
    return numeric + differs[["school", "town"]].mean(axis=1) + differs.sum(axis=1) / 4


@pytest.mark.slow
def test_enumeration_is_optimal_and_search_proves_that_it_is_too(explainer, refused, people, bank):
    every = itertools.product(range(20, 60), set(people["school"]), np.arange(41) / 10, "abc")
    grid = pd.DataFrame(every, columns=people.columns)
    for _, query in refused.iterrows():
        best = cost(grid[bank.approves(grid)], query, people).nsmallest(3).tolist()
        exact = explainer.explain(query, 1, 3, "exhaustive", budget=20_000, robust=False).rows
        assert cost(exact, query, people).tolist() == pytest.approx(best)
        assert exact["cost"].tolist() == pytest.approx(best)
        searched = explainer.explain(query, 1, 1, robust=False)
        assert searched.rows["cost"][0] == pytest.approx(best[0])
        assert searched.status["optimal"][0]


def test_nearest_returns_the_nearest_real_rows(explainer, refused, people, bank):
    query, real = refused.iloc[0], people[bank.approves(people)].drop_duplicates()
    rows = explainer.explain(query, 1, 3, "nearest", robust=False).rows
    assert len(rows.merge(real)) == 3
    assert cost(rows, query, people).tolist() == pytest.approx(
        sorted(cost(real, query, people))[:3]
    )


@pytest.mark.parametrize("solver", ["search", "dice", "spheres"])
@pytest.mark.slow
def test_no_change_is_needless(explainer, refused, bank, solver):
    rows = explainer.explain(refused, 1, 1, solver, robust=False).rows.set_index("query")
    for name in refused:
        undone = rows.assign(**{name: refused[name]})
        assert not bank.approves(undone)[rows[name] != refused[name]].any()


@pytest.mark.slow
def test_rows_depend_on_the_seed_and_not_on_the_batch(explainer, refused, method):
    together = explainer.explain(refused, 1, method=method, seed=3).rows
    alone = explainer.explain(refused.tail(1), 1, method=method, seed=3).rows
    pd.testing.assert_frame_equal(together.tail(4).reset_index(drop=True), alone)


def test_another_seed_searches_elsewhere(explainer, refused):
    one, other = (
        explainer.explain(refused, 1, method="spheres", seed=seed).rows for seed in (0, 1)
    )
    assert not one.equals(other)


@pytest.mark.parametrize("solver", ["search", "spheres", "nearest", "exhaustive"])
@pytest.mark.slow
def test_an_unreachable_target_stops_at_the_budget(people, solver):
    asked = []

    def never(rows):
        asked.append(len(rows))
        return np.full(len(rows), 0.1)

    explainer = Explainer(never, people)
    asked.clear()
    result = explainer.explain(people.head(5), 1, method=solver, budget=300)
    assert result.rows.empty
    assert result.status["reason"].str.contains("the budget is 300").all()
    assert sum(asked) <= 5 * 301


@pytest.mark.slow
def test_an_unreachable_target_stops_gradient_methods(explainer, refused):
    for solver in ("dice", "wachter"):
        status = explainer.explain(refused, 1, method=solver, threshold=0.999999).status
        assert (status["found"] == 0).all()
        assert (status["reason"] != "").all()


def test_a_query_that_breaks_the_model_does_not_lose_the_batch(fussy_model, people, refused):
    queries = refused.astype({"age": float}).head(4)
    queries.loc["person 1", "school"] = "abroad"
    queries.loc["person 2", "age"] = 30.5
    status = Explainer(fussy_model, people).explain(queries, True).status
    assert status["found"].tolist() == [4, 0, 0, 4]
    assert "KeyError" in status["reason"][1]
    assert "'age' is 30.5" in status["reason"][2]


@pytest.fixture
def fussy_model(bank):
    def model(rows):
        if (rows["school"] == "abroad").any():
            raise KeyError("abroad")
        return bank.approves(rows)

    return model


@pytest.mark.slow
def test_the_dpp_term_spreads_a_set(explainer, refused):
    def distinct_rows(diversity):
        method = Dice(diversity=diversity, straight_through=False, sparsity="none", restarts=0)
        return len(explainer.explain(refused, 1, 6, method).rows)

    assert distinct_rows(1) > distinct_rows(0)


@pytest.mark.parametrize("solver", [Dice(steps=30), Wachter(steps=60)], ids=["dice", "wachter"])
def test_a_short_descent_finds_valid_rows_within_the_constraints(explainer, refused, bank, solver):
    rows = explainer.explain(refused, 1, 2, solver, frozen="town", ranges={"age": (30, 45)}).rows
    assert rows["query"].nunique() == len(refused)
    assert bank.approves(rows).all()
    assert rows["age"].between(30, 45).all()
    assert rows["town"].tolist() == refused["town"][rows["query"]].tolist()


def test_dices_loss_by_hand():
    logit, offsets = torch.tensor([[2.0, -1.0]]), torch.tensor([[[1.0, 0.0], [0.0, -2.0]]])
    # Hinge (0 + 2) / 2; mean |offset| 3 / 4; the pair is 3 apart, so det K = 1 − 1/16.
    expected = 1 + 0.5 * 0.75 - 2 * 15 / 16
    assert dice_loss(logit, offsets, 0.5, 2).item() == pytest.approx(expected, abs=1e-3)
    assert dice_loss(logit[:, :1], offsets[:, :1], 0.5, 2).item() == 0.25


def test_greedy_picks_match_full_determinants():
    rng = np.random.default_rng(0)
    points, costs = rng.random((12, 2)) * 3, rng.random(12)
    pairwise = np.abs(points[:, None] - points).sum(axis=-1)
    kernel, chosen = 1 / (1 + pairwise) + 1e-4 * np.eye(12), [int(costs.argmin())]

    def value(i):
        return 2 * np.linalg.slogdet(kernel[np.ix_([*chosen, i], [*chosen, i])])[1] - costs[i]

    for _ in range(4):
        chosen.append(max(set(range(12)) - set(chosen), key=value))
    assert pick_diverse(costs, pairwise, 5, 2) == chosen


def test_shells_are_filled_evenly():
    radii = np.linalg.norm(sample_shell(3000, 3, 1, 2, np.random.default_rng(0)), axis=1)
    assert stats.kstest((radii**3 - 1) / 7, "uniform").pvalue > 0.01
