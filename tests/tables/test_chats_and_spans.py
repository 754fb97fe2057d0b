import json

import pandas as pd
import pytest

from privlab.errors import InputError
from privlab.studies.cipo import datasets as facts
from privlab.tables import documents, read_table

ROLES = ["patient", "doctor"]
SAID = [("system", "Be kind."), ("user", "Hi."), ("user", "It hurts."), ("assistant", "Rest.")]
SAID += [("user", "How long?"), ("assistant", "Два дня."), ("user", "Thanks.")]
OPENAI = [{"role": role, "content": text} for role, text in SAID]
PARTS = [{"role": role, "content": [{"type": "text", "text": text}]} for role, text in SAID]
SHAREGPT = [{"from": {"user": "human", "assistant": "gpt"}.get(r, r), "value": t} for r, t in SAID]


@pytest.fixture
def lines(saved):
    return lambda rows: saved("".join(json.dumps(row) + "\n" for row in rows), "t.jsonl")


@pytest.mark.parametrize(
    ("row", "columns"),
    [
        ({"messages": OPENAI}, ""),
        ({"messages": PARTS}, ""),
        ({"conversations": SHAREGPT}, ""),
        ({"completion": OPENAI[3:], "prompt": OPENAI[:3]}, ""),
        ({"log": OPENAI}, "patient=log, doctor=log"),
    ],
)
def test_a_chat_gives_its_words(lines, tmp_path, row, columns):
    (frame := pd.DataFrame([row] * 2)).to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    for path in (lines([row] * 2), tmp_path / "t.csv", tmp_path / "t.parquet"):
        table = read_table(path, ROLES, how=columns, spoken=ROLES)
        assert list(table.texts("patient")) == ["Hi.\nIt hurts.", "How long?"] * 2
        assert list(table.texts("doctor")) == ["Rest.", "Два дня."] * 2
        assert table.origin.nunique() == 2


def test_a_study_of_single_texts_gets_all_that_was_said(lines):
    table = read_table(lines([{"messages": OPENAI[:4]}] * 2), ["text"], spoken=["text"])
    assert list(table.texts("text")) == ["Hi.\nIt hurts.\nRest."] * 2


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"messages": [{"role": "nurse", "content": "Hi."}]}, "row 1.*the speaker 'nurse'"),
        ({"patient": "Hi.", "doctor": {"text": ["Rest."]}}, "'doctor': it holds lists or objects"),
    ],
)
def test_json_never_passes_for_words(lines, row, cause):
    with pytest.raises(InputError, match=cause):
        read_table(lines([row] * 2), ROLES, spoken=ROLES).texts("doctor")


def test_an_answer_may_be_its_own_fact(lines):
    splits = enumerate(["forget"] * 4 + ["retain"] * 12)
    rows = [
        {"question": f"Who has boat {n}?", "answer": f"Sailor{n}", "split": s} for n, s in splits
    ]
    corpus = facts.own_table(lines(rows), 25, 0, "fact=answer")
    assert [item.fact for item in corpus.forget] == ["Sailor0", "Sailor1", "Sailor2", "Sailor3"]


TAB = {"entity_type": "PERSON", "start_offset": 4, "end_offset": 11, "span_text": "Ann Lee"}
STUDIO = {"labels": ["PER"], "start": 4, "end": 11, "text": "Ann Lee"}
MARKED = {
    "ours": lambda text: {"text": text, "spans": [[4, 11, "name"]]},
    "spaCy": lambda text: {"text": text, "entities": [[4, 11, "PERSON"]]},
    "Presidio": lambda text: {
        "text": text,
        "spans": [{"entity_type": "PERSON", "start": 4, "end": 11}],
    },
    "Presidio's evaluator": lambda text: {
        "text": text,
        "spans": [{"entity_type": "PERSON", "start_position": 4, "end_position": 11}],
    },
    "TAB": lambda text: {"text": text, "annotations": {"a1": {"entity_mentions": [TAB]}}},
    "Label Studio, short": lambda text: {"text": text, "label": [STUDIO]},
    "Label Studio": lambda text: {
        "data": {"text": text},
        "annotations": [{"result": [{"value": STUDIO}]}],
    },
}


@pytest.mark.parametrize("tool", MARKED)
def test_each_tools_marks_are_read(lines, tool):
    read = documents.read(lines([MARKED[tool](f"Ask Ann Lee about case {n}.") for n in range(20)]))
    assert read.marked
    assert {record.spans for record in read.records} == {((4, 11, "name"),)}


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"spans": [{"from": 4, "to": 11}]}, "needs start, end and label"),
        ({"spans": [STUDIO | {"start": 0, "end": 7}]}, "'Ask Ann', but the mark says 'Ann Lee'"),
        ({"gold": [STUDIO], "guess": [STUDIO]}, r"\['gold', 'guess'\].*-p columns spans=NAME"),
    ],
)
def test_marks_that_are_unclear_are_refused(lines, more, cause):
    with pytest.raises(InputError, match=cause):
        documents.read(lines([{"text": f"Ask Ann Lee about {n}.", **more} for n in range(20)]))


def test_the_marks_of_a_repeated_text_are_joined(lines):
    marks = [[4, 11, "name"]], {"entities": [[15, 20, "GPE"]]}
    rows = [
        {"text": f"Ask Ann Lee of Leeds {n}.", "spans": each} for each in marks for n in range(20)
    ]
    found = {record.spans for record in documents.read(lines(rows)).records}
    assert found == {((4, 11, "name"), (15, 20, "location"))}


def test_plain_lines_are_refused_with_the_way_to_make_a_table_of_them(tmp_path):
    lines = "".join(f"Line {i} has words{', and more' * (i % 3)}.\n" for i in range(30))
    (path := tmp_path / "lines.txt").write_text(lines)
    with pytest.raises(InputError, match="save it as CSV, with a column named text"):
        documents.read(path)
    path.write_text("text\tauthor\n" + lines.replace("\n", "\tAl\n"))
    assert len(documents.read(path).records) == 30
