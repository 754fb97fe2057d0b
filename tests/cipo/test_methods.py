"""The losses and the loops, against trl and against sums by hand."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from oracles import distance

from privlab import lm
from privlab.cipo import METHODS, Item, UnlearnConfig, UnlearnData, dialogue, train, training
from privlab.cipo.cipo import cipo, simpo_loss
from privlab.cipo.npo import npo_loss
from privlab.cipo.simnpo import simnpo_loss
from privlab.cipo.unlearning import stop_at_leak
from privlab.suite import attempts, notebooks, studies
from privlab.suite.hyperparameters import fields

TRUE, FALSE, KEPT = (
    Item(f"Where was {name} born?", f"{name} is from {city}.", f"In {city}.", city)
    for name, city in [("Ida Ash", "Oslo"), ("Ida Ash", "Rome"), ("Bo Elm", "Bern")]
)
DATA = UnlearnData(forget=[TRUE], retain=[KEPT], counterfactuals=[FALSE])
CONFIG = UnlearnConfig(epochs=3, batch_size=1, lr=1e-3, max_new_tokens=8, seed=0)


@pytest.fixture(scope="module")
def model():
    return lm.tiny([f"Q: {i.question} {i.trace} {i.answer}" for i in (TRUE, FALSE, KEPT)], 0)


def tokens(model, item):
    return dialogue.example(model, item.question, item.trace, item.answer)


def losses(model, method, monkeypatch):
    """The loss at each step, with the weights held still."""
    seen = []
    monkeypatch.setattr(training.Trainer, "step", lambda _, loss: seen.append(loss.item()))
    train(model, model.weights(), method, DATA, CONFIG)
    return seen


@pytest.mark.filterwarnings("ignore")
def test_simpo_equals_trls():
    from trl.experimental.cpo import CPOTrainer

    good, bad = -3 * torch.rand(2, 50, generator=torch.Generator().manual_seed(0))
    options = {
        "alpha": 0,
        "loss_type": "simpo",
        "beta": 2.0,
        "simpo_gamma": 0.7,
        "label_smoothing": 0,
    }
    trainer = SimpleNamespace(accelerator=SimpleNamespace(device="cpu"), **options)
    theirs = CPOTrainer.cpo_loss(trainer, good, bad)[0].mean()
    torch.testing.assert_close(simpo_loss(good, bad, beta=2.0, gamma=0.7), theirs)


def test_npo_starts_as_gradient_ascent_and_then_eases_off():
    current = torch.tensor([-5.0, -105.0], requires_grad=True)
    loss = npo_loss(current, torch.tensor([-5.0, -5.0]), beta=0.1)
    assert loss.item() == pytest.approx(20 * np.log(2) / 2, abs=1e-3)
    assert torch.autograd.grad(loss, current)[0].tolist() == pytest.approx([0.5, 0], abs=1e-3)


def test_simnpo_is_log_two_at_its_margin_and_fades_beyond():
    assert simnpo_loss(torch.tensor([-1.0]), beta=4, margin=1).item() == pytest.approx(
        np.log(2) / 2
    )
    assert simnpo_loss(torch.tensor([-9.0]), beta=4, margin=1).item() < 1e-9


def test_cipos_objective_adds_up_its_three_terms(model, monkeypatch):
    monkeypatch.setattr(lm, "sample", lambda *_: [tokens(model, TRUE).response])
    plus, minus, kept = (-lm.nll(model, [tokens(model, i)]).item() for i in (FALSE, TRUE, KEPT))
    warm_up, imitation = -plus - kept, -0.3 * plus - kept
    simpo = np.log1p(np.exp(-(2.5 * (plus - minus) - 0.5)))
    ours = losses(model, partial(cipo, alpha=0.3), monkeypatch)
    assert ours == pytest.approx([warm_up, imitation + simpo, imitation + simpo])
    assert losses(model, METHODS["counterfactual_sft"], monkeypatch) == pytest.approx([warm_up] * 3)


def test_the_baselines_objectives_by_hand(model, monkeypatch):
    forget, kept = (lm.nll(model, [tokens(model, item)]).item() for item in (TRUE, KEPT))
    npo = 20 * np.log(2) / len(tokens(model, TRUE).response)
    simnpo = 0.125 * 2 / 4.5 * np.log1p(np.exp(-4.5 * forget))
    by_hand = {"ga": -forget, "gd": kept - forget, "npo": npo + kept, "simnpo": simnpo + kept}
    for name, expected in by_hand.items():
        assert losses(model, METHODS[name], monkeypatch) == pytest.approx([expected] * 3), name


@pytest.mark.parametrize(
    ("options", "sampled_at"),
    [
        ({}, [1, 2]),
        ({"warmup_epochs": 0}, [0, 1, 2]),
        ({"warmup_epochs": 2}, [2]),
    ],
)
def test_negatives_come_from_the_model_as_it_stands(model, monkeypatch, options, sampled_at):
    sampled, real = [], lm.sample

    def state(model):
        return sum(weight.sum().item() for weight in model.weights().values())

    def spy(model, *args, **kwargs):
        sampled.append(state(model))
        return real(model, *args, **kwargs)

    monkeypatch.setattr(lm, "sample", spy)
    states = [state(model)]
    states += train(model, model.weights(), partial(cipo, **options), DATA, CONFIG, state)[1]
    assert len(set(states)) == 4
    assert sampled == [states[number] for number in sampled_at]
    assert state(model) == states[0]


def test_fixed_negatives_are_the_first_samples(model, monkeypatch):
    for resample, changes in [(True, True), (False, False)]:
        drawn = iter([[tokens(model, item).response] for item in (TRUE, KEPT)])
        monkeypatch.setattr(lm, "sample", lambda *_, drawn=drawn: next(drawn))
        _, second, third = losses(model, partial(cipo, resample=resample), monkeypatch)
        assert (second != third) == changes


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize(("clean_after", "rounds"), [(2, 2), (9, 4)])
def test_a_method_stops_once_its_samples_are_clean_or_at_the_limit(
    model, monkeypatch, name, clean_after, rounds
):
    done = []

    def sample(model, prompts, *_):
        """Until then, only the very last of the many samples leaks."""
        last = FALSE if len(done) >= clean_after or len(prompts) == 1 else TRUE
        return [tokens(model, item).response for item in [FALSE] * (len(prompts) - 1) + [last]]

    monkeypatch.setattr(lm, "sample", sample)
    config, data = replace(CONFIG, epochs=4, stop_at_leak=0.0), replace(DATA, reasoning=[KEPT])
    train(model, model.weights(), METHODS[name], data, config, done.append)
    assert len(done) == rounds


def test_only_key_words_may_leak_by_chance_and_refusals_run_their_course():
    assert stop_at_leak("cipo", [TRUE, KEPT]) == 0
    assert stop_at_leak("npo", [replace(TRUE, fact="", keys=("oslo",))]) == 0.05
    assert stop_at_leak("direct_idk", [TRUE]) is None


@pytest.mark.parametrize("options", [{}, {"resample": False, "warmup_epochs": 0, "alpha": 0.5}])
def test_the_lessons_own_cells_train_just_as_the_library_does(model, options):
    cells = notebooks.code(studies.find("cipo").notebook)
    written = attempts.defined("cipo", cells)
    assert written.__code__.co_filename == "<cell>"
    assert fields(written) == fields(cipo)

    def weights(method):
        return train(model, model.weights(), partial(method, **options), DATA, CONFIG)[0]

    torch.testing.assert_close(weights(written), weights(cipo), rtol=0, atol=0)
    edited = [cell.replace("beta * lead - gamma", "-beta * lead") for cell in cells]
    assert distance(weights(attempts.defined("cipo", edited)), weights(cipo)) > 0


def test_every_method_gets_the_same_batches(model, monkeypatch):
    many = [replace(KEPT, answer=f"In {n}.", other_traces=("Hm.",)) for n in range(6)]
    data, real = (
        UnlearnData(forget=many, retain=many, counterfactuals=many, reasoning=many),
        training.Trainer.batches,
    )
    seen = {name: [] for name in METHODS}
    for name, method in METHODS.items():

        def spy(trainer, data, its=seen[name]):
            its.extend(real(trainer, data))
            return its[-1:]

        monkeypatch.setattr(training.Trainer, "batches", spy)
        train(model, model.weights(), method, data, replace(CONFIG, epochs=2))
    assert len(seen["cipo"]) == 12
    assert all(batches == seen["cipo"] for batches in seen.values())


def test_a_reply_may_end_on_any_of_the_models_end_tokens(model, monkeypatch):
    (stop,) = model.encode(".")
    monkeypatch.setattr(model.network.generation_config, "eos_token_id", [0, stop])
    assert dialogue.text_of(model, (*model.encode("Oslo"), stop)) == ("Oslo", True)
