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


@pytest.mark.parametrize(("true", "kept"), [("1956", 2), ("1980s", 2), ("5551234", 0), ("8th", 0)])
def test_every_digit_changes_but_for_a_years_century(true, kept):
    for other in generator.other_numbers(true, np.random.default_rng(0)):
        assert other[0] != "0"
        for place, (old, new) in enumerate(zip(true, other, strict=True)):
            assert (old == new) == (place < kept or old.isalpha())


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
