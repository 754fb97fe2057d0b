"""What every study makes of its example file, saved in each way, and of an unusable one."""

import csv
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest

from privlab import lm
from privlab.cli import main
from privlab.suite import parameters, studies
from privlab.tables import limits

DATA = Path(__file__).parents[1] / "data"
# The example file, and a column that the study cannot do without.
EXAMPLES = {
    "cipo": ("example_facts.csv", "question"),
    "grasp": ("example_comments.csv", "text"),
    "patch": ("example_court.csv", "text"),
    "privmedchat": ("example_consultations.csv", "patient"),
    "counterfactuals": ("example_loans.csv", "Repaid"),
}
each_study = pytest.mark.parametrize("study", EXAMPLES)


def example(study):
    """With Korean and accents in it. The letters that change leave every span where it was."""
    table = pd.read_csv(DATA / EXAMPLES[study][0])
    prose = ["question", "text", "patient", "Region"]
    return table.replace({name: {"[ct]h": "한é"} for name in prose if name in table}, regex=True)


def untidy(table, path):
    """As a spreadsheet in Germany saves it."""
    text = table.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    gap = ";" * (table.shape[1] - 1) + "\r\n"
    header, _, rows = text.partition("\r\n")
    path.write_bytes(f"Export, May 2024{gap}{gap}{header}\r\n{gap}{rows}{gap}".encode("utf-8-sig"))


FORMS = {
    "untidy.csv": untidy,
    "quoted.tsv": lambda t, path: t.to_csv(path, sep="\t", index=False, quoting=csv.QUOTE_ALL),
    "t.json": lambda t, path: t.to_json(path, orient="records"),
    "t.jsonl": lambda t, path: t.to_json(path, orient="records", lines=True, force_ascii=False),
    "t.parquet": lambda t, path: t.to_parquet(path),
    "T.XLSX": lambda t, path: t.to_excel(path, index=False, startrow=2, engine="openpyxl"),
}


def checksum(study, path, **given):
    found = studies.find(study)
    given |= {"target": "repaid"} if study == "counterfactuals" else {}
    values = parameters.resolve(found.notebook, {"profile": "smoke", "data": path, **given})
    settings = import_module(found.package)
    if study == "counterfactuals":
        return settings.dataset_for(values).checksum()
    return settings.corpus_for(values, *[None] * (study in ("grasp", "patch"))).checksum()


@pytest.mark.slow
@each_study
def test_every_form_gives_the_same_data(study, tmp_path):
    (table := example(study)).to_csv(tmp_path / "clean.csv", index=False)
    found = {"clean": checksum(study, tmp_path / "clean.csv")}
    for name, save in FORMS.items():
        save(table, tmp_path / name)
        found[name] = checksum(study, tmp_path / name)
    assert found == dict.fromkeys(found, found["clean"])
    assert found["clean"] != checksum(study, DATA / EXAMPLES[study][0])


@pytest.mark.parametrize("study", list(EXAMPLES)[:4])
def test_columns_may_have_another_case_or_name(study, tmp_path):
    name, column = EXAMPLES[study]
    table = pd.read_csv(DATA / name).rename(columns=lambda name: f" {name.upper()} ")
    table.rename(columns={f" {column.upper()} ": "내 글"}).to_csv(tmp_path / "t.csv", index=False)
    mapped = checksum(study, tmp_path / "t.csv", columns=f"{column}=내 글")
    assert mapped == checksum(study, DATA / name)


FAULTS = {
    "no column": (lambda table, column: table.drop(columns=column), "column '{}'"),
    "no rows": (lambda table, column: table.head(0), "no rows"),
    "empty": (lambda table, column: pd.DataFrame(), "empty"),
    "few rows": (lambda table, column: table.head(7), "are needed"),
    "large": (lambda table, column: pd.concat([table] * 200), "too large"),
}


@pytest.mark.slow
@each_study
@pytest.mark.parametrize("fault", FAULTS)
def test_a_file_is_refused_before_any_model(study, fault, tmp_path, monkeypatch, capsys):
    (spoil, cause), column = FAULTS[fault], EXAMPLES[study][1]
    monkeypatch.setattr(limits, "MAX_BYTES", 200_000)
    for name in ("locate", "require_kind"):
        monkeypatch.setattr(lm, name, lambda *_: pytest.fail("it went for a model"))
    spoil(example(study), column).to_csv(path := tmp_path / "mine.csv", index=False)
    options = ["-p", "target", column] if study == "counterfactuals" else []
    assert main(["run", study, "-p", "data", str(path), *options, "--out", str(tmp_path)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "mine.csv" in line
    assert cause.format(column) in line
    assert list(tmp_path.iterdir()) == [path]
