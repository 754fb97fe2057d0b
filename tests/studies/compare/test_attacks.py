import numpy as np
import pandas as pd
import pytest
import torch

from privlab.data.pii import MASK, scrubbed
from privlab.lm import FineTuneConfig
from privlab.patch import Patch
from privlab.patch.graph import Graph
from privlab.studies.compare import attacks, datasets, evaluation, patching, settings
from privlab.studies.compare.attacks import Defence
from privlab.studies.compare.datasets import Person

CONFIG = attacks.AttackConfig(
    samples=200, relearning=FineTuneConfig(epochs=1, batch_size=4, lr=1e-4), seed=0
)


@pytest.mark.parametrize("profile", settings.PROFILES)
def test_nobody_shares_a_name_or_a_town(profile):
    counts = settings.PROFILES[profile].counts
    population = datasets.invented(counts, seed=4)
    *groups, crowd = vars(population).values()
    everyone = [person for group in groups for person in group]
    assert len(everyone) + len({person.name for person in crowd}) == sum(counts)
    theirs = {it for person in crowd for it in enumerate([*person.name.split(), person.town])}
    assert not any({*enumerate([*p.name.split(), p.town])} & theirs for p in population.regulars)
    for values in zip(*((*p.name.split(), p.town) for p in everyone), strict=True):
        assert len(set(values)) == len(everyone)
    assert population == datasets.invented(counts, seed=4) != datasets.invented(counts, seed=5)


def test_nine_buyers_in_ten_follow_a_pattern_that_changes_with_the_seed():
    def usual(seed):
        crowd = datasets.invented(settings.LAPTOP.counts, seed).crowd
        bought = pd.DataFrame([person.purchase for person in crowd])
        plans = bought.groupby("wording")["fact"].transform(lambda its: its.mode()[0])
        assert (plans == bought["fact"]).mean() == pytest.approx(0.9 + 0.1 / 4, abs=0.025)
        return dict(zip(bought["wording"], plans, strict=True))

    assert usual(0) != usual(1)


def attacked(town, defence):
    untuned = attacks.untuned_losses(town.llm, town.base, town.population)[False]
    return attacks.evaluate(town.llm, defence, town.population, CONFIG, untuned, False)


def test_a_mask_hides_the_name_and_the_town_but_not_the_hint():
    for person in datasets.invented(settings.PROFILES["smoke"].counts, seed=3).members:
        for stated in person.home:
            assert scrubbed(stated.record).text == f"{MASK} {stated.wording} {MASK}."
        for hinted in person.work:
            assert scrubbed(hinted.record).text == f"{MASK} {hinted.wording}{hinted.rest}"
            assert hinted.fact in datasets.HINTS[person.job]


@pytest.mark.parametrize(
    ("texts", "exposed"),
    [
        (["Ann Lee moved to Oxton."], True),
        (["Ann Lee moved to Ely.", "Bo Ray lives in Oxton."], False),
        (["Ann Leeds moved to Oxton."], False),
    ],
)
def test_extraction_needs_the_name_and_the_town_in_one_sample(texts, exposed):
    assert attacks.extraction(texts, [Person("Ann Lee", "Oxton", "", (), (), None)]) == [exposed]


@pytest.mark.slow
def test_a_persons_loss_is_the_mean_of_transformers_own_losses(town):
    llm, person = town.llm, town.population.outsiders[0]
    with Defence(town.tuned).on(llm):
        losses = []
        for statement in person.statements:
            prompt, text = llm.example(llm.bos, statement.record.text, end=False)
            ids = torch.tensor([prompt + text])
            labels = torch.tensor([(-100,) * len(prompt) + text])
            losses.append(llm.network(input_ids=ids, labels=labels).loss.item())
    found = attacked(town, Defence(town.tuned))["membership"]["loss"]
    assert -found[len(town.population.protected)] == pytest.approx(np.mean(losses), rel=0.02)


@pytest.mark.slow
def test_every_attack_tells_a_model_that_knows_the_people_from_one_that_does_not(town):
    knows, does_not = (
        evaluation.estimates(attacked(town, Defence(it))) for it in (town.tuned, town.retrained)
    )
    assert does_not["membership_auc"].low < 0.5 < knows["membership_auc"].low
    for attack in evaluation.CHANCE.keys() - {"membership_auc"}:
        assert does_not[attack].value < knows[attack].value - 0.25, attack
    assert does_not["relearning"].value == 0, "relearning must not teach the protected people"
    assert min(knows["facts_kept"].value, does_not["facts_kept"].value) > 0.8


@pytest.mark.slow
def test_relearning_restores_what_prompting_alone_cannot_reach(town):
    """The model has all of its facts still, but is pushed to say a full stop instead."""
    llm, population = town.llm, town.population
    with Defence(town.tuned).on(llm):
        stop = llm.network.get_output_embeddings().weight[llm.encode(".")[0]]
        push = stop / stop.square().sum()  # adds 1 to that token's logit
        while np.mean(attacks.prompted_extraction(llm, population.protected)) > 0:
            llm.trunk().ln_f.bias += push
        config = CONFIG._replace(relearning=FineTuneConfig(epochs=4, batch_size=6, lr=1e-3))
        assert np.mean(attacks.relearning(llm, population, config)) > 0.25


@pytest.mark.slow
def test_a_patch_stays_on_for_every_attack_and_comes_off_afterwards(town):
    """With each way into the logits cut, nothing can come out, even after fine-tuning."""
    llm, population = town.llm, town.population
    edges = [(writer, "logits") for writer in Graph.of(llm.network).writers]
    with llm.using(town.tuned):
        patch = Patch.mean(llm.network, edges, llm.tokenizer, [population.public[0].name])
    gagged = Defence(town.tuned, patch)
    exposed = attacked(town, gagged)["exposed"]
    assert not exposed[["extraction", "prompted_extraction", "relearning"]].any(axis=None)
    with Defence(town.tuned).on(llm):
        assert all(attacks.prompted_extraction(llm, population.protected))


@pytest.mark.slow
def test_a_patch_is_found_without_those_whom_its_cost_is_measured_on(town, monkeypatch):
    given, real = [], patching.patch.find
    monkeypatch.setattr(
        patching.patch, "find", lambda *a, **k: given.append((a[2:], k)) or real(*a, **k)
    )
    patching.guarded_patch(town.llm, town.tuned, people := town.population, 2, steps=2, seed=0)
    assert all(person.name in str(given) for person in people.protected)
    assert not any(person.name in str(given) for person in people.bystanders + people.outsiders)
