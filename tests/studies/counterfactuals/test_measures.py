"""The study's measures, against hand-worked cases and other implementations."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from lime.lime_tabular import LimeTabularExplainer
from scipy.stats import norm
from sklearn.metrics import f1_score
from sklearn.tree import DecisionTreeClassifier

from privlab.counterfactuals.feature_space import Space
from privlab.studies.counterfactuals import (
    attribution,
    classifiers,
    credit,
    evaluation,
    fairness,
    hardness,
    images,
)

TRAIN = pd.DataFrame({"x": [0, 2, 4, 6, 8], "y": [0, 0, 0, 1, 0]})  # the MAD of x is 2


def tree(boundary):
    return DecisionTreeClassifier(random_state=0).fit(TRAIN, TRAIN["x"] > boundary)


@pytest.fixture
def evaluator():
    return evaluation.Evaluator(tree(5), TRAIN, TRAIN.head(2), {"y": [0, 1]})


def test_measures_by_hand(evaluator):
    # Two usable rows, then a repeat, a rejected row and one out of range. Query 1 gets nothing.
    rows = pd.DataFrame({"query": 0, "x": [6, 8, 8, 2, 20], "y": [0, 1, 1, 0, 0]})
    scores = evaluator.evaluate(rows, k=5, constraints={"ranges": {"x": (0, 10)}})
    assert scores.loc[0].drop("plausibility").to_dict() == pytest.approx(
        {
            "usable": 2 / 5,
            "coverage": 1,
            "violations": 2 / 5,
            "features_changed": 1.5,
            "numeric_distance": 3.5,
            "category_distance": 0.5,
            "distance": 4,
            "cost": 4.375,
            "diversity": 1,
            "numeric_diversity": 1,
            "distance_to_data": 1,
        }
    )
    assert scores.loc[1, "usable"] == scores.loc[1, "coverage"] == 0
    assert np.isnan(scores.loc[1, "cost"])


def test_a_method_that_finds_nothing_still_gets_every_measure(evaluator):
    rows = pd.DataFrame({"query": [0], "x": [6], "y": [0]})
    some, none = evaluator.evaluate(rows, k=1), evaluator.evaluate(rows.head(0), k=1)
    assert some.loc[0, "diversity"] == 0
    assert list(none) == list(some)
    assert none.drop(columns=["usable", "coverage"]).isna().all(axis=None)


@pytest.mark.parametrize(
    ("constraint", "broken"),
    [
        ({"frozen": ["y"]}, [0, 1, 0]),
        ({"max_changes": 1}, [0, 1, 0]),
        ({"direction": {"x": "increase"}}, [0, 0, 1]),
        ({"direction": {"y": "increase"}}, [0, 1, 0]),
        ({"max_delta": {"x": 2}}, [1, 0, 0]),
    ],
)
def test_the_audit_catches_each_kind_of_violation(constraint, broken):
    before = pd.DataFrame({"x": [4] * 3, "y": "mid"})
    after = pd.DataFrame({"x": [9, 5, 3], "y": ["mid", "low", "mid"]})
    assert (
        evaluation.breaks_constraints(before, after, constraint, {"y": ["low", "mid"]}).tolist()
        == broken
    )


def test_survival(evaluator):
    rows = pd.DataFrame({"query": [0, 0, 1], "x": [6, 8, 80], "y": 0})
    others = {"strict": [tree(7)], "both": [tree(7), tree(3)]}
    survived = evaluation.survival(evaluator, rows, others, seed=0)
    assert survived["strict"].tolist() == [0.5, 1]
    assert survived["both"].tolist() == [0.75, 1]
    assert survived["survives_noise"][0] < survived["survives_noise"][1] == 1


def test_lime_agrees_with_the_lime_package():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"a": rng.normal(0, 3, 999), "b": rng.random(999), "c": rng.integers(3, size=999)}
    )

    def chance(rows):
        return 1 / (1 + np.exp(-(0.4 * rows[:, 0] - 3 * rows[:, 1] ** 2 + rows[:, 2])))

    query = np.array([1.0, 0.4, 2])
    ours = attribution.Lime(Space(table, categorical=["c"]), query)
    rows = ours.sample(20_000, rng)
    theirs = LimeTabularExplainer(
        table.to_numpy(),
        mode="regression",
        categorical_features=[2],
        discretize_continuous=False,
        sample_around_instance=True,
        random_state=0,
    ).explain_instance(query, chance, num_samples=20_000)
    weights = [weight for _, weight in sorted(theirs.local_exp[1])]
    assert ours.fit(rows, chance(rows)).line.coef_ == pytest.approx(weights, abs=0.004)
    assert ours.predict(query[None]) == pytest.approx(theirs.local_pred, abs=0.004)


@pytest.mark.slow
def test_shap_gives_nothing_to_a_feature_that_the_model_ignores():
    train = pd.concat([TRAIN] * 10, ignore_index=True)
    values = attribution.attributions(
        evaluation.Evaluator(tree(5), train, train.head(1), {}), 0, seed=0
    )
    assert values["SHAP"].tolist() == pytest.approx([-0.4, 0])  # from an average of 0.4 down to 0


def test_boundary_guesses_and_their_score():
    space, rows = Space(TRAIN[["x"]]), np.arange(9.0)[:, None]
    guess = attribution.nearest_neighbour_guess(space, np.array([1.0]), np.array([[6.0]]), rows)
    assert guess.tolist() == [False] * 4 + [True] * 5
    truth = rows[:, 0] % 2 == 1
    assert attribution.f1_score(guess, truth) == pytest.approx(f1_score(truth, guess))


def test_the_best_rows_put_the_readers_boundary_where_the_models_is():
    space, rows = Space(TRAIN[["x"]]), np.arange(-9.0, 10)[:, None]
    truth = (rows[:, 0] > 3) | (rows[:, 0] < -2)
    best = attribution.best_rows(space, np.zeros(1), rows[truth], 2, rows, truth)
    assert (attribution.nearest_neighbour_guess(space, np.zeros(1), best, rows) == truth).all()


def test_the_two_fairness_tests_disagree_as_theory_says():
    rng = np.random.default_rng(0)
    background, group = fairness.draw_background(40_000, rng), rng.integers(2, size=40_000)
    predictors = fairness.fit_predictors(fairness.world(background, group))
    unaware, residual = (
        fairness.audit(predictors[name], background, group).mean()
        for name in ("unaware", "residual")
    )
    # The scores' sum has variance 4.5, and the group moves it by 1.5 across the bar at 0.75.
    crossing = 2 * norm.cdf(0.75 / 4.5**0.5) - 1
    assert unaware["flip_rate"] == 0
    assert unaware["causal_change"] == pytest.approx(crossing, abs=0.015)
    # The residuals' sum is centred on its bar, and a flip moves it by the same 1.5.
    assert residual["flip_rate"] == pytest.approx(norm.cdf(1.5 / 4.5**0.5) - 0.5, abs=0.015)
    assert residual["causal_change"] < 0.02


def test_a_planted_formula_is_satisfiable_but_not_trivial():
    rng = np.random.default_rng(0)
    solution = rng.random(10) < 0.5
    formula = hardness.planted_formula(solution, rng)
    assert hardness.broken_rules(solution[None], *formula) == 0
    every = np.array(list(itertools.product([False, True], repeat=10)))
    assert (hardness.broken_rules(every, *formula) == 0).mean() < 0.05


def test_the_vae_loss_is_the_negative_elbo():
    torch.manual_seed(0)
    models, pictures = images.Models(), torch.rand(5, 64, dtype=torch.float64)
    mean, log_variance = models.encoder(pictures).chunk(2, dim=1)
    normal = torch.distributions.Normal
    divergence = torch.distributions.kl_divergence(
        normal(mean, (log_variance / 2).exp()), normal(0, 1)
    )
    losses = []
    for beta in (0, 1):
        torch.manual_seed(1)
        losses.append(images.vae_loss(models, pictures, beta).item())
    assert losses[1] - losses[0] == pytest.approx(divergence.sum(dim=1).mean().item())


def test_a_derived_column_is_no_change_and_no_cost():
    train = TRAIN.assign(double=2 * TRAIN["x"])
    model = DecisionTreeClassifier(random_state=0).fit(train, train["x"] > 5)
    rows, one = pd.DataFrame({"query": [0], "x": [6], "y": [0], "double": [12]}), {"max_changes": 1}
    told, untold = (
        evaluation.Evaluator(model, train, train.head(1), {}, derived).evaluate(rows, 1, one).loc[0]
        for derived in (["double"], [])
    )
    assert (told["violations"], untold["violations"]) == (0, 1)
    assert told["cost"] == 3 / 3 + 0.25  # 3 MADs in one of three numbers


def test_the_generated_loans_keep_their_rules_and_each_fault_is_caught():
    table = credit.loans(2000, seed=0)[0]
    assert not credit.faults(table).any(axis=None)
    rows = table.loc[[0] * 3].reset_index(drop=True)
    rows.loc[0, "loan_to_income"] += 0.02
    rows.loc[1, "years_worked"] = rows.loc[1, "age"] - 13
    rows.loc[2, "loan"] += 1
    assert (credit.faults(rows) == np.eye(3, dtype=bool)).all(axis=None)


def test_only_columns_of_numbers_are_probed_for_a_slope():
    days = pd.Series(pd.date_range("2022-01-01", periods=40))
    table = pd.DataFrame({"x": np.arange(40.0), "day": days, "text": days.astype(str)})
    forest = classifiers.fit_forest(table, table["x"] > 20, 3, False, 0)
    evaluator = evaluation.Evaluator(forest, table, table.head(2), {})
    assert evaluation.zero_slope(evaluator).tolist() == [1, 1]
