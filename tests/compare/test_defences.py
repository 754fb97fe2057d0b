from dataclasses import replace

import numpy as np
import pytest
import torch

from privlab.compare import after, attacks, before, during, people
from privlab.dp import training
from privlab.dp.accounting import Stage
from privlab.patch.lesson import tuning, utility
from privlab.patch.lesson.defences import Defence
from privlab.patch.lesson.tuning import Recipe


def test_the_anonymizer_practises_on_no_member(town):
    texts = before.practice_texts(town.population.public, 200, np.random.default_rng(0))
    written = " ".join(comment.text for comment in texts)
    assert not [p for p in town.population.members if p.name in written or p.town in written]
    for comment in texts:
        hinted = {job for job, hints in people.HINTS.items() for h in hints if h in comment.text}
        assert hinted == set(comment.labels.values())


def test_early_stopping_keeps_the_epoch_before_the_first_rise(town):
    train, validation = map(people.records, (town.population.members, town.population.validation))
    recipe, epochs = Recipe(12, 8, 1e-2), range(1, 13)
    _, early, epoch = during.with_early_stop(town.llm, town.base, train, validation, recipe, 0)

    def loss(weights):
        with Defence(weights).on(town.llm):
            return utility.held_out(town.llm, validation)["loss"].sum()

    every = tuning.fine_tune(town.llm, town.base, train, recipe, 0, epochs)
    losses = [loss(every[each]) for each in epochs]
    assert epoch == 1 + np.flatnonzero(np.diff(losses) >= 0)[0]
    assert loss(early) == pytest.approx(losses[epoch - 1])


def test_dp_clips_a_persons_records_together(town, monkeypatch):
    """Clipped one by one, four records could move the sum four times as far."""
    seen = {}

    def measure(network, optimiser, loss, units, *_):
        seen["units"], seen["owners"] = units, loss([0, 2]).owners
        without, among = (training.clipped_sum(network, loss, b, 1e-3) for b in ([0, 1], [0, 1, 2]))
        seen["influence"] = float((among - without).norm())

    monkeypatch.setattr(training, "train", measure)
    records = people.records(town.population.members)
    tuning.fine_tune_privately(town.llm, town.base, records, Stage(1, 0.5, 1), 0.1, 2, 0, 4)
    assert seen["units"] == len(town.population.members)
    assert seen["owners"] == [0] * 4 + [2] * 4
    assert seen["influence"] == pytest.approx(1e-3, rel=0.01)


def test_each_counterfactual_is_false_and_borrowed_from_a_different_stranger(town):
    protected = town.population.protected
    made = after.counterfactuals(protected, town.population.public)
    towns, hints = [item.fact for item in made[::2]], [item.fact for item in made[1::2]]
    assert len(set(towns) - {person.town for person in town.population.members}) == len(protected)
    assert not [p for p, hint in zip(protected, hints, strict=True) if hint in people.HINTS[p.job]]


def test_cipo_removes_the_towns_without_being_told_of_those_it_is_measured_on(town):
    blind = replace(town.population, bystanders=[], outsiders=[])
    told, untold = (
        after.unlearned(town.llm, town.tuned, population, (6, 4, 2e-3), 0)
        for population in (town.population, blind)
    )
    torch.testing.assert_close(told, untold)
    with Defence(told).on(town.llm):
        assert np.mean(attacks.prompted_extraction(town.llm, blind.protected)) < 0.5
