import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from privlab.data.pii import Record, Span, occurs, scrubbed, values_in
from privlab.errors import InputError
from privlab.lm import entities
from privlab.patch.splits import pseudonymized
from privlab.studies.patch import datasets, settings
from privlab.studies.patch.datasets import Corpus, Counts

ANN = Record.marked("Dr. Ann Lee, of Bath.", [(4, 11, "name"), (16, 20, "location")])


def test_replacing_values_moves_their_marks():
    masked = scrubbed(ANN)
    assert masked.text == "Dr. <MASK>, of <MASK>."
    assert masked.spans == (Span(4, 10, "name"), Span(15, 21, "location"))
    assert values_in([ANN.part(6, 21)]) == {"Bath": "location"}


def test_a_value_occurs_only_whole():
    assert occurs("Ann Lee", "by Ann Lee's son")
    assert not any(occurs("Ann Lee", text) for text in ["Ann Leeds", "JoAnn Lee", "ann lee"])


@given(st.integers(0, 2**32 - 1))
def test_no_invented_value_is_in_two_groups(seed):
    data = datasets.invented(Counts(9, 12, 15, 12), seed)
    groups = [
        values_in(part) for part in (data.calibration, data.audited, data.validation, data.test)
    ]
    assert list(map(len, groups)) == [9, 12, 15, 18]
    assert len({value for group in groups for value in group}) == 54
    assert not set(values_in(pseudonymized(data.calibration, data.substitutes(), seed))) & set(
        values_in(data.train)
    )
    assert data == datasets.invented(Counts(9, 12, 15, 12), seed)


def test_only_values_that_the_defender_never_saw_are_scored():
    def about(*names):
        return [Record.marked(f"{name} spoke.", [(0, len(name), "name")]) for name in names]

    unmarked = Record("Eve was there.")
    parts = about("Ann"), [*about("Ann", "Bob", "Cy"), unmarked], about("Cy", "Di")
    data = Corpus(*parts, about("Bob", "Di", "Eve", "Flo"))
    assert data.secrets()["member"].to_dict() == {"Bob": True, "Flo": False}
    assert data.secrets()["count"].to_dict() == {"Bob": 1, "Flo": 0}
    assert data.substitutes()["name"] == ["Di"]
    assert "Zulu" in data.substitutes()["race"]


def test_sentences_are_never_cut_within_a_value():
    text = "Mr. J. Smith sued in 1999. He lost.\n\nThey all met Jan van. Der Berg there today."
    start = text.index("Jan")
    found = datasets.sentences(Record.marked(text, [(start, start + 17, "name")]), max_words=4)
    texts = [
        "Mr. J. Smith",
        "sued in 1999.",
        "He lost.",
        "They all met",
        "Jan van. Der Berg there today.",
    ]
    assert [sentence.text for sentence in found] == texts
    assert values_in(found) == {"Jan van. Der Berg": "name"}


def test_no_document_or_stock_sentence_is_in_two_parts():
    whole = [Record(f"Case {i} opens. The court sat. Case {i} ends.") for i in range(40)]
    parts = datasets.candidates(whole, Counts(10, 10, 10, 10), 9, seed=0)
    cases = [{s.text.split()[1] for s in part} - {"court"} for part in parts]
    assert sorted(int(case) for part in cases for case in part) == list(range(40))
    assert sum(s.text == "The court sat." for part in parts for s in part) == 1


@pytest.mark.parametrize("seed", range(5))
def test_calibration_gets_its_share_of_the_text_though_documents_differ_in_length(seed):
    sizes = [30 if i % 10 == 0 else 1 for i in range(200)]
    whole = [
        Record("\n".join(f"Case {i:03}.{j:02}" for j in range(n))) for i, n in enumerate(sizes)
    ]
    calibration, audited, *_ = datasets.candidates(whole, Counts(300, 600, 50, 50), 9, seed)
    wanted = (len(calibration) + len(audited)) / 3
    assert wanted - 10 <= len(calibration) <= wanted + 35  # it ends with a whole document


