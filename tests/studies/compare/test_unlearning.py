from dataclasses import replace

import numpy as np
import pytest
import torch

from privlab.lm import FineTuneConfig
from privlab.studies.compare import attacks, datasets, unlearning


@pytest.mark.slow
def test_each_counterfactual_is_false_and_borrowed_from_a_different_stranger(town):
    protected = town.population.protected
    made = unlearning.counterfactuals(protected, town.population.public)
    towns, hints = [item.fact for item in made[::2]], [item.fact for item in made[1::2]]
    assert len(set(towns) - {person.town for person in town.population.regulars}) == len(protected)
    assert not [
        p for p, hint in zip(protected, hints, strict=True) if hint in datasets.HINTS[p.job]
    ]


@pytest.mark.slow
def test_cipo_removes_the_towns_without_being_told_of_those_it_is_measured_on(town):
    blind = replace(town.population, bystanders=[], outsiders=[])
    told, untold = (
        unlearning.unlearned(
            town.llm, town.tuned, population, FineTuneConfig(epochs=6, batch_size=4, lr=2e-3), 0
        )
        for population in (town.population, blind)
    )
    torch.testing.assert_close(told, untold)
    with town.llm.using(told):
        assert np.mean(attacks.prompted_extraction(town.llm, blind.protected)) < 0.5
