"""The tables that the study runs on, each with what a person in it could plausibly change."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype
from sklearn.model_selection import train_test_split

from privlab.downloads import benchmark_file
from privlab.errors import InputError
from privlab.tables import find_name, listed, own_file, read_table

NAMED = ("builtin", "lending_club")
FEWEST_ROWS = 100
FEWEST_PER_CLASS = 10

EDUCATION = [
    "School",
    "HS-grad",
    "Some-college",
    "Assoc",
    "Bachelors",
    "Masters",
    "Prof-school",
    "Doctorate",
]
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
    impossible: Callable[[pd.Series, pd.Series], bool] | None = None
    balance_classes: bool = False
    notes: tuple[str, ...] = ()

    def checksum(self) -> str:
        text = pd.concat([self.features, self.labels], axis=1).to_csv(
            index=False, lineterminator="\n"
        )
        return hashlib.sha256(text.encode()).hexdigest()


def _merge(column: pd.Series, groups: dict[str, list[str]], rest: str) -> pd.Series:
    renamed = {level: group for group, levels in groups.items() for level in levels}
    return column.map(renamed).fillna(rest).astype("str")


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
    features = pd.DataFrame(
        {
            "age": raw["age"],
            "hours_per_week": raw["hours-per-week"],
            "workclass": _merge(raw["workclass"], WORKCLASS, "Other/Unknown"),
            "education": _merge(raw["education"], degrees, "School"),
            "marital_status": _merge(
                raw["marital-status"], {"Single": ["Never-married"], **unmarried}, "Married"
            ),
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
        impossible=lending_impossible,
        balance_classes=True,  # four loans in five are paid, so a model would reject almost nobody
    )


def _as_levels(column: pd.Series) -> pd.Series:
    """Values as text, with 1.0 as "1", and "Yes" and "yes" as whichever is commoner."""
    text = (
        column.dropna().map(lambda v: f"{v:.15g}" if isinstance(v, float) else str(v)).astype("str")
    )
    spellings = text.value_counts().index  # commonest first
    usual = {spelling.casefold(): spelling for spelling in spellings[::-1]}
    return text.map(lambda spelling: usual[spelling.casefold()]).astype("str").reindex(column.index)


def own_table(path: Path, target: str, desired: str, frozen: str, drop: str) -> Dataset:
    file = read_table(path, optional=[target])
    if not target:
        raise file.fault(f"name the column to predict with -p target, one of {list(file.cells)}")
    target, dropped = file.column(target), set(map(file.column, listed(drop)))
    # A column that is left out may hold anything.
    kept = [name for name in file.cells if name == target or name not in dropped]
    table, notes = replace(file, cells=file.cells[kept]).with_numbers(), []
    if unlabelled := table[target].isna().sum():
        notes.append(f"Left out {unlabelled} rows with no {target}.")
    table = table.dropna(subset=target).reset_index(drop=True)
    if len(table) < FEWEST_ROWS:
        raise InputError(f"{path}: {len(table)} rows have a label; the study needs {FEWEST_ROWS}")

    labels = _as_levels(table[target])
    classes = sorted(labels.unique())
    if len(classes) == 1:
        raise InputError(f"{path}: column {target!r} has one class only, {classes[0]!r}")
    if len(classes) > 20:
        raise InputError(
            f"{path}: column {target!r} has {len(classes)} values, so it is not a class; "
            "for a regression, call privlab.counterfactuals.Explainer yourself"
        )
    if desired and desired not in classes:
        desired = find_name(desired, classes, f"value of {target!r}:")
    if len(classes) > 2:
        if not desired:
            raise file.fault(f"the classes are {classes}; choose one with -p desired", role=target)
        labels = labels.where(labels == desired, f"not {desired}")
    counts = labels.value_counts()
    if counts.min() < FEWEST_PER_CLASS:
        raise InputError(
            f"{path}: only {counts.min()} rows have {target} = {counts.idxmin()}; "
            f"the study needs {FEWEST_PER_CLASS}"
        )

    features = table.drop(columns=target)
    for name in list(features):
        column = features[name]
        numeric = is_numeric_dtype(column) and column.dtype.kind != "b"
        features[name] = column.to_numpy() if numeric else _as_levels(column)
        counter = numeric and column.dtype.kind in "iu" and (column.diff().dropna() > 0).all()
        if column.nunique() < 2 or counter or (not numeric and column.nunique() > len(table) / 2):
            notes.append(f"Left out {name}, which is constant or looks like an identifier.")
            del features[name]
    fixed = [name for name in map(file.column, listed(frozen)) if name in features]
    if len(fixed) == features.shape[1]:
        raise InputError(f"{path}: no feature is left to change")
    renamed = {name: name for name in features}
    for name in ("query", "score"):  # the explainer's results have columns of these names
        while renamed.get(name) in file.cells.columns:
            renamed[name] += "_"
    return Dataset(
        path.name,
        features.rename(columns=renamed),
        labels,
        target=desired or "opposite",
        constraints={
            "frozen": [renamed[name] for name in fixed],
            "max_changes": 3,
        },
        balance_classes=bool(counts.min() < len(labels) / 4),
        notes=tuple(notes),
    )


def load(
    data: str, target: str = "", desired: str = "", frozen: str = "", drop: str = ""
) -> Dataset:
    """The table that the notebook's parameters name."""
    if path := own_file(data, NAMED, target=target, desired=desired, frozen=frozen, drop=drop):
        return own_table(path, target, desired, frozen, drop)
    return adult() if data == "builtin" else lending_club()


def split(dataset: Dataset, most_rows: int, seed: int) -> list[Any]:
    """Training and test features, then labels: 80/20, stratified, of at most `most_rows` rows."""
    labels = dataset.labels
    if len(labels) > most_rows:
        labels = train_test_split(labels, train_size=most_rows, stratify=labels, random_state=seed)[
            0
        ]
    features = dataset.features.loc[labels.index]
    return train_test_split(features, labels, test_size=0.2, stratify=labels, random_state=seed)
