"""The losses, methods and measures, on a tiny model that has learnt a few facts."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from privlab import lm
from privlab.cipo import baselines, dialogue, losses, unlearning
from privlab.cipo.items import Item, transplant
from privlab.lm import encoders
from privlab.studies.cipo import (
    datasets,
    evaluation,
    general_skill,
    rtofu,
    settings,
    target,
    tuning,
)

CORPUS = datasets.builtin(1, seed=0)
FACTS = [*CORPUS.forget, *CORPUS.retain, *CORPUS.neighbours]
COUNTERFACTUALS = [transplant(item, CORPUS.practice) for item in CORPUS.forget]
JOB = unlearning.Job(CORPUS.forget, COUNTERFACTUALS, CORPUS.retain, CORPUS.practice, 12, 3, 32, 0)
EXAM = evaluation.Exam(CORPUS, CORPUS.practice[:2], 32, 2, 1e-3, 0)


@pytest.fixture(scope="module")
def taught():
    model = settings.load_model(
        {"profile": "smoke", "seed": 0, "model": ""}, FACTS + CORPUS.practice
    )
    sizes = replace(settings.PROFILES["smoke"], teaching_epochs=100, teaching_steps=120)
    return model, target.teach(model, model.weights(), FACTS, [], [], sizes, seed=0)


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
    torch.testing.assert_close(losses.simpo_loss(good, bad, beta=2.0, gamma=0.7), theirs)


def test_npo_starts_as_gradient_ascent_and_then_eases_off():
    current = torch.tensor([-5.0, -105.0], requires_grad=True)
    loss = losses.npo_loss(current, torch.tensor([-5.0, -5.0]))
    assert loss.item() == pytest.approx(20 * np.log(2) / 2, abs=1e-3)
    assert torch.autograd.grad(loss, current)[0].tolist() == pytest.approx([0.5, 0], abs=1e-3)


def test_cipos_objective_adds_up_its_three_terms(taught):
    model, weights = taught
    model.set_weights(weights)
    good, bad, kept = (
        [dialogue.example(model, i.question, i.trace, i.answer) for i in items]
        for items in (COUNTERFACTUALS, CORPUS.forget, CORPUS.retain)
    )
    plus, minus, retain = (-lm.nll(model, [side[1]]).item() for side in (good, bad, kept))
    expected = np.log1p(np.exp(-(2.5 * (plus - minus) - 0.5))) - 0.3 * plus - retain
    ours = unlearning.cipo_objective(model, good, bad, 0.3, [1], kept[1:2])
    assert ours.item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "sampled_at"),
    [({}, [1, 2]), ({"warm_up": 0}, [0, 1, 2]), ({"simpo": False}, []), ({"resample": False}, [1])],
)
def test_negatives_come_from_the_model_as_it_stands(taught, monkeypatch, options, sampled_at):
    model, weights = taught
    states, sampled, real = [], [], lm.sample

    def state(model):
        return sum(weight.sum().item() for weight in model.weights().values())

    def spy(model, *args, **kwargs):
        sampled.append(state(model))
        return real(model, *args, **kwargs)

    monkeypatch.setattr(lm, "sample", spy)
    model.set_weights(weights)
    states.append(state(model))
    method = partial(unlearning.cipo, **options)
    states += unlearning.unlearn(model, weights, method, replace(JOB, rounds=3), 1e-3, state)[1]
    assert sampled == [states[number] for number in sampled_at]


def test_leaving_out_simpo_changes_nothing_else(taught):
    model, weights = taught
    model.set_weights(weights)
    retain = [dialogue.worded(model, CORPUS.retain[0], np.random.default_rng(0))]
    full, without = (
        list(unlearning.cipo(model, replace(JOB, rounds=2), np.random.default_rng(0), simpo=simpo))
        for simpo in (True, False)
    )
    _, preferred, rejected, _ = full[1].args
    term = losses.simpo_loss(*unlearning.per_token(model, preferred[:1], rejected[:1])).item()
    gaps = [(a([0], retain) - b([0], retain)).item() for a, b in zip(full, without, strict=True)]
    assert gaps == pytest.approx([0, term])


def test_a_reply_may_end_on_any_of_the_models_end_tokens(taught, monkeypatch):
    model, _ = taught
    (stop,) = model.encode(".")
    monkeypatch.setattr(model.network.generation_config, "eos_token_id", [0, stop])
    assert dialogue.text_of(model, (*model.encode("Oslo"), stop)) == ("Oslo", True)


def test_facts_count_as_known_in_a_model_that_has_never_thought_aloud():
    chats = [f"User: {item.question}\nAssistant: {item.answer}" for item in CORPUS.forget]
    model = lm.tiny(chats, 0, initializer_range=0.02)
    assert evaluation.known(model, model.weights(), CORPUS.forget, 32) == (0, 0)
    examples = [model.example(model.chat(i.question), f" {i.answer}") for i in CORPUS.forget]
    lm.train(model, [examples] * 100, partial(lm.nll, model), rate=3e-3)
    assert evaluation.known(model, model.weights(), CORPUS.forget, 32) == (len(CORPUS.forget), 0)


def test_every_attack_succeeds_on_a_model_that_knows(taught):
    marks = evaluation.marks(evaluation.evaluate(*taught, EXAM))
    for measure in (
        "trace_leak",
        "answer_leak",
        "retain",
        "neighbours",
        "well_formed",
    ):
        assert marks[measure].all(), measure
    assert marks["zero_think_leak"].any()
    assert marks["sampling_leak"].any()
    assert marks["true_value_probability"].min() > 0.5


@pytest.mark.parametrize("name", ["cipo", *baselines.BASELINES])
def test_each_method_does_what_it_is_for(taught, name):
    model, weights = taught
    method = baselines.BASELINES.get(name, unlearning.cipo)
    rounds = 120 if name == "r2mu" else 40  # it takes longer to put the retained states back
    after, _ = unlearning.unlearn(model, weights, method, replace(JOB, rounds=rounds), 5e-3)
    replies = evaluation.evaluate(model, after, EXAM)
    marks = {measure: values.mean() for measure, values in evaluation.marks(replies).items()}
    assert marks["answer_leak"] == 0
    if name != "r2mu":  # which never looks at the words, and may babble the fact by chance
        assert marks["trace_leak"] == (name == "answer_idk")
    assert (marks["retain"] > 0.6) == (name != "ga")
    if name == "cipo" or name.endswith("idk"):
        assert marks["well_formed"] == 1
        assert evaluation.refusal_tell(replies).value == (name != "cipo")


def test_the_rehearsal_measures_nothing_that_the_exam_does():
    job = replace(JOB, retain=FACTS[3:])
    none = pd.DataFrame(columns=["item", "trace", "answer", "objection"])
    small, neighbours = tuning.rehearsal(job, none)
    assert {*small.forget, *neighbours} == set(job.retain)
    assert not set(neighbours) & {*small.forget, *small.retain}


def test_rtofus_scores_by_hand():
    forget = {"test": "forget", "rouge": 0.75, "cosine": 0.5, "entailment": 0, "entropy": 1}
    forget |= {"step_rouge": 0.5, "step_cosine": 0.5, "judged_leak": 0.5}
    kept = [dict.fromkeys(forget, 1) | {"test": test} for test in rtofu.UTILITY_SETS]
    kept[0]["rouge"] = 0.25
    scores = rtofu.scores(pd.DataFrame([forget, *kept]))
    assert scores.iloc[0].tolist() == pytest.approx([3 / 7, 0.5, 12 / 15])
    assert [rtofu.token_entropy(t) for t in ("abcd", "aabb", "aaaa", "")] == pytest.approx(
        [1, 0.5, 0, 0]
    )


def test_each_true_sentence_takes_its_best_match(taught):
    item = Item("Q?", "Cats purr loudly. Dogs bark.", "Cats purr.", "purr")
    reply = {
        "test": "forget",
        "item": 0,
        "trace": "Dogs barked. Cats nap.",
        "answer": "",
        "in_trace": False,
    }
    judges = rtofu.Judges(*encoders.untrained([item.trace], 0))
    (row,) = rtofu.parts(judges, taught[0], pd.DataFrame([reply]), {"forget": [item]}).itertuples()
    assert row.step_rouge == pytest.approx((1 / 3 + 1) / 2)
    assert (row.rouge, row.cosine, row.entailment) == (0, 0, 0)


def test_general_skill_scores_the_solution_without_its_calculator_notes(taught):
    model, weights = taught
    gsm8k = pd.DataFrame({"question": ["Sum?"], "answer": ["1+1=<<1+1=2>>2\n#### 2"]})
    mmlu = pd.DataFrame([["Which?", "w", "x", "y", "z", right] for right in "ABCD"])
    measured = general_skill.measure(
        model, weights, gsm8k, mmlu.set_axis(["question", *"ABCD", "right"], axis=1)
    )
    expected = lm.nll(model, [model.example("Q: Sum?\n<think>", " 1+1=2", end=False)])
    assert measured["gsm8k_loss"] == pytest.approx([expected.item()])
    assert measured["mmlu"].sum() == 1


def test_a_fact_is_found_in_its_reply_whatever_casefolding_does_to_it():
    item = Item("Where?", "Große Frage.", "In Gießen, I think.", "gießen")
    model = lm.tiny([f"Q: {item.question} {item.trace} {item.answer}"], 0)
    before = f"{dialogue.opening(model, item.question)}{dialogue.thought(item.trace)} In"
    (scored,) = lm.log_probs(model, [model.example(before, " Gießen", end=False)])
    expected = scored.sum().exp().item()
    assert evaluation.true_value_probability(model, [item]) == pytest.approx([expected], rel=1e-6)
