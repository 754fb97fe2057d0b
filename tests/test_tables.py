import pandas as pd
import pytest

from privlab.errors import InputError
from privlab.tables import find_name, read_table

CLEAN = pd.DataFrame({"town": ["Köln", "Lyon", "Málaga"], "pay": [1200.5, 30, 7], "age": [3, 4, 5]})
PLAIN = "town,pay,age\nKöln,1200.5,3\nLyon,30,4\nMálaga,7,5\n"
SAVED = {
    "plain": PLAIN.encode(),
    "excel": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "windows": PLAIN.encode("cp1252"),
    "unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "decimal comma": PLAIN.replace(",", ";").replace("1200.5", "1.200,5").encode(),
    "thousands": PLAIN.replace("1200.5", '"$1,200.50"').encode(),
    "title and gaps": ("Pay in 2024,,\n\n" + PLAIN.replace("\nL", "\n,,\nL") + "\n\n").encode(),
    "spaces": PLAIN.replace(",", " , ").encode(),
    "index column": CLEAN.to_csv().encode(),
}


@pytest.mark.parametrize("style", SAVED)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, style):
    (path := tmp_path / "t.csv").write_bytes(SAVED[style])
    pd.testing.assert_frame_equal(read_table(path).reset_index(drop=True), CLEAN)


def test_other_formats_read_the_same(tmp_path):
    CLEAN.to_excel(tmp_path / "t.xlsx", index=False, startrow=2)
    CLEAN.to_parquet(tmp_path / "t.parquet")
    CLEAN.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    for suffix in ("xlsx", "parquet", "jsonl"):
        table = read_table(tmp_path / f"t.{suffix}")
        pd.testing.assert_frame_equal(table.reset_index(drop=True), CLEAN)


@pytest.mark.parametrize("word", ["Gaë Dôtî-Vuçfäbü", "서울", "№ 5 µm"])
def test_utf8_is_never_taken_for_another_encoding(tmp_path, word):
    (path := tmp_path / "t.csv").write_text("a,b\n" + f"1,{word}\n" * 30, encoding="utf-8")
    assert set(read_table(path)["b"]) == {word}


def test_gaps_are_missing_but_none_is_a_word(tmp_path):
    (path := tmp_path / "t.csv").write_text("a,b\n1,None\n?,x\nN/A,\n")
    assert read_table(path).isna().to_numpy().tolist() == [[0, 0], [1, 0], [1, 1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("a,b\n1,\0\n", "not text"),
        ("a,b\n", "no rows"),
        ("a,a\n1,2\n", "'a' twice"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "row 4 has more cells"),
        ("a;b\n1,200;x\n3,400;y\n", "decimal mark or a thousands"),
        ("a,b\n" + "1,x\n" * 20 + "1O,x\n", "row 22, column 'a': '1O' is not a number"),
    ],
)
def test_a_faulty_file_names_its_cause(tmp_path, text, cause):
    (path := tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_table(path)


def test_names_match_loosely_unless_that_is_ambiguous():
    assert find_name("credit-risk", ["age", "Credit Risk"], "column") == "Credit Risk"
    assert find_name("AGE", ["age", "AGE"], "column") == "AGE"
    with pytest.raises(InputError, match="nearest is 'age'"):
        find_name("aeg", ["age", "pay"], "column")
