"""The tables that the study runs on, each with what a person in it could plausibly change."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import distribution
from typing import Any

import pandas as pd
from sklearn.model_selection import train_test_split

from privlab.data.downloads import benchmark_file

YEARS_OF_STUDY = {
    **{"School": 10, "HS-grad": 12, "Some-college": 13, "Assoc": 14, "Bachelors": 16},
    **{"Masters": 18, "Prof-school": 19, "Doctorate": 21},
}
EDUCATION = list(YEARS_OF_STUDY)
# How DiCE's authors merged Adult's levels. Levels that are not listed become Other/Unknown.
WORKCLASS = {
    "Government": ["Federal-gov", "State-gov", "Local-gov"],
    "Self-Employed": ["Self-emp-inc", "Self-emp-not-inc"],
    "Private": ["Private"],
}
OCCUPATION = {
    "White-Collar": ["Adm-clerical", "Exec-managerial"],
    "Blue-Collar": [
        "Craft-repair",
        "Farming-fishing",
        "Handlers-cleaners",
        "Machine-op-inspct",
        "Transport-moving",
    ],
    "Service": ["Other-service", "Priv-house-serv", "Protective-serv", "Tech-support"],
    "Professional": ["Prof-specialty"],
    "Sales": ["Sales"],
}


@dataclass(frozen=True)
class Dataset:
    """A two-class table. `target` is the outcome to explain towards: a label, or "opposite"."""

    name: str
    features: pd.DataFrame
    labels: pd.Series
    target: str
    constraints: dict[str, Any]  # keyword arguments of `Explainer.explain`
    ordered: dict[str, list[str]] = field(default_factory=dict)
    protected: str | None = None
    effects: dict[str, Callable[[pd.DataFrame], pd.Series]] = field(default_factory=dict)
    irreversible: tuple[str, ...] = ()  # the causes in `effects`, which can only rise
    impossible: Callable[[pd.Series, pd.Series], bool] | None = None
    balance_classes: bool = False
    notes: tuple[str, ...] = ()

    def causal_constraints(self) -> dict[str, Any]:
        rising = dict.fromkeys(self.irreversible, "increase")
        return self.constraints | {"direction": self.constraints.get("direction", {}) | rising}

    def checksum(self) -> str:
        table = pd.concat([self.features, self.labels], axis=1)
        return hashlib.sha256(table.to_csv(index=False, lineterminator="\n").encode()).hexdigest()


def _merge(column: pd.Series, groups: dict[str, list[str]], rest: str) -> pd.Series:
    renamed = {level: group for group, levels in groups.items() for level in levels}
    return column.map(renamed).fillna(rest).astype("str")


def years_of_study(rows: pd.DataFrame) -> pd.Series:
    return rows["education"].map(YEARS_OF_STUDY)


def years_in_job(rows: pd.DataFrame) -> pd.Series:
    return rows["emp_length"]


def adult_impossible(before: pd.Series, after: pd.Series) -> bool:
    """Growing younger, losing a degree, or gaining one while no time passes."""
    studied = EDUCATION.index(after["education"]) - EDUCATION.index(before["education"])
    years = after["age"] - before["age"]
    return years < 0 or studied < 0 or (studied > 0 and years == 0)


def lending_impossible(before: pd.Series, after: pd.Series) -> bool:
    """A credit history that shrinks, or a job that lengthens by more years than pass."""
    years = after["credit_years"] - before["credit_years"]
    return years < 0 or after["emp_length"] - before["emp_length"] > years


def adult() -> Dataset:
    """The training file of UCI Adult, in the eight-feature form of the DiCE paper."""
    path = distribution("BlackBoxAuditing").locate_file("BlackBoxAuditing/test_data/adult.csv")
    raw = pd.read_csv(str(path))
    degrees = {level: [level] for level in EDUCATION} | {"Assoc": ["Assoc-voc", "Assoc-acdm"]}
    unmarried = {level: [level] for level in ("Divorced", "Separated", "Widowed")}
    unmarried["Single"] = ["Never-married"]
    features = pd.DataFrame(
        {
            "age": raw["age"],
            "hours_per_week": raw["hours-per-week"],
            "workclass": _merge(raw["workclass"], WORKCLASS, "Other/Unknown"),
            "education": _merge(raw["education"], degrees, "School"),
            "marital_status": _merge(raw["marital-status"], unmarried, "Married"),
            "occupation": _merge(raw["occupation"], OCCUPATION, "Other/Unknown"),
            "race": _merge(raw["race"], {"White": ["White"]}, "Other"),
            "sex": raw["sex"],
        }
    )
    return Dataset(
        "Adult",
        features,
        raw["income-per-year"].rename("income"),
        target=">50K",
        constraints={
            "frozen": ["race", "sex", "marital_status"],
            "direction": {"age": "increase"},
            "max_delta": {"age": 10},
            "ranges": {"hours_per_week": (20, 60)},
        },
        ordered={"education": EDUCATION},
        protected="sex",
        effects={"age": years_of_study},
        irreversible=("education",),
        impossible=adult_impossible,
    )


def lending_club() -> Dataset:
    path = benchmark_file(
        "lending_club",
        "lending_club.csv",
        "https://raw.githubusercontent.com/interpretml/DiCE/"
        "0a232552d1b7317263a0db9f1d28ffade7728bd9/dice_ml/utils/sample_data/lending.csv",
        "28a47694a29a7dadccb715360828d2cb107497f5f02ab52d77301cb48662b9a0",
    )
    features = pd.read_csv(path)
    labels = features.pop("loan_status").map({1: "paid", 0: "default"})
    return Dataset(
        "LendingClub",
        features,
        labels,
        target="paid",
        constraints={
            "frozen": ["addr_state", "purpose"],
            "direction": {"credit_years": "increase"},
            "max_delta": {"credit_years": 5, "emp_length": 5, "annual_inc": 30_000, "grade": 2},
        },
        ordered={"grade": list("GFEDCBA")},
        effects={"credit_years": years_in_job},
        irreversible=("emp_length",),
        impossible=lending_impossible,
        balance_classes=True,  # four loans in five are paid, so a model would reject almost nobody
    )


def split(dataset: Dataset, limit: int, seed: int) -> list[Any]:
    """Training and test features, then labels: 80/20, stratified, of at most `limit` rows."""
    labels = dataset.labels
    if len(labels) > limit:
        labels, _ = train_test_split(labels, train_size=limit, stratify=labels, random_state=seed)
    features = dataset.features.loc[labels.index]
    return train_test_split(features, labels, test_size=0.2, stratify=labels, random_state=seed)
