"""A generated table of loans whose columns depend on each other, as those of real ones do."""

import numpy as np
import pandas as pd

LOAN_STEP, FIRST_JOB = 500, 14
# The explainer's options that switch off all that it would find in this table.
NAIVE = {"derived": {"loan_to_income": None}, "orderings": [], "steps": {"loan": 1, "income": 1}}


def loans(count: int, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    """The features, and "repaid" or "default"."""
    rng = np.random.default_rng(seed)
    age = rng.integers(19, 66, count)
    worked = np.minimum(rng.exponential(14, count).astype(int), age - FIRST_JOB)
    income = rng.lognormal(10.5 + worked / 100, 0.4).round(-2).astype(int)
    loan = LOAN_STEP * rng.lognormal(3, 0.6, count).round().clip(2, 80).astype(int)
    ratio = (loan / income).round(2)
    housing = rng.choice(["rent", "mortgage", "own"], count, p=[0.5, 0.35, 0.15])
    log_odds = 1.2 + np.minimum(worked, 20) / 7 - 7 * ratio + 0.4 * (housing != "rent")
    features = {"age": age, "years_worked": worked, "income": income, "loan": loan}
    table = pd.DataFrame(features | {"loan_to_income": ratio, "housing": housing})
    return table, pd.Series(np.where(log_odds + rng.logistic(size=count) > 0, "repaid", "default"))


def faults(rows: pd.DataFrame) -> pd.DataFrame:
    """Which of the table's rules each row breaks."""
    return pd.DataFrame(
        {
            "wrong ratio": (rows["loan"] / rows["income"] - rows["loan_to_income"]).abs() > 0.0051,
            "worked as a child": rows["years_worked"] > rows["age"] - FIRST_JOB,
            "loan off its steps": rows["loan"] % LOAN_STEP != 0,
        }
    )
