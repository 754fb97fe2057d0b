import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from privlab.errors import InputError
from privlab.privmedchat.records import Exchange
from privlab.studies.privmedchat import clinic, datasets, profiles, settings
from privlab.tables import Reading

EXAMPLE = Path(__file__).parents[3] / "data" / "example_consultations.csv"
COUNTS = profiles.LAPTOP.counts


def test_the_splits_are_apart_and_the_coins_decide_membership():
    corpus = datasets.load("builtin", COUNTS, 5)
    train = set(corpus.train)
    assert [record in train for record in corpus.audited] == corpus.included
    assert min(sum(corpus.included), len(corpus.included) - sum(corpus.included)) >= 200
    assert not train & set(corpus.test)
    text = str(corpus.train)
    assert [text.count(canary.secret) for canary in corpus.planted] == [1] * 25
    assert not any(canary.secret in text for canary in corpus.unplanted)
    assert corpus.checksum() != datasets.load("builtin", COUNTS, 6).checksum()


def test_removing_a_record_moves_no_other_between_splits():
    records = clinic.consultations(200, np.random.default_rng(0))
    whole, rest = (datasets.split(some, 0.2, 0.3, 1)[:3] for some in (records, records[1:]))
    assert [[r for r in part if r != records[0]] for part in whole] == list(rest)


def test_a_dialogue_becomes_patient_then_doctor_exchanges():
    text = "Doctor: Hi.\nPatient: It hurts:  here. \n\nDoctor: Rest.\nPatient: Ok.\nGuest: Bye."
    assert datasets.exchanges_in(text) == (Exchange("It hurts: here.", "Rest."),)


def saved(table, tmp_path, name="mine.csv", **options):
    table.to_csv(tmp_path / name, index=False, **options)
    return tmp_path / name


def test_a_conversation_is_one_record_however_the_file_is_saved(tmp_path):
    table, (clean, *_) = pd.read_csv(EXAMPLE), datasets.own_table(EXAMPLE)
    assert len(clean) == table["conversation"].nunique() < len(table)
    table.loc[::2, "conversation"] = table["conversation"].str.upper()
    table.columns = ["Conversation ID", " Patient", "DOCTOR"]
    path = saved(table, tmp_path, sep=";", lineterminator="\r\n")
    path.write_bytes(b"\xef\xbb\xbfOur clinic\r\n\r\n" + path.read_bytes())
    assert datasets.own_table(path, unit="conversation id")[0] == clean
    assert datasets.own_table(path, Reading("conversation=Conversation ID"))[0] == clean


def test_without_conversations_each_row_is_a_record_and_the_user_is_told(tmp_path):
    table = pd.read_csv(EXAMPLE).drop(columns="conversation")
    table.loc[3, "doctor"] = ""
    records, _, notes = datasets.own_table(saved(table, tmp_path))
    assert len(records) == len(table) - 1
    assert "1 rows lack a text" in " ".join(notes)
    assert "The unit of privacy is one row" in " ".join(notes)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.drop(columns="doctor"), "no column 'doctor'"),
        (lambda t: t.assign(patient=" "), "column 'patient': every cell is empty"),
        (lambda t: t.head(50), "200 are needed"),
        (lambda t: t.assign(conversation="one"), "1 different records"),
        (lambda t: t.assign(conversation=t["conversation"].mask(t.index == 8)), "row 10, column"),
        (
            lambda t: t.rename(columns={"conversation": "conversation id"}).assign(conversations=1),
            "-p unit",
        ),
    ],
)
def test_a_bad_table_is_refused_by_its_cause(tmp_path, spoil, message):
    with pytest.raises(InputError, match=message):
        datasets.own_table(saved(spoil(pd.read_csv(EXAMPLE)), tmp_path))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"epsilon": 0.0}, "epsilon must be"),
        ({"epsilon": float("nan")}, "epsilon must be"),
        ({"delta": 0.5}, "delta must be"),
        ({"form": "lore"}, "nearest is 'lora'"),
        ({"data": "genmedgpt"}, "nearest is 'genmedgpt5k'"),
        ({"answer_tokens": -3}, "at least 24"),
        ({"answer_tokens": 5000}, "may add up to"),
        ({"judge_model": "big"}, "must be an address"),
    ],
)
def test_bad_parameters_are_refused_before_any_work(parameters, given, message):
    with pytest.raises(InputError, match=message):
        settings.preflight(parameters | given)


def test_the_benchmarks_have_their_published_sizes(monkeypatch):
    if not os.environ.get("PRIVLAB_DATA"):
        pytest.skip("PRIVLAB_DATA does not name a folder of benchmarks")
    assert len(datasets.genmedgpt5k()) == 5452
    conversations = datasets.mts_dialog()
    assert len(conversations) == pytest.approx(973 + 73 + 150, abs=3)
    assert sum(map(len, conversations)) == pytest.approx(4005 + 283 + 577, abs=20)
