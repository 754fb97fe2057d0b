import os
from pathlib import Path

import pandas as pd
import pytest

from privlab.errors import InputError
from privlab.studies.counterfactuals import datasets, settings, spec

EXAMPLE = Path(__file__).parents[3] / "data" / "example_loans.csv"


@pytest.fixture
def load(tmp_path):
    def call(edit, **options):
        edit(pd.read_csv(EXAMPLE)).to_csv(tmp_path / "t.csv", index=False)
        given = {"data": str(tmp_path / "t.csv"), "target": "repaid"} | options
        return settings.dataset_for({**spec.STUDY.defaults, **given})

    return call


def test_adult_is_the_eight_feature_table():
    adult = datasets.adult()
    assert adult.labels.value_counts().to_dict() == {"<=50K": 24_720, ">50K": 7_841}
    assert adult.features.select_dtypes("str").nunique().tolist() == [4, 8, 5, 6, 2, 2]
    train, test, *_ = datasets.split(adult, 40_000, seed=0)
    assert train.index.intersection(test.index).empty
    assert not test.index.equals(datasets.split(adult, 40_000, seed=1)[1].index)


@pytest.mark.skipif("PRIVLAB_DATA" not in os.environ, reason="PRIVLAB_DATA is not set")
def test_lending_club_has_the_columns_that_its_constraints_name():
    loans = datasets.lending_club()
    assert {name for names in loans.constraints.values() for name in names} <= set(loans.features)
    assert set(loans.labels) == {"paid", "default"}


@pytest.mark.parametrize(
    ("age", "education", "impossible"),
    [(29, "Assoc", True), (30, "Masters", True), (33, "Masters", False), (33, "School", True)],
)
def test_impossible_advice(age, education, impossible):
    before, after = {"age": 30, "education": "Assoc"}, {"age": age, "education": education}
    assert datasets.adult_impossible(before, after) == impossible


def test_a_users_table_is_tidied_and_says_how(load):
    def untidy(table):
        table.loc[:9, "Repaid"] = table["Repaid"].str.upper()
        table.loc[:9, "Housing"] = table["Housing"].str.title()
        table.loc[10, "Repaid"] = None
        return table.assign(name=[f"n{i}" for i in table.index], id=table.index + 1)

    dataset = load(untidy, desired="Yes", frozen="age", drop="region")
    assert list(dataset.features) == ["Age", "Income", "Debt ratio", "Housing"]
    assert set(dataset.labels) == {"yes", "no"}
    assert set(dataset.features["Housing"]) == {"rent", "mortgage", "own"}
    assert (dataset.target, dataset.constraints["frozen"]) == ("yes", ["Age"])
    said = " ".join(dataset.notes)
    for part in ("1 rows have no Repaid", "name: it is text", "id: it is an id", "Age: number"):
        assert part in said


@pytest.mark.parametrize(
    ("edit", "options", "cause"),
    [
        (lambda t: t, {"target": ""}, "name the column to predict"),
        (lambda t: t, {"target": "repayed"}, "nearest is 'Repaid'"),
        (lambda t: t, {"desired": "yse"}, "nearest is 'yes'"),
        (lambda t: t, {"target": "Income"}, "not a class"),
        (lambda t: t, {"target": "Housing"}, "choose one with -p desired"),
        (lambda t: t.head(20), {}, "100 are needed"),
        (lambda t: t.assign(Repaid=t["Repaid"].head(30)), {}, "100 are needed.*have no Repaid"),
        (lambda t: t.assign(Repaid=t.index < 9), {}, "9 rows have Repaid = True; 10 are needed"),
        (lambda t: t.assign(Repaid="yes"), {}, "one class only"),
        (lambda t: t[["Age", "Repaid"]], {"frozen": "age"}, "no feature is left"),
    ],
)
def test_a_table_that_cannot_be_studied_names_the_cause(load, edit, options, cause):
    with pytest.raises(InputError, match=cause):
        load(edit, **options)


@pytest.mark.parametrize(
    ("third", "cause"),
    [("unknown", "a class or a missing label"), ("J", "another spelling of 'ja'")],
)
def test_a_doubtful_label_is_not_set_against_the_desired_one(load, third, cause):
    def spoilt(table):
        return table.assign(
            Repaid=table["Repaid"].replace("yes", "ja").mask(table.index < 20, third)
        )

    with pytest.raises(InputError, match=cause):
        load(spoilt, desired="ja")
