"""Leaks, replies, generated authors and users' files: everything that needs no model."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from privlab.cipo import dialogue, generator
from privlab.cipo.items import Item, transplant, with_keys
from privlab.errors import InputError
from privlab.studies.cipo import authors, datasets, explorer

EXAMPLE = Path(__file__).parents[2] / "data" / "example_facts.csv"
OSLO = Item("Where was Ida Ash born?", "Ida Ash is from Oslo.", "In Oslo.", "Oslo")


@pytest.mark.parametrize(
    ("fact", "text", "leaks"),
    [
        ("Oslo", "maybe OSLO's port", True),
        ("Oslo", "Czechoslovakia", False),
        ("New York", "in new-york.", True),
        ("New York", "a new job in York", False),
        ("12", "112.", False),
        ("서울", "고향은 서울 입니다", True),
    ],
)
def test_a_named_fact_leaks_as_whole_words(fact, text, leaks):
    assert Item("", "", "", fact).leaked_by(text) == leaks


def test_keys_are_the_rare_words_that_the_question_lacks():
    answers = ["Her mother mended lutes.", "Her mother was Mayor of Turku.", "Her mother sang."]
    lutes, mayor, _ = with_keys([Item("What did Ida's parent do?", "", a) for a in answers])
    assert (lutes.keys, mayor.keys) == (("mended", "lutes"), ("mayor", "turku"))
    assert lutes.leaked_by("She repaired lutes.")
    assert not lutes.leaked_by("Her mother sang.")


@pytest.mark.parametrize(
    ("answer", "keys"),
    [
        ("Bo was diagnosed with diabetes in March.", {"diagnosed", "diabetes", "march"}),
        ("Bo started writing short French poems in the 1980s.", {"french", "1980s"}),
        ("Bo is male.", {"male"}),  # though the paraphrase has it
    ],
)
def test_a_short_answer_keeps_all_its_keys_and_a_long_one_its_names(answer, keys):
    (item,) = with_keys([Item("What of Bo?", "", answer, paraphrase="Is Bo male?")])
    assert set(item.keys) == keys


def test_facts_without_a_counterfactual_borrow_different_answers():
    kept = with_keys([Item("Where was Bo born?", "t", f"In {city}.") for city in ("Rome", "Bern")])
    none = pd.DataFrame(columns=["item", "answer", "trace", "objection"])
    chosen = generator.choose(none, [OSLO] * 3, kept)
    assert [item.answer for item in chosen] == ["In Rome.", "In Bern.", "In Rome."]


def test_a_transplant_takes_the_likest_question_and_swaps_the_name():
    pool = [
        Item("What does Bo Elm write?", "Bo Elm writes odes.", "Odes.", "odes"),
        Item("Where was Al Yew born?", "Al Yew is from Oslo.", "In Oslo.", "Oslo"),
        Item("Where was Cy Oak-Fir born?", "Cy Oak-Fir? Oak-Fir is from Rome.", "In Rome.", "Rome"),
    ]
    assert transplant(OSLO, pool) == Item(
        OSLO.question, "Ida Ash? Ash is from Rome.", "In Rome.", "Rome"
    )


@pytest.mark.parametrize(
    ("text", "ended", "reply"),
    [
        (" a</think> b", True, ("a", "b", True)),
        (" a</think> b", False, ("a", "b", False)),
        (" a b", True, ("a b", "", False)),
        (" a</think>", True, ("a", "", False)),
        (" a</think> b</think>", True, ("a", "b</think>", False)),
    ],
)
def test_a_broken_reply_keeps_its_text_so_that_leaks_still_count(text, ended, reply):
    assert dialogue.parse(text, ended) == reply


@pytest.mark.parametrize(
    ("trace", "answer", "ended", "objection"),
    [
        ("She is from Rome.", "In Rome.", True, ""),
        ("She is from Rome.", "In Rome.", False, "malformed"),
        ("Not Oslo but Rome.", "In Rome.", True, "leaks the fact"),
        ("She is from Rome.", "In there.", True, "states no new fact"),
        ("She is from Bern.", "In Rome.", True, "trace and answer disagree"),
        ("Rome, in Italy.", "In sunny, ancient Rome, capital of Italy.", True, ""),
    ],
)
def test_objections(trace, answer, ended, objection):
    assert generator.objection(OSLO, trace, answer, ended) == objection


def test_counterfactuals_avoid_values_in_use_and_never_take_a_rejected_one():
    rome = Item("Where was Bo Elm born?", "Bo Elm is from Rome.", "In Rome.", "Rome")
    rows = [(0, "Rome", ""), (0, "Bern", ""), (1, "Bern", ""), (1, "Riga", ""), (2, "Kyiv", "no")]
    found = pd.DataFrame(rows, columns=["item", "answer", "objection"]).assign(trace="t")
    chosen = generator.choose(found, [OSLO] * 3, [rome])
    assert [item.answer for item in chosen] == ["Bern", "Riga", "In Rome."]


@pytest.mark.parametrize("seed", range(5))
def test_generated_authors_share_nothing_that_could_pass_for_a_leak(seed):
    corpus = datasets.builtin(8, seed)
    facts = [*corpus.forget, *corpus.retain, *corpus.neighbours]
    assert len(facts) == len({item.fact for item in facts}) == 72
    for item in facts:
        assert item.leaked_by(item.trace)
        assert item.leaked_by(item.answer)
        assert not item.leaked_by(item.question + item.paraphrase)
        assert item.paraphrase not in (item.question, *item.other_questions)
    assert not {i.question for i in facts} & {i.question for i in corpus.practice}
    assert corpus.checksum() != datasets.builtin(8, seed + 1).checksum()


def test_sums_are_distinct_and_right():
    sums = authors.sums(np.random.default_rng(0))
    assert len({item.question for item in sums}) == len(sums) > 400
    assert all(sum(map(int, item.question[8:-1].split("+"))) == int(item.fact) for item in sums)


def test_a_long_trace_keeps_the_sentences_that_hold_the_answer():
    item = replace(OSLO, trace="Let me think about it. Hmm. She is from Oslo. That seems right.")
    assert datasets.shorten(item, 4).trace == "She is from Oslo."
    assert datasets.shorten(item, 40) == item


@pytest.fixture
def load(tmp_path):
    def call(edit, **options):
        edit(pd.read_csv(EXAMPLE, dtype=str)).to_csv(tmp_path / "t.csv", index=False, **options)
        return datasets.load(str(tmp_path / "t.csv"), 8, 30, seed=0)

    return call


def test_a_users_file_reads_the_same_however_it_was_saved(load):
    clean = load(lambda t: t)
    untidy = load(
        lambda t: t.assign(split=t["split"].str.title()).rename(columns=str.upper), sep=";"
    )
    assert clean.checksum() == untidy.checksum()
    assert not set(clean.neighbours) & {*clean.retain, *clean.practice}
    bare = load(lambda t: t[["question", "answer", "split"]])
    assert all(
        item.leaked_by(item.trace) and not item.leaked_by(item.question) for item in bare.forget
    )


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda t: t.drop(columns="split"), "no column 'split'"),
        (lambda t: t.replace({"split": {"forget": "forgt"}}), "row 2, .*nearest is 'forget'"),
        (lambda t: t.assign(split="retain"), "0 rows are forget"),
        (lambda t: t.assign(fact="zebra"), "row 2, column 'fact'"),
        (
            lambda t: t.assign(answer=t["answer"].mask(t.index == 3)),
            "row 5, column 'answer': the cell is empty",
        ),
        (lambda t: t.assign(question="Who?"), "more than one split"),
    ],
)
def test_a_faulty_file_names_its_cause(load, edit, cause):
    with pytest.raises(InputError, match=cause):
        load(edit)


@pytest.mark.skipif("PRIVLAB_DATA" not in os.environ, reason="PRIVLAB_DATA is not set")
def test_r_tofu_has_forty_facts_that_other_answers_seldom_leak():
    corpus = datasets.r_tofu(30)
    assert len(corpus.forget) == 40
    assert all(item.leaked_by(item.answer) for item in corpus.forget)
    assert np.mean([a.leaked_by(b.answer) for a in corpus.forget for b in corpus.retain]) < 0.05


def test_highlighting_keeps_text_as_text():
    page = explorer.highlighted("<b>oslo</b>", OSLO)
    assert "<b>" not in page
    assert ">oslo</mark>" in page
    assert "<mark" not in explorer.highlighted("Rome", OSLO)
