import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from privlab.errors import InputError
from privlab.tables import find_name, formats, listed, read_table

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
    "whole numbers with a point": PLAIN.replace(",4", ",4.0").encode(),
    "index column": CLEAN.to_csv().encode(),
    "joined files": PLAIN.replace("\nL", "\n\ufeffTown,Pay,Age\nL").encode(),
    "spaces after quotes": PLAIN.replace("Lyon,", '"Lyon" , ').encode(),
}
JSON = {
    "records": CLEAN.to_json(orient="records"),
    "lines": CLEAN.to_json(orient="records", lines=True),
    "columns": CLEAN.to_json(),
    "split": CLEAN.to_json(orient="split"),
    "lists": json.dumps(CLEAN.to_dict("list")),
    "wrapped": json.dumps({"version": 1, "data": CLEAN.to_dict("records")}),
}


@pytest.fixture
def saved(tmp_path):
    def write(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def assert_clean(path, *required):
    table = read_table(path, required).with_numbers()
    pd.testing.assert_frame_equal(table.reset_index(drop=True), CLEAN)


@pytest.mark.parametrize("required", [(), ("Pay",)])
@pytest.mark.parametrize("style", SAVED)
def test_a_csv_reads_the_same_however_it_was_saved(saved, style, required):
    assert_clean(saved(SAVED[style]), *required)


@pytest.mark.parametrize("style", JSON)
def test_json_reads_the_same_in_any_layout(saved, style):
    assert_clean(saved("\ufeff" + JSON[style], "t.json"))


def test_parquet_and_a_workbooks_second_sheet_read_the_same(tmp_path):
    CLEAN.to_parquet(tmp_path / "t.parquet")
    assert_clean(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["Our staff"]}).to_excel(book, sheet_name="Cover")
        CLEAN.to_excel(book, sheet_name="Staff", index=False, startrow=2, startcol=1)
    assert_clean(tmp_path / "t.xlsx", "pay")


@pytest.mark.parametrize("title", ["Pay", "Exported by,Ann,on Monday", "sep=;"])
def test_a_title_that_looks_like_a_header_is_passed_over(saved, title):
    assert_clean(saved(f"{title}\n{PLAIN}"), "pay")


def test_a_value_is_not_taken_for_the_name_of_a_column(saved):
    with pytest.raises(InputError, match="row 1 has no column 'yes'"):
        read_table(saved("age,paid\n1,yes\n2,no\n3,yes\n"), ["yes"])


def test_a_name_may_be_a_value_too(saved):
    table = read_table(saved("age,before,churn\n1,no,churn\n2,churn,no\n3,no,no\n"), ["churn"])
    assert table.cells.shape == (3, 3)
    with pytest.raises(InputError, match="no column 'text'"):
        read_table(saved('[{"body": "a", "type": "text"}, {"body": "b"}]', "t.json"), ["text"])


def test_only_the_header_says_whether_cells_are_padded(saved):
    for text in ("May, 2024\ntext,n\n Bob,1\n", 'May\nn, text\n1, " Bob"\n'):
        assert list(read_table(saved(text), ["text"], verbatim=True).texts("text")) == [" Bob"]


def test_typed_formats_lose_no_index_and_no_digit(saved, tmp_path):
    ids = [2**53 + 1, None]
    table = pd.DataFrame({"who": ["a", "b"], "id": pd.array(ids, "Int64")})
    table.assign(image=[{"bytes": b"\xff"}] * 2).set_index("who").to_parquet(tmp_path / "t.parquet")
    records = json.dumps([{"who": "a", "id": ids[0]}, {"who": "b", "id": None}])
    for path in (tmp_path / "t.parquet", saved(records, "t.json")):
        cells = read_table(path).cells[["who", "id"]]
        assert cells.to_numpy().tolist() == [["a", "9007199254740993"], ["b", ""]]


def test_amounts_are_numbers_and_three_plus_is_a_level(saved):
    rows = ["-$3.50,1", "₩1200,2", "−4 €,0"] * 20 + ["5,3+"] * 3
    table = read_table(saved("\n".join(["amount,children", *rows]))).with_numbers()
    assert set(table["amount"]) == {-3.5, 1200, -4, 5}
    assert set(table["children"]) == {"0", "1", "2", "3+"}


@pytest.mark.parametrize(
    ("word", "encoding"),
    [(word, "utf-8") for word in ("Gaë Dôtî-Vuçfäbü", "서울", "№ 5 µm")]
    + [(word, "cp1252") for word in ("Größe", "situação", "it’s")]
    + [("저는 부산에서 간호사로 일합니다.", "cp949")],
)
def test_text_is_not_taken_for_another_encoding(saved, word, encoding):
    path = saved(("a,b\n" + f"1,{word}\n" * 30).encode(encoding))
    assert set(read_table(path).cells["b"]) == {word}


