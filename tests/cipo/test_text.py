"""Leaks and replies: everything that needs no model."""

import pytest

from privlab.cipo import dialogue
from privlab.cipo.items import Item, with_keys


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


def test_a_name_is_the_key_even_if_every_answer_has_it():
    others = [Item("What of Ida Ash?", "", f"Ida Ash likes {it}.") for it in ("tea", "jam", "rye")]
    first, *_ = with_keys([Item("Who wrote it?", "", "She is called Ida Ash."), *others])
    assert set(first.keys) == {"ida", "ash"}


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
