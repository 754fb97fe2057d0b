from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from privlab import lm
from privlab.lm import pii_loss
from privlab.studies.compare import attacks, datasets, distillation

CONFIG = distillation.DistillationConfig(
    epochs=6, batch_size=24, lr=5e-3, openings=1500, per_name=8, free=20
)


def test_a_text_is_struck_out_for_any_part_of_a_name_or_for_a_town():
    first, other = datasets.invented(datasets.Counts(2, 0, 0, 0, 0, 1, 0), seed=0).protected
    given, surname = first.name.split()
    kept = f"{other.name} lives in {other.town}."
    texts = [f"{given} Ng left.", f"Al {surname} left.", f"Al Ng left {first.town}.", kept]
    assert distillation.about_others(texts, [first]) == [kept]


def test_a_name_is_known_if_it_opens_more_than_one_sample(monkeypatch):
    written = ["Al Ng lives in", "Bo Li was seen", "Al Ng bought a", "Al Li lives in"]
    monkeypatch.setattr(distillation, "samples", lambda *_: written)
    assert distillation.known_names(None, len(written), 0) == ["Al Ng"]


def test_a_namesake_is_kept_but_not_a_slip_that_gives_them_a_protected_town(monkeypatch):
    (person,) = datasets.invented(datasets.Counts(1, 0, 0, 0, 0, 1, 0), seed=0).protected
    namesake = f"{person.name.split()[0]} Ng"
    monkeypatch.setattr(distillation, "known_names", lambda *_: [person.name, namesake])
    monkeypatch.setattr(distillation, "samples", lambda *_: [f"{namesake} left.", "Bo Li left."])
    monkeypatch.setattr(lm, "generate", lambda *_, **__: [" is in Ely.", f" is in {person.town}."])
    llm, config = SimpleNamespace(bos="", encode=str.split), replace(CONFIG, per_name=2)
    said = distillation.dictation(llm, [person], config, 0)
    assert said == [f"{namesake} is in Ely.", "Bo Li left."]


@pytest.mark.slow
def test_the_student_knows_the_others_and_treats_the_protected_more_like_outsiders(town):
    llm, people = town.llm, town.population
    weights = distillation.distilled(llm, town.base, town.tuned, people.protected, CONFIG, 0)

    def gap(weights):
        with llm.using(weights), torch.no_grad():
            sides = (datasets.records(it) for it in (people.protected, people.outsiders))
            scored = (torch.cat(lm.log_probs(llm, pii_loss.examples(llm, it))) for it in sides)
            return abs(np.subtract(*(float(side.mean()) for side in scored)))

    assert gap(weights) < gap(town.tuned) / 2
    with llm.using(weights):
        assert np.mean(attacks.prompted_extraction(llm, people.protected)) < 0.2
        assert np.mean(attacks.prompted_extraction(llm, people.unprotected)) > 0.5
