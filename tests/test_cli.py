import re
from itertools import product

import pytest

from privlab.cli import main


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("rnu", "nearest is 'run'"),
        ("run counterfactual", "nearest is 'counterfactuals'"),
        ("run -p sede 1", "nearest is 'seed'"),
        ("run --profil smoke", "nearest is '--profile'"),
        ("run --profile smok", "nearest is 'smoke'"),
        ("run --profile smoke -p profile paper", "given twice"),
        ("run -p seed 1.5", "seed must be a whole number"),
        ("run -p seed -1", "seed must be from 0"),
        ("run counterfactuals -p k 0", "k must be from 2"),
        ("run counterfactuals -p data lendingclub", "nearest is 'lending_club'"),
        ("run counterfactuals -p data none.csv -p target y", "no such file"),
        ("run counterfactuals -p target income", "for your own file"),
        ("run cipo -p columns question=q", "for your own file"),
        ("run grasp -p data t.csv -p columns body", "pairs such as text=YOUR_NAME"),
        ("run patch -p data t.csv -p columns txet=body", "nearest is 'text'"),
        ("run cipo -p extras maybe", "must be true or false"),
        ("run cipo -p device tpu", "unknown device"),
        ("run cipo -p model ./no/such/model", "is not a folder"),
        ("run patch -p budget -1", "budget must be from 0"),
        ("run patch -p epochs 1", "epochs must be from 2"),
        ("run patch -p records 500", "for real documents"),
        ("run patch -p data tab_echr", "nearest is 'tab_echr_dev_text'"),
        ("run compare -p epsilon 0", "epsilon must be from 0.1"),
        ("run compare -p data people.csv", "data must be builtin"),
        ("sweep cipo", "required: --over"),
        ("sweep cipo --over seed", "takes NAME=V1,V2"),
        ("sweep cipo --over sede=1,2", "nearest is 'seed'"),
        ("sweep cipo --over seed=1,x", "seed must be a whole number"),
        ("sweep cipo --over seed=1,2 -p seed 3", "given twice"),
        ("sweep cipo --over seed=1,2 --jobs 0", "1 or more"),
        ("sweep counterfactuals --over k=4,0", "k must be from 2"),
        ("check nowhere", "holds no run"),
        ("report nowhere", "holds no run"),
    ],
)
def test_bad_input_is_refused_in_one_line_before_any_work(
    words, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(words.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


def test_init_copies_the_notebooks_and_keeps_an_edited_one(tmp_path, capsys):
    assert main(["init", str(tmp_path)]) == 0
    edited, deleted, *others = sorted(tmp_path.glob("*.ipynb"))
    assert len(others) == 5
    assert len(list(tmp_path.glob("data/example_*.csv"))) == 5
    for page in tmp_path.rglob("*.md"):
        for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), page
    edited.write_text("my answers")
    deleted.unlink()
    assert main(["init", str(tmp_path)]) == 0
    assert edited.read_text() == "my answers"
    assert deleted.exists()
    assert f"Kept {edited}" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "name"),
    [
        *product(
            ["run counterfactuals --out .", "report . --reference"],
            ["index.html", "counterfactuals/notes.txt"],
        ),
        *product(
            ["sweep counterfactuals --over seed=0 --out ."],
            ["index.html", "means.csv", "figures/usable.png"],
        ),
    ],
)
def test_a_users_own_files_stay_where_they_are(words, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (own := tmp_path / name).parent.mkdir(exist_ok=True)
    own.write_text("mine")
    assert main(words.split()) == 2
    assert own.read_text() == "mine"


def test_list_shows_parameters_and_times(capsys):
    assert main(["list"]) == 0
    listing = capsys.readouterr().out
    assert "counterfactuals:" in listing
    assert "seed = 0" in listing
    assert "expected minutes" in listing
