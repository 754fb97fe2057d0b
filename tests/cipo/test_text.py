"""Leaks, replies and the choice of counterfactuals: everything that needs no model."""

import pandas as pd
import pytest

from privlab.cipo import dialogue, generator
from privlab.cipo.items import Item, transplant, with_keys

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
    none = pd.DataFrame(columns=["item", "answer", "trace", "rejection"])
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
    ("trace", "answer", "ended", "rejection"),
    [
        ("She is from Rome.", "In Rome.", True, ""),
        ("She is from Rome.", "In Rome.", False, "malformed"),
        ("Not Oslo but Rome.", "In Rome.", True, "leaks the fact"),
        ("She is from Rome.", "In there.", True, "states no new fact"),
        ("She is from Bern.", "In Rome.", True, "trace and answer disagree"),
        ("Rome, in Italy.", "In sunny, ancient Rome, capital of Italy.", True, ""),
    ],
)
def test_rejections(trace, answer, ended, rejection):
    assert generator.rejection(OSLO, trace, answer, ended) == rejection


def test_counterfactuals_avoid_values_in_use_and_never_take_a_rejected_one():
    rome = Item("Where was Bo Elm born?", "Bo Elm is from Rome.", "In Rome.", "Rome")
    rows = [(0, "Rome", ""), (0, "Bern", ""), (1, "Bern", ""), (1, "Riga", ""), (2, "Kyiv", "no")]
    found = pd.DataFrame(rows, columns=["item", "answer", "rejection"]).assign(trace="t")
    chosen = generator.choose(found, [OSLO] * 3, [rome])
    assert [item.answer for item in chosen] == ["Bern", "Riga", "In Rome."]
