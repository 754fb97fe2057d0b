import math

import pandas as pd
import pytest
import torch
from scipy.optimize import brentq
from scipy.stats import norm

from privlab import folders
from privlab.errors import InputError
from privlab.studies.privmedchat import datasets, profiles, settings
from privlab.studies.privmedchat.spending import Account

ROWS = range(1200)
VISITS = pd.DataFrame({"patient": [f"A cough for {n} days." for n in ROWS], "doctor": "Rest."})
PEOPLE = [f"p{n // 4}" for n in ROWS]


@pytest.fixture
def read(tmp_path):
    def records(table, unit="", words=False):
        table.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
        found = datasets.own_table(tmp_path / "t.jsonl", unit=unit)
        return found[:2] if words else found[0]

    return records


@pytest.mark.slow
@pytest.mark.parametrize(
    "more",
    [
        {"who": PEOPLE},
        {"who": PEOPLE, "conversation": [n // 2 for n in ROWS]},
        {"who": [None if n % 4 else f"p{n}" for n in ROWS]},
        {"who": [{"id": person, "visit": n} for n, person in enumerate(PEOPLE)]},
        {"who": [f"{n // 2:0{1 + n % 2 * 5}}" for n in ROWS]},
        {"conversation_time": [f"00:{n % 60}" for n in ROWS]},
        {"patient_id": "p0"},
        {"visit": [f"P{n // 4}-V{n % 4}" for n in ROWS]},
    ],
    ids=["repeats", "spans", "blank", "nested", "padded", "time", "one person", "prefix"],
)
def test_a_column_that_may_link_records_makes_the_user_choose(read, more):
    with pytest.raises(InputError, match=f"'{next(iter(more))}' could identify a person.*-p unit"):
        read(VISITS.assign(**more))
    assert len(read(VISITS.assign(**more), "row")) == 1200


def test_the_unit_is_the_column_that_is_named(read):
    table = VISITS.assign(who=PEOPLE, conversation=[n // 2 for n in ROWS])
    (people, person), (talks, talk) = (
        read(table, name, words=True) for name in ("WHO", "conversation")
    )
    assert (len(people), person) == (300, "all rows with the same 'who'")
    assert (len(talks), talk) == (600, "all rows with the same 'conversation'")
    with pytest.raises(InputError, match="26 different records"):
        read(VISITS.assign(who=[n % 26 for n in ROWS]), "who")


def test_columns_that_link_nothing_need_no_choice(read):
    table = VISITS.assign(conversation=PEOPLE, day=[n // 4 for n in ROWS], n=ROWS, language="en")
    assert len(read(table)) == 300


def test_a_chat_is_one_record(read):
    def chat(n):
        said = [
            ("user", f"Day {n}."),
            ("assistant", "Rest."),
            ("user", "And?"),
            ("assistant", "Tea."),
        ]
        return [{"role": role, "content": text} for role, text in said]

    assert [len(record) for record in read(pd.DataFrame({"messages": map(chat, range(200))}))] == [
        2
    ] * 200


def turns(n, **more):
    return [
        {"role": "user", "content": f"Day {n}.", **more},
        {"role": "assistant", "content": "Tea."},
    ]


@pytest.mark.parametrize(
    ("chat", "sign"),
    [
        (lambda n: turns(n, name=f"p{n % 26}"), "'messages.name'"),
        (lambda n: [{"role": "system", "content": f"For p{n % 26}"}, *turns(n)], "messages.system"),
        (lambda n: [turn for day in range(n - n % 5, n + 1) for turn in turns(day)], "exchanges"),
    ],
)
def test_a_chat_may_show_whose_it_is(read, chat, sign):
    with pytest.raises(InputError, match=f"{sign}.*could identify a person"):
        read(pd.DataFrame({"messages": map(chat, range(300))}))


@pytest.mark.slow
def test_ids_on_rows_of_their_own_or_beside_the_table_are_seen(read, tmp_path):
    with pytest.raises(InputError, match="'who' could identify"):
        read(pd.concat([pd.DataFrame({"who": ["p1"]}), VISITS]))
    beside = VISITS.assign(**{"": [None if n % 10 else f"p{n}" for n in ROWS]})
    beside.to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.raises(InputError, match="stray cells beside the table could identify"):
        datasets.own_table(tmp_path / "t.xlsx")


def test_names_are_not_taken_for_what_was_said(read):
    with pytest.raises(InputError, match=r"names or ids.*\['question'\]"):
        read(VISITS.assign(question=VISITS["patient"], patient=PEOPLE), "row")


def test_the_order_of_the_rows_changes_nothing(read):
    table = VISITS.assign(conversation=PEOPLE)
    assert read(table) == read(table.sample(frac=1, random_state=0))


def test_delta_must_be_below_one_over_the_records(parameters, tmp_path):
    VISITS.head(1000).to_csv(tmp_path / "t.csv", index=False)
    parameters["data"] = str(tmp_path / "t.csv")
    assert len(settings.corpus_for(parameters | {"delta": 9.9e-4}).whole) == 1000
    with pytest.raises(InputError, match=r"1,000 records.*-p delta 0.0001"):
        settings.corpus_for(parameters | {"delta": 1e-3})


def gaussian_epsilon(sigma, delta):
    def excess(eps):
        tail = math.exp(eps) * norm.cdf(-0.5 / sigma - eps * sigma)
        return norm.cdf(0.5 / sigma - eps * sigma) - tail - delta

    return brentq(excess, 0, 50)


def test_trainings_on_the_same_rows_compose(read, monkeypatch, tmp_path):
    monkeypatch.setenv("PRIVLAB_CACHE", str(tmp_path / "cache"))
    rows, people = read(VISITS), read(VISITS.assign(conversation=PEOPLE))
    first, some = Account(rows, "a row", False), Account(people[:9], "a person", False)
    other = Account(read(VISITS.assign(doctor="Sleep.")), "a row", False)
    assert first.statement(1e-5) == []
    for account, weight in [(first, 0), (first, 0), (first, 1), (some, 2), (first, 3), (other, 4)]:
        account.charge({"w": torch.tensor([weight])}, (4.0, 1.0, 1))
    first.charge({"w": torch.tensor([5])}, (0.0, 1.0, 1))  # no noise: it is never released
    folders.clear_cache()
    total, units = first.statement(1e-5)
    # Four Gaussian mechanisms at σ = 4 are one at σ = 2.
    assert "4 private trainings" in total
    assert f"ε = {gaussian_epsilon(2, 1e-5):.2f}" in total
    assert "a person" in units
    for path in (tmp_path / "cache" / "spending").glob("*.json"):
        assert path.stat().st_mode & 0o077 == 0
        assert "cough" not in path.read_text()


def test_a_lesson_on_public_data_keeps_no_account(parameters):
    corpus = settings.corpus_for(parameters)
    assert not settings.account_for(parameters, corpus).records
    assert settings.account_for(parameters | {"noise": "system"}, corpus).records


@pytest.mark.parametrize(
    ("data", "noise", "seed"),
    [
        ("mine.csv", "auto", None),
        ("mine.csv", "seed", 0),
        ("builtin", "auto", 0),
        ("builtin", "system", None),
    ],
)
def test_a_users_data_gets_the_systems_noise_unless_they_ask(parameters, data, noise, seed):
    found = settings.noise_seed(parameters | {"data": data, "noise": noise})
    assert found == seed
    plan = settings.budget_for(parameters | {"data": data, "noise": noise}, 100).plan(
        "sft", profiles.LAPTOP.sft, 1
    )
    assert (plan.noise_seed is None) == (seed is None)
