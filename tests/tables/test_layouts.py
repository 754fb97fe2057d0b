import json

import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from privlab.errors import InputError
from privlab.tables import Reading, columns, find_name, listed, read_table

CLEAN = pd.DataFrame({"town": ["Köln", "Lyon", "Málaga"], "pay": [1200.5, 30, 7], "age": [3, 4, 5]})
PLAIN = "town,pay,age\nKöln,1200.5,3\nLyon,30,4\nMálaga,7,5\n"
SAVED = {
    "plain": PLAIN.encode(),
    "excel": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "R": '"town"\tpay\tage\n1\tKöln\t1200.5\t3\n2\tLyon\t30\t4\n3\tMálaga\t7\t5\n'.encode(),
    "old line ends": PLAIN.replace("\n", "\r").encode(),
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
    "index": CLEAN.to_json(orient="index"),
    "split": CLEAN.to_json(orient="split"),
    "lists": json.dumps(CLEAN.to_dict("list")),
    "wrapped": json.dumps({"version": 1, "data": CLEAN.to_dict("records")}),
}


def frame(table):
    return pd.DataFrame({name: it.values for name, it in columns.typed(table, {}).items()})


def assert_clean(path, *required):
    table = frame(read_table(path, required))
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


TEXTS = {
    "cp1252": ["Größe", "situação", "it’s"],
    "mac_roman": ["Zürich", "Genève"],
    "cp1250": ["Łódź", "Kraków"],
    "cp1251": ["Москва", "У меня болит голова уже третий день."],
    "shift_jis": ["東京", "三日前から頭が痛くて、熱もあります。"],
    "gbk": ["北京", "我头疼三天了，还有点发烧。"],
    "cp949": ["서울", "저는 부산에서 간호사로 일합니다."],
}


@pytest.mark.parametrize("encoding", TEXTS)
def test_text_is_read_right_or_the_encoding_is_asked_for(saved, encoding):
    for word in TEXTS[encoding]:
        text = "a,b\n" + f"1,{word}\n" * 30
        for unicode in ("utf-8", "utf-16", "utf-16-le"):
            assert set(read_table(saved(text.encode(unicode))).cells["b"]) == {word}
        path = saved(text.encode(encoding))
        assert set(read_table(path, how=Reading(encoding=encoding)).cells["b"]) == {word}
        try:
            outcome = set(read_table(path).cells["b"])
        except InputError as error:
            outcome = {word} if "line 2" in str(error) and "-p encoding" in str(error) else error
        assert outcome == {word}


def test_letters_far_down_a_file_and_control_characters_are_read(saved):
    path = saved("a,b\n1,\x1b[0m\n" + "1,plain words\n" * 30_000 + "2,Köln\n")
    assert set(read_table(path).cells["b"]) == {"\x1b[0m", "plain words", "Köln"}


def test_a_column_without_a_name_is_kept_unless_it_labels_the_rows(saved):
    table = read_table(saved(",a,,b\n0,1,x,2\n1,3,x,4\n"), ["a"])
    assert table.cells.to_dict("list") == {"a": ["1", "3"], "column 3": ["x", "x"], "b": ["2", "4"]}
    assert "Left out column 1" in " ".join(table.notes)


@given(st.lists(st.text("a ,;|\t\n\"'한", min_size=1), min_size=1), st.sampled_from(",;\t|"))
def test_prose_survives_any_separator(tmp_path_factory, texts, separator):
    # A cell with a tab before each line break looks like rows, and is refused.
    assume(separator != "\t" or not any("\t" in text and "\n" in text for text in texts))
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
        ("t.jsonl", '{"a": "x"}\n{"a": "\\ud83d"}', "row 2 has .*half of a character"),
        ("t.json", '{"train": [{"a": 1}], "test": [{"a": 2}]}', "several tables"),
        ("t.tsv", 'a\tb\n1\t"Hi\n2\tx\n3\t5 ft 10"\n', "row 2 opens a quotation that runs over"),
        ("t.ods", "a,b\n1,2\n", "t.ods: "),
        ("t.xlsx", "a,b\n1,2\n", "t.xlsx: "),
        ("t.parquet", "a,b\n1,2\n", "t.parquet: "),
    ],
)
def test_a_faulty_file_names_its_cause(saved, name, text, cause):
    with pytest.raises(InputError, match=cause):
        frame(read_table(saved(text, name), optional=["a"]))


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


def test_a_databases_null_is_no_text(saved):
    assert list(read_table(saved("a,b\nNULL,1\nNo,2\n"), ["a"]).texts("a")) == ["", "No"]