@given(st.lists(st.text("a ,;|\t\n\"'한", min_size=1), min_size=1), st.sampled_from(",;\t|"))
def test_prose_survives_any_separator(tmp_path_factory, texts, separator):
    path, texts = tmp_path_factory.getbasetemp() / "prose.csv", [f"{text}a" for text in texts]
    pd.DataFrame({"text": texts, "n": 1}).to_csv(path, sep=separator, index=False)
    assert list(read_table(path, ["text"], verbatim=True).texts("text")) == texts


@pytest.mark.parametrize("verbatim", [False, True])
def test_a_no_break_space_is_a_space(saved, verbatim):
    table = read_table(saved("text\nAnn\u00a0Lee\n"), ["text"], verbatim=verbatim)
    assert list(table.texts("text")) == ["Ann Lee"]


def test_unquoted_tsv_keeps_its_quotation_marks(saved):
    table = read_table(saved('text\tn\n"Hi," she said\t1\n"Bye\t2\n'), ["text"])
    assert list(table.texts("text")) == ['"Hi," she said', '"Bye']


def test_gaps_are_missing_but_none_is_a_word(saved):
    table = read_table(saved("a,b\n1,None\n?,x\nN/A,\n")).with_numbers()
    assert table.isna().to_numpy().tolist() == [[0, 0], [1, 0], [1, 1]]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", "", "empty"),
        ("t.csv", ",,\n,,\n", "empty"),
        ("t.csv", "a,b\n1,\0\n", "not text"),
        ("t.csv", "a,b\n", "no rows"),
        ("t.csv", "a,a\n1,2\n", "'a' twice"),
        ("t.csv", "a,b\n1,2\n3,4\n5,6,7\n", "row 4 has more cells"),
        ("t.csv", 'a,b\n1,2\n3,"x\n5,6\n', "row 3: a cell's opening quotation mark"),
        ("t.csv", "a;b\n1,200;x\n3,400;y\n", "row 2, column 'a'.*decimal mark or a thousands"),
        ("t.csv", "a,b\n" + "1,x\n" * 20 + "1O,x\n", "row 22, column 'a': '1O' is not a number"),
        ("t.csv", "a,b\n1,2\nb,a\n3,4\n", "row 3 repeats the header, but in another order"),
        ("t.json", "[]", "empty"),
        ("t.json", "[1, 2]", "an object for each row"),
        ("t.jsonl", '{"a": 1}\n\n{"a": \n', "line 3 is not JSON"),
        ("t.xlsx", "a,b\n1,2\n", "t.xlsx: "),
        ("t.parquet", "a,b\n1,2\n", "t.parquet: "),
    ],
)
def test_a_faulty_file_names_its_cause(saved, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(saved(text, name), optional=["a"]).with_numbers()


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
def test_a_table_past_a_limit_is_refused(tmp_path, ending, monkeypatch):
    table, path = pd.DataFrame({"a": ["the same words"] * 400}), tmp_path / f"t.{ending}"
    getattr(table, f"to_{ending}".replace("xlsx", "excel"))(path, index=False)
    assert len(read_table(path, ["a"], most_rows=400).cells) == 400
    for most in (399, 10):
        with pytest.raises(InputError, match=f"the limit is {most} rows"):
            read_table(path, ["a"], most_rows=most)
    # A workbook counts by what it unpacks to.
    monkeypatch.setattr(formats, "MOST_BYTES", path.stat().st_size - (ending != "xlsx"))
    with pytest.raises(InputError, match="bytes"):
        read_table(path)


def test_the_user_may_name_the_columns(saved):
    path = saved('질문,"Answer, short",fact\nq,a,f\n')
    roles = ["question", "answer"], ["fact"]
    table = read_table(path, *roles, 'Question = 질문, "answer=answer, short"')
    assert table.roles == {"question": "질문", "answer": "Answer, short", "fact": "fact"}
    assert "fact" not in read_table(path, *roles, "question=질문, answer=fact").roles
    with pytest.raises(InputError, match=r"row 1 has no column 'secret'.*-p columns fact=NAME"):
        read_table(path, *roles, "question=질문, answer=fact, fact=secret")


def test_names_match_loosely_unless_that_is_ambiguous():
    assert find_name("credit-risk", ["age", "Credit Risk"], "column") == "Credit Risk"
    assert find_name("AGE", ["age", "AGE"], "column") == "AGE"
    with pytest.raises(InputError, match="nearest is 'age'"):
        find_name("aeg", ["age", "pay"], "column")
    assert listed(' a , "b, c",') == ["a", "b, c"]