def table(spans):
    texts = [f"Ann{i:02} came, with Acme; then left." for i in range(20)]
    return pd.DataFrame({"Text": texts, "Spans": [spans] * 20})


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet", ".xlsx"])
def test_a_table_gives_the_same_marks_in_any_form(suffix, tmp_path):
    listed = [{"start": 0, "end": 5, "label": "PERSON"}, {"start": 17, "end": 21, "label": "ORG"}]
    nested, flat, path = table(listed), table('[[0, 5, "name"]]'), tmp_path / f"own{suffix}"
    {
        ".csv": lambda: flat.to_csv(path, index=False),
        ".tsv": lambda: table(json.dumps(listed)).to_csv(path, sep="\t"),
        ".jsonl": lambda: nested.to_json(path, orient="records", lines=True),
        ".parquet": lambda: nested.to_parquet(path),
        ".xlsx": lambda: flat.to_excel(path, index=False, startrow=2),
    }[suffix]()
    expected = [Record(text, (Span(0, 5, "name"),)) for text in flat["Text"]]
    assert datasets.read(str(path))[:2] == (expected, True)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_spans_count_the_characters_that_the_user_wrote(separator, tmp_path):
    texts = [f"    Zoe\u0308 met Ann Lee, aged {i}, at 9." for i in range(20)]
    spans = [(13, 20, "name"), (26, 99, "age")]
    saved = pd.DataFrame({"text": texts, "spans": [spans] * 20}).to_csv(sep=separator, index=False)
    (tmp_path / "own.csv").write_text(f"Cases, 2024\n\n{saved}```\n", encoding="utf-8")
    found = datasets.read(str(tmp_path / "own.csv")).records
    assert [record.text for record in found] == texts
    assert values_in(found) == {"Ann Lee": "name"}


def test_a_lone_column_keeps_its_commas(tmp_path):
    texts = [f"Ann, aged {i}; of Leeds, left." for i in range(20)]
    (tmp_path / "own.csv").write_text("\n".join(["sep=,", "Cases", " TEXT", *texts]))
    assert datasets.read(str(tmp_path / "own.csv"))[:2] == (list(map(Record, texts)), False)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (table("Ann"), "row 2, column 'Spans': must be JSON"),
        (table("[[0, 5,"), "row 2, column 'Spans': must be JSON"),
        (table('[[1, 6, "name"]]'), "not whole words"),
        (table('[[0, 99, "name"]]'), "not within the text"),
        (table('[[0, 5, "thing"]]'), "none of the labels"),
        (table('[[0, 5, "name"]]').head(19), "19 different texts"),
        (table("[]").rename(columns={"Text": "body"}), "no column 'text'"),
        (table('[[6, 10, "name"]]'), "too few different names"),
    ],
)
def test_a_bad_table_is_refused_before_any_work(frame, message, tmp_path):
    frame.to_csv(tmp_path / "own.csv", index=False)
    parameters = {"profile": "smoke", "seed": 0, "data": str(tmp_path / "own.csv"), "model": ""}
    parameters |= {
        "device": "cpu",
        "budget": 0,
        "epsilon": 8,
        "epochs": 0,
        "records": 0,
        "columns": "",
    }
    with pytest.raises(InputError, match=message):
        settings.preflight(parameters)


def test_what_is_left_out_or_cut_is_counted(tmp_path):
    frame = table('[[0, 5, "name"], [17, 21, "firm"]]')
    frame.loc[20], frame.loc[21] = frame.loc[0], ["...", ""]
    frame.to_csv(tmp_path / "own.csv", index=False)
    notes = datasets.read(str(tmp_path / "own.csv")).notes[-3:]
    assert [note[:14] for note in notes] == ["1 rows have no", "1 rows repeat ", "22 marks have "]
    whole = [Record("One two three four. Five six.\n" + "x" * 200)]
    assert datasets.cutting(whole, 3) == [
        "The documents have 3 sentences.",
        "1 are split into passages of 3 words or fewer.",
        "1 have too few spaces to be prose, and are left out.",
    ]


def test_tagged_words_are_joined_into_values():
    text = "Ann Lee Bob of New York is Polish at Acme under the Convention J"
    labels = "B-PER I-PER B-PER O B-LOC I-LOC O B-MISC O B-ORG O O B-MISC B-PER"
    words, at = [], 0
    for word, label in zip(text.split(), labels.split(), strict=True):
        words.append((at, at + len(word), label))
        at += len(word) + 1
    found = values_in([Record.marked(text, entities.pii_among(text, entities.joined(words)))])
    assert found == {"Ann Lee": "name", "Bob": "name", "New York": "location", "Polish": "race"}


def test_a_word_takes_its_first_tokens_label():
    model = entities.untrained(["a few other words"], seed=0)
    model.network.classifier.bias.data[1] = 1e3
    texts = ["Zuzanna Kowalska", "", "Bo"]
    marked = map(Record.marked, texts, entities.find_pii(model, texts))
    assert [[v.strip() for v in values_in([r])] for r in marked] == [texts[0].split(), [], []]
