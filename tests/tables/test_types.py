import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from privlab.errors import InputError
from privlab.tables import columns, numbers, read_table, totals

RANDOM = np.random.default_rng(0)
SHUFFLED = RANDOM.permutation(120)
PAY = RANDOM.integers(200, 2000, 120) * 100


@pytest.fixture
def read(tmp_path):
    def typed(cells, name="x", types="", ending="csv"):
        table = pd.DataFrame(
            {"age": 20 + SHUFFLED % 9, name: np.resize(np.array(cells, object), 120)}
        )
        path = tmp_path / f"t.{ending}"
        if ending == "json":
            table.to_json(path, orient="records")
        else:
            getattr(table, f"to_{ending}")(path, index=False)
        found = read_table(path)
        return columns.typed(found, columns.stated_types(found, types))[name]

    return typed


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["-$3.50", "$1,200", "$0"], [-3.5, 1200, 0]),
        (["₹1,50,300", "₹900"], [150300, 900]),
        (["1.200,50 €", "−4 €"], [1200.5, -4]),
        (["CHF 1'200", "CHF 30"], [1200, 30]),
        (["(3400)", "2500", "70-"], [-3400, 2500, -70]),
        (["26%", "7.5 %", "0"], [0.26, 0.075, 0]),
        (["31", "unknown", "NA", "-", "4"], [31, np.nan, np.nan, np.nan, 4]),
        ([f"{n} kg" for n in range(40, 90)], range(40, 90)),
        (["1e3", ".5", "4.0", "4"], [1000, 0.5, 4, 4]),
        (["０．２６", "３"], [0.26, 3]),
        (["$(217.00)", "$-", "$ 1,200.00"], [-217, 0, 1200]),
        (["CAD 24,000", "CAD 900"], [24000, 900]),
        (["1 hour", *(f"{n} hours" for n in range(2, 40))], range(1, 40)),
        (PAY, PAY),
    ],
)
def test_quantities_have_their_value(read, cells, expected):
    kind, _, values = read(cells)
    assert kind == "number"
    np.testing.assert_array_equal(values[: len(expected)], list(expected))


@given(st.integers(-(10**12), 10**12))
def test_cents_survive_either_decimal_mark(cents):
    english = f"{cents / 100:,.2f}"
    assert numbers.parsed(english).point == cents / 100
    assert numbers.parsed(english.translate(str.maketrans(",.", ".,"))).comma == cents / 100


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ["07030", "10001"]),
        ("x", ["01", "1", "001", "1.1", "1.10"]),
        ("Zip", ["10001", "94110"]),
        ("diagnosisCode", ["250.1", "401"]),
        ("branch_id", ["1", "2", "3"]),
        ("x", ["0", "1", "2", "3+"]),
        ("x", ["1-5", "6-10", "11-12"]),
        ("x", ["1st", "2nd"]),
        ("x", ["NA", "EU"]),
        ("x", ["+", "-"]),
        ("x", ["None", "Some", "Many"]),
        ("x", ["36 months", "60 months"]),
    ],
)
def test_codes_stay_as_they_are_written(read, name, cells):
    kind, _, values = read(cells, name)
    assert (kind, set(values)) == ("text", set(cells))


@pytest.mark.parametrize("ending", ["parquet", "json"])
def test_a_typed_format_keeps_its_strings_and_its_numbers(read, ending):
    assert set(read(["10", "20"], ending=ending).values) == {"10", "20"}
    assert set(read([1.234, 5.678], ending=ending).values) == {1.234, 5.678}


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y%m%d",
        "%Y%m",
        "%d%m%Y",
        "%d.%m.%Y",
        "%m/%d/%y",
        "%d %b %Y",
        "%b-%y",
        "%Y-%m-%dT%H:%MZ",
    ],
)
def test_dates_are_dates(read, spelling):
    assert (
        read(pd.date_range("2022-01-05", periods=60, freq="11D").strftime(spelling)).kind == "date"
    )


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", 5000 + SHUFFLED),
        ("customerID", PAY),
        ("userid", 7 + 991 * SHUFFLED),
        ("Account No", 991 * SHUFFLED),
    ],
)
def test_ids_are_no_quantities(read, name, cells):
    assert read(cells, name).kind == "id"
    assert list(read(cells, name, f"{name}=number").values) == list(cells)


