"""The losses and the loops, against trl and against sums by hand."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from privlab import lm
from privlab.cipo import METHODS, Item, UnlearnConfig, UnlearnData, dialogue, train, training
from privlab.cipo.cipo import cipo, simpo_loss
from privlab.cipo.npo import npo_loss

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


def test_cipos_objective_adds_up_its_three_terms(model, monkeypatch):
    monkeypatch.setattr(lm, "sample", lambda *_: [tokens(model, TRUE).response])
    plus, minus, kept = (-lm.nll(model, [tokens(model, i)]).item() for i in (FALSE, TRUE, KEPT))
    warm_up, imitation = -plus - kept, -0.3 * plus - kept
    simpo = np.log1p(np.exp(-(2.5 * (plus - minus) - 0.5)))
    ours = losses(model, partial(cipo, alpha=0.3), monkeypatch)
    assert ours == pytest.approx([warm_up, imitation + simpo, imitation + simpo])
    without = losses(model, partial(cipo, alpha=0.3, simpo=False), monkeypatch)
    assert without == pytest.approx([warm_up, imitation, imitation])


def test_the_baselines_objectives_by_hand(model, monkeypatch):
    forget, kept = (lm.nll(model, [tokens(model, item)]).item() for item in (TRUE, KEPT))
    npo = 20 * np.log(2) / len(tokens(model, TRUE).response)
    for name, expected in {"ga": -forget, "gd": kept - forget, "npo": npo + kept}.items():
        assert losses(model, METHODS[name], monkeypatch) == pytest.approx([expected] * 3), name


@pytest.mark.parametrize(
    ("options", "sampled_at"),
    [
        ({}, [1, 2]),
        ({"warmup_epochs": 0}, [0, 1, 2]),
        ({"simpo": False}, []),
        ({"resample": False}, [1]),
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
