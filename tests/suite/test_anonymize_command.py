"""`privlab anonymize`. Most tests stand a simple rewriter in for the model."""

import json
from pathlib import Path
from types import SimpleNamespace

import openpyxl
import pandas as pd
import pytest

from privlab.cli import main
from privlab.grasp import Anonymizer, Rewrite

STORED = Path(__file__).parents[1] / "stored" / "format-1" / "anonymizer"
ROWS = [
    {"id": 1, "Zip": "007", "Body": "=Ann is a nurse", "tags": ["a"]},
    {"id": 2, "Zip": "008", "Body": "secret of Ann", "tags": []},
    {"id": 3, "Zip": "009", "Body": "Ann,\nsaid 語", "tags": ["b"]},
]


@pytest.fixture
def anonymize(tmp_path, monkeypatch):
    def rewrite(texts):
        return [Rewrite(t.replace("Ann", "X"), ("unfinished",) * ("secret" in t)) for t in texts]

    monkeypatch.setattr(Anonymizer, "load", lambda *_: SimpleNamespace(rewrite=rewrite))
    monkeypatch.chdir(tmp_path)
    Path("in.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    return lambda *words: main(["anonymize", "--model", "m", *words])


def test_flagged_rows_stay_out_and_are_counted_and_other_columns_keep_their_types(
    anonymize, capsys
):
    assert anonymize("in.jsonl", "--column", "body", "--out", "out.jsonl") == 0
    written = list(map(json.loads, Path("out.jsonl").read_text(encoding="utf-8").splitlines()))
    assert written == [row | {"Body": row["Body"].replace("Ann", "X")} for row in ROWS[::2]]
    said = capsys.readouterr().out
    assert "1 flagged rows are left out" in said
    assert "1 unfinished: rows 2" in said
    assert "copied as they are" in said
    assert not Path("out.jsonl").stat().st_mode & 0o077


def test_flagged_rows_are_marked_if_asked_for_and_no_text_becomes_a_formula(anonymize):
    for ending in ("csv", "xlsx", "parquet"):
        assert (
            anonymize("in.jsonl", "--column", "Body", "--out", f"o.{ending}", "--keep-flagged") == 0
        )
    table = pd.read_csv("o.csv", dtype=str).fillna("")
    assert list(table["anonymizer_flags"]) == ["", "unfinished", ""]
    assert list(table["Body"]) == ["'=X is a nurse", "secret of X", "X,\nsaid 語"]
    cell = openpyxl.load_workbook("o.xlsx").active["C2"]
    assert (cell.value, cell.data_type) == ("=X is a nurse", "s")
    assert list(pd.read_parquet("o.parquet")["id"]) == [1, 2, 3]


def test_a_text_file_goes_line_by_line(anonymize):
    Path("in.txt").write_bytes("Ann, one; two\r\n\r\na secret\r\nlast é".encode("utf-16"))
    assert anonymize("in.txt", "--out", "out.txt") == 0
    assert Path("out.txt").read_text(encoding="utf-8") == "X, one; two\n\nlast é\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--column", "Body", "--out", "in.jsonl"], "would be overwritten"),
        (["--out", "o.csv"], "no column 'text'"),
        (["--column", "tags", "--out", "o.csv"], "lists or objects"),
        (["--column", "Body", "--out", "o.doc"], "unknown format"),
        (["--column", "Body", "--out", "o.txt", "--keep-flagged"], "needs a table"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(anonymize, capsys, words, cause):
    assert anonymize("in.jsonl", *words) == 2
    assert cause in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["in.jsonl"]


@pytest.mark.slow
def test_a_stored_anonymizer_gives_what_its_own_call_does(tmp_path):
    texts = ["Write to ann@example.org about my patients.", "", "The weather is mild."]
    pd.DataFrame({"text": texts, "n": range(3)}).to_csv(given := tmp_path / "in.csv", index=False)
    words = [given, "--model", STORED, "--out", (out := tmp_path / "out.json"), "--keep-flagged"]
    assert main(["anonymize", *map(str, words)]) == 0
    expected = [rewrite.text for rewrite in Anonymizer.load(STORED).rewrite(texts)]
    assert [row["text"] for row in json.loads(out.read_bytes())] == expected
    assert "example.org" not in out.read_text(encoding="utf-8")


@pytest.mark.parametrize("header", ["id,text", '"id","text"'])
def test_a_column_without_a_name_never_lets_the_text_through(anonymize, capsys, header):
    Path("in.csv").write_text(f"{header}\n1,Ann called,late\n2,Ann left,early\n")
    assert anonymize("in.csv", "--out", "out.csv") == 2
    assert "one more cell than the header" in capsys.readouterr().err


@pytest.mark.parametrize("out", ["out.xlsx", "out.jsonl", "out.parquet"])
def test_long_ids_and_booleans_keep_their_values(anonymize, out):
    rows = [{"id": 1234567890123456789 + n, "ok": bool(n), "text": "Ann"} for n in range(2)]
    pd.DataFrame(rows).assign(photo=b"\xff" * 99).to_parquet("in.parquet")
    assert anonymize("in.parquet", "--out", out) == 0
    assert anonymize(out, "--out", "back.json") == 0
    back = json.loads(Path("back.json").read_bytes())
    assert [row | {"id": int(row["id"])} for row in back] == [it | {"text": "X"} for it in rows]


def test_a_txt_file_with_a_named_column_is_a_table_and_a_row_is_one_line(anonymize):
    Path("in.txt").write_text('id\ttext\n1\t"Ann\nleft"\n2\tAnn\n', encoding="utf-16")
    assert anonymize("in.txt", "--column", "text", "--out", "out.txt") == 0
    assert Path("out.txt").read_text() == "X left\nX\n"
