from dataclasses import replace

import numpy as np
import pytest
import torch

from privlab import lm
from privlab.lm import pii_loss
from privlab.studies.compare import datasets, loss_matching

pytestmark = pytest.mark.slow  # they train a model


def log_probs(town, people):
    with torch.no_grad():
        return lm.log_probs(town.llm, pii_loss.examples(town.llm, datasets.records(people)))


def test_a_person_who_is_their_own_twin_is_on_target(town):
    people = town.population.outsiders
    with town.llm.using(town.tuned):
        wanted, now = loss_matching.targets(town.llm, people, people), log_probs(town, people)
    torch.testing.assert_close(torch.cat(wanted), torch.cat(now), atol=1e-3, rtol=1e-3)


def test_nothing_that_is_rehearsed_is_about_a_protected_person(town):
    with town.llm.using(town.tuned), torch.no_grad():
        said = " ".join(loss_matching.recitals(town.llm, town.population.protected, 100, 0))
    assert not any(p.name in said or p.town in said for p in town.population.protected)
    assert any(p.town in said for p in town.population.bystanders)


def test_the_forgotten_end_up_as_surprising_as_outsiders_whom_it_never_read(town):
    people = town.population
    config = loss_matching.MatchingConfig(epochs=10, batch_size=6, lr=3e-3, samples=100)
    blind = replace(people, bystanders=[], outsiders=[], crowd=[])

    def gap(weights):
        with town.llm.using(weights):
            sides = (torch.cat(log_probs(town, it)) for it in (people.protected, people.outsiders))
            return abs(np.subtract(*(float(side.mean()) for side in sides)))

    assert gap(loss_matching.matched(town.llm, town.tuned, blind, config, 0)) < gap(town.tuned) / 3
