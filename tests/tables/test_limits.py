import pandas as pd
import pytest

from privlab.errors import InputError
from privlab.tables import limits, read_table

SAVE = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "parquet": lambda table, path: table.to_parquet(path),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "json": lambda table, path: table.to_json(path, orient="records"),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
}


@pytest.fixture(params=SAVE)
def path(request, tmp_path):
    table = pd.DataFrame({name: ["the same words"] * 400 for name in "abc"})
    SAVE[request.param](table, path := tmp_path / f"t.{request.param}")
    return path


def test_rows_are_limited(path):
    assert len(read_table(path, ["a"], max_rows=400).cells) == 400
    for most in (399, 10):
        with pytest.raises(InputError, match=f"the limit is {most} rows"):
            read_table(path, ["a"], max_rows=most)


@pytest.mark.parametrize(
    ("limit", "enough"), [("MAX_COLUMNS", 3), ("MAX_CELLS", 1200), ("MAX_CHARACTERS", 14)]
)
def test_columns_cells_and_characters_are_limited(path, monkeypatch, limit, enough):
    monkeypatch.setattr(limits, limit, enough)
    assert read_table(path, ["a"]).cells.shape == (400, 3)
    monkeypatch.setattr(limits, limit, enough - 1)
    with pytest.raises(InputError, match=f"the limit is {enough - 1:,} {limit[4:].lower()}"):
        read_table(path, ["a"])


def test_a_file_counts_by_what_it_unpacks_to(path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 15_000)
    with pytest.raises(InputError, match="15,000 bytes"):
        read_table(path)


@pytest.mark.parametrize(
    ("name", "text"),
    [("t.jsonl", '{"a": 1}\n{"a": 2}\n' + "broken\n" * 999), ("t.csv", "a\n" + "1\n" * 999 + "\0")],
)
def test_rows_are_counted_before_the_whole_file_is_parsed(saved, name, text):
    with pytest.raises(InputError, match="the limit is 10 rows"):
        read_table(saved(text, name), ["a"], max_rows=10)
