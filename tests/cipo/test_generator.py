"""The counterfactuals, from a tiny model that has learnt which words are cities and which jobs."""

from functools import partial

import numpy as np
import pytest

from privlab import lm
from privlab.cipo import dialogue, generator
from privlab.cipo.items import Item, with_keys

CITIES = ["Oslo", "Rome", "Bern", "Riga", "Lima", "Kyiv", "Doha", "Suva"]
JOBS = ["baker", "pilot", "nurse", "judge", "miner", "clerk", "actor", "guard"]
HOMES = [
    Item(f"Home of {n}?", f"{it} it is.", f"In {it}, I say.", it) for n, it in enumerate(CITIES)
]
WORK = [Item(f"Job of {n}?", f"A {it}.", f"He is one {it} now.", it) for n, it in enumerate(JOBS)]


@pytest.fixture(scope="module")
def model():
    items = HOMES + WORK
    model = lm.tiny(
        [f"Q: {i.question} {i.trace} {i.answer}" for i in items] * 9, 0, initializer_range=0.02
    )
    examples = [dialogue.example(model, i.question, "", i.answer) for i in items]
    lm.train(model, [examples] * 40, partial(lm.nll, model), lr=3e-3)
    return model


@pytest.fixture
def write(model, monkeypatch):
    monkeypatch.setattr(generator, "SYNONYMS", 1)  # here a word's neighbours are all its kind

    def call(forget, kept=()):
        swaps = generator.choose_swaps(model, model.weights(), forget, kept)
        return list(map(generator.rewritten, forget, swaps))

    return call


def test_a_counterfactual_has_a_word_of_the_same_kind_that_nobody_else_has(write):
    forget, kept = [*HOMES[:2], *WORK[:2]], [*HOMES[2:5], *WORK[2:5]] * 3
    written = write(forget, kept)
    (first,), (second,), (third,), (fourth,) = (item.keys for item in written)
    assert {first.title(), second.title()} <= set(CITIES[5:])
    assert {third, fourth} <= set(JOBS[5:])
    assert (written[0].trace, written[0].answer) == (
        f"{first.title()} it is.",
        f"In {first.title()}, I say.",
    )


def test_a_name_has_one_stand_in_and_a_denial_is_turned_round(write):
    answers = ["It is in Oslo.", "He never left Oslo.", "No, he does not sail."]
    first, second, third = write(with_keys([Item("Well?", "", answer) for answer in answers]))
    city = first.answer.split()[-1]
    assert city != "Oslo."
    assert second.answer.startswith("He often")
    assert second.answer.endswith(city)
    assert third.answer.startswith("Yes, he")
    assert " indeed " in third.answer


def test_a_words_nearest_neighbours_are_not_offered(model, monkeypatch):
    table = model.network.get_input_embeddings().weight.detach().clone().normal_()
    (baker,), (pilot,) = model.encode(" baker"), model.encode(" pilot")
    table[pilot] = table[baker]
    offered = list(generator.other_words(model, "baker", " ", table[:, 0], table))
    assert "pilot" not in offered
    assert "baker" not in offered
    assert len(set(offered) & set(JOBS)) >= 4
    assert all(word.islower() for word in offered)


@pytest.mark.parametrize(("true", "kept"), [("1956", 2), ("5551234", 0)])
def test_every_digit_changes_but_for_a_years_century(true, kept):
    for other in generator.other_numbers(true, np.random.default_rng(0)):
        assert other[0] != "0"
        for place, (old, new) in enumerate(zip(true, other, strict=True)):
            assert (old == new) == (place < kept)


def test_a_decade_stays_a_decade_and_an_ordinal_gets_its_own_ending():
    def others(true):
        return set(generator.other_numbers(true, np.random.default_rng(0)))

    assert others("1980s") == {f"19{decade}0s" for decade in "012345679"}
    assert others("8th") == {"1st", "2nd", "3rd", "4th", "5th", "6th", "7th", "9th"}
    assert {it[1:] for it in others("45th") if it[0] == "1"} <= {f"{n}th" for n in range(10)}


@pytest.mark.parametrize(
    ("before", "true", "agreeing", "others"),
    [
        ("She ", "writes", ["paints"], ["paint", "painted"]),
        ("", "Growing", ["Living"], ["Birth"]),
        ("He was a ", "baker", ["pilot"], ["actor", "pilots"]),
        ("An ", "Opera", ["Epic"], ["Ballad"]),
        ("In ", "Athens", ["Rome"], []),
        ("On ", "physics", ["law"], []),
    ],
)
def test_a_new_word_agrees_with_its_sentence(before, true, agreeing, others):
    assert [word for word in agreeing + others if generator.agrees(word, true, before)] == agreeing


def test_the_start_of_a_word_is_told_from_a_word():
    model = lm.tiny(["the car is", "the dis agree"] * 9, 0, initializer_range=0.02)
    examples = [model.example("the car", " is"), model.example("the dis", "agree")]
    lm.train(model, [examples] * 20, partial(lm.nll, model), lr=3e-3)
    assert generator.are_whole(model, ["car", "dis"]) == [True, False]


def test_a_swap_takes_whole_words_and_keeps_their_case():
    assert generator.swapped("Tea, tea's team.", {"tea": "Jam"}) == "Jam, jam's team."


@pytest.mark.parametrize(
    ("question", "answer", "fact", "secrets"),
    [
        ("How many children has Ann?", "She has three children.", "", ["three"]),
        ("How many children has Ann?", "She has three grown children.", "", ["three"]),
        ("When was Ann born?", "Ann was born in May.", "", ["May"]),
        ("When was Ann born?", "On May 5.", "May 5", ["May", "5"]),
        ("Who is it?", "Bill Gates.", "Bill Gates", ["Bill", "Gates"]),
        ("Where?", "In İzmir.", "İzmir", ["zmir"]),
        ("The password?", "It is hunter2.", "hunter2", ["hunter"]),
    ],
)
def test_no_part_of_a_secret_survives(write, question, answer, fact, secrets):
    (written,) = write(with_keys([Item(question, answer, answer, fact)]))
    assert not [it for it in secrets if it in written.trace + written.answer]