def test_an_amount_paid_is_no_id(read):
    assert read(7 + 991 * SHUFFLED, "amount_paid").kind == "number"


def test_spellings_of_one_value_are_merged(read):
    assert set(read(["yes", "yes", "Y", "TRUE", "no", "no", "n"]).values) == {"yes", "no"}
    assert set(read(["rent", "rent", "Rent.", "ｒｅｎｔ", "own"]).values) == {"rent", "own"}
    assert set(read(["N", "S", "Y"]).values) == {"N", "S", "Y"}


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["26%", "0.19"], "different units"),
        (["$5", "€5"], "different units"),
        (["50.300 €", "35.700 €"], "decimal mark or a thousands separator"),
        (["$1.5", "$1.5", "$2,5"], "row 4.*different decimal marks"),
        (["1", "1,2", "2,3"], "a number or a list.*-p types"),
        (100_003 + 991 * SHUFFLED, "6 digits.*-p types"),
        (["1.1", "1.10", "1.2"], "one number, but two codes.*-p types"),
        (["10001", "94112", "60614"], "5 digits.*-p types"),
        (7 + 991 * np.arange(120), "rises with every row.*-p types"),
        ([*range(20, 50), *["refused"] * 9], "'refused' is not a number"),
    ],
)
def test_what_reads_two_ways_is_refused_until_its_type_is_stated(read, cells, cause):
    with pytest.raises(InputError, match=cause):
        read(cells)
    assert set(read(cells, types="X = Text").values) == set(map(str, cells))


@pytest.mark.parametrize(
    ("last", "dropped"),
    [
        (["Total", "", "99"], True),
        (["Average", "", "5"], True),
        (["Median", "10", "21"], True),
        (["Yhteensä", "210", "420"], True),
        (["", "210", ""], True),
        (["north", "210", "7"], False),
        (["north", "", "7"], False),
    ],
)
def test_a_totals_row_is_told_from_a_person(last, dropped):
    rows = [["south", str(n), str(2 * n)] for n in range(1, 21)]
    assert totals.rows_in(pd.DataFrame([*rows, last])) == [20] * dropped


def test_total_may_be_a_category():
    rows = [["total", "3"], ["partial", "4"], ["total", ""]] * 5
    assert totals.rows_in(pd.DataFrame(rows)) == []


def test_subtotals_are_told_from_a_category_by_their_sums():
    rows = [["south", str(n), ""] for n in range(1, 7)]
    assert totals.rows_in(pd.DataFrame([*rows, ["Subtotal", "21", ""]] * 3)) == [6, 13, 20]
    assert totals.rows_in(pd.DataFrame([*rows, ["Average", "4", ""]] * 3)) == []


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ["20220820.0", "20220721.0", "20230101.0", ""]),
        ("x", ["20220820", "20220721", "20230101", "0"]),
        ("Start date", ["44976", "45001"]),
        ("x", ["1658966400000", "1675555200000", "1675641600000"]),
    ],
)
def test_dates_that_a_program_wrote_as_numbers_are_dates(read, name, cells):
    assert read(cells, name).kind == "date"


@pytest.mark.parametrize(
    "name", ["Phone calls", "Code coverage", "Spend to date", "Number of loans"]
)
def test_a_word_in_a_quantitys_name_does_not_change_its_type(read, name):
    assert read(PAY, name).kind == "number"


def test_a_stated_type_settles_units_and_marks(read):
    assert set(read(["36 months", "1 month"], types="x=number").values) == {36, 1}
    assert set(read(["50.300 €"], types="x=decimal comma").values) == {50300}
    assert set(read(["50.300 €"], types="x=decimal point").values) == {50.3}


def test_clause_numbers_do_not_settle_the_decimal_mark(saved):
    table = read_table(saved("pay;clause\n" + "50.300;1.1\n35.700;2.1\n" * 20), ["pay"])
    with pytest.raises(InputError, match=r"'50\.300' may hold a decimal mark"):
        columns.typed(table, {})


def test_a_categorical_of_numbers_is_text(tmp_path):
    pd.DataFrame({"x": pd.Categorical([1, 2]), "y": [1, 2]}).to_parquet(tmp_path / "t.parquet")
    found = columns.typed(read_table(tmp_path / "t.parquet"), {})
    assert (found["x"].kind, found["y"].kind) == ("text", "number")
