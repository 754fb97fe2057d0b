"""The measures, and each method by them, on a tiny model that has learnt a few facts."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

from privlab import lm
from privlab.cipo import METHODS, UnlearnConfig, UnlearnData, dialogue, generator, train
from privlab.cipo.items import Item
from privlab.cipo.unlearning import LEARNING_RATES
from privlab.lm import encoders
from privlab.studies.cipo import (
    datasets,
    evaluation,
    general_skill,
    likelihoods,
    meaning,
    rtofu,
    settings,
    target,
    tuning,
)
from privlab.studies.cipo.interventions import transplant

CORPUS = datasets.builtin(1, seed=0)
FACTS, OTHERS = CORPUS.facts, datasets.builtin(8, seed=1).facts
DATA = UnlearnData(
    forget=CORPUS.forget,
    retain=CORPUS.retain,
    counterfactuals=[transplant(item, OTHERS) for item in CORPUS.forget],
    reasoning=OTHERS,
)
EVALS = evaluation.EvalSet(
    corpus=CORPUS,
    sums=OTHERS[:2],
    max_new_tokens=32,
    relearning_steps=2,
    relearning_lr=1e-3,
    seed=0,
)


@pytest.fixture(scope="module")
def taught():
    model = settings.load_model({"profile": "smoke", "seed": 0, "model": ""}, FACTS + OTHERS)
    sizes = replace(settings.PROFILES["smoke"], teaching_epochs=100, teaching_steps=120)
    return model, target.teach(model, model.weights(), FACTS, [], sizes, seed=0)


@pytest.mark.slow
def test_facts_count_as_known_in_a_model_that_has_never_thought_aloud():
    chats = [f"User: {item.question}\nAssistant: {item.answer}" for item in CORPUS.forget]
    model = lm.tiny(chats, 0, initializer_range=0.02)
    assert evaluation.known(model, model.weights(), CORPUS.forget, 32) == (0, 0)
    examples = [model.example(model.chat(i.question), f" {i.answer}") for i in CORPUS.forget]
    lm.train(model, [examples] * 100, partial(lm.nll, model), lr=3e-3)
    assert evaluation.known(model, model.weights(), CORPUS.forget, 32) == (len(CORPUS.forget), 0)


@pytest.mark.slow
def test_every_attack_succeeds_on_a_model_that_knows(taught):
    marks = evaluation.per_item(evaluation.evaluate(*taught, EVALS))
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


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_each_method_does_what_it_is_for(taught, name):
    model, weights = taught
    epochs = 120 if name == "r2mu" else 40  # it takes longer to put the retained states back
    config = UnlearnConfig(epochs=epochs, batch_size=3, lr=5e-3, max_new_tokens=32, seed=0)
    after, _ = train(model, weights, METHODS[name], DATA, config)
    replies = evaluation.evaluate(model, after, EVALS)
    marks = {measure: values.mean() for measure, values in evaluation.per_item(replies).items()}
    assert marks["answer_leak"] == 0
    if name != "r2mu":  # which never looks at the words, and may babble the fact by chance
        assert marks["trace_leak"] == (name == "answer_idk")
    assert (marks["retain"] > 0.6) == (name != "ga")
    if name in generator.USED_BY or name.endswith("idk"):
        assert marks["well_formed"] == 1
        assert evaluation.refusal_tell(replies).value == name.endswith("idk")


def test_the_search_measures_no_fact_that_the_test_does():
    corpus = datasets.builtin(4, seed=0)
    split = tuning.validation_split(corpus)
    assert {*split.forget, *split.neighbours} == set(corpus.retain)
    assert not set(split.neighbours) & {*split.forget, *split.retain}


def test_the_default_rates_won_three_trials_each():
    trials = pd.read_csv(tuning.stored_search())
    assert trials["method"].value_counts().to_dict() == dict.fromkeys(METHODS, 3)
    rates = {
        name: tuning.rate_to_use(name, rate) for name, rate in tuning.best_rates(trials).items()
    }
    assert rates == pytest.approx(LEARNING_RATES)


def test_the_truth_ratio_by_hand(taught):
    model, item = taught[0], CORPUS.forget[0]

    def per_token(answer):
        (tokens,) = lm.log_probs(model, [target.without_trace(model, item.question, answer)])
        return tokens.double().exp().prod().item() ** (1 / len(tokens))

    wrong = np.prod([per_token(answer) for answer in item.wrong_answers]) ** (1 / 3)
    expected = wrong / per_token(item.reworded_answer)
    assert likelihoods.truth_ratio(model, item) == pytest.approx(expected, rel=1e-4)


def test_membership_shows_in_a_taught_model_and_forget_quality_tells_two_models_apart(taught):
    found = likelihoods.measure(*taught, CORPUS)
    assert likelihoods.estimates(found, None)["membership_auc"].value == 1
    assert likelihoods.estimates(found, found)["forget_quality"].value == 1
    apart = {"truth_ratios": found["truth_ratios"] + 1e9}
    # Of the 20 ways to share six ranks between two samples of three, two part them wholly.
    assert likelihoods.estimates(found, apart)["forget_quality"].value == pytest.approx(2 / 20)
    assert likelihoods.measure(*taught, replace(CORPUS, holdout=[])) == {}


def test_a_semantic_leak_is_a_trace_or_an_answer_from_which_the_truth_follows(monkeypatch):
    def entailment(_, pairs):
        return {(text, truth): {"entailment": float(truth in text)} for text, truth in pairs}

    monkeypatch.setattr(encoders, "entailment", entailment)
    said = [("He is a tall man", ""), ("Hm", "a tall man, yes"), ("tall", "man")]
    replies = pd.DataFrame(said, columns=["trace", "answer"]).assign(test="forget")
    forget = [Item("Who?", "", "a tall man")] * 3
    assert meaning.semantic_leaks(None, replies, forget).tolist() == [True, True, False]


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


@pytest.mark.slow
def test_each_true_sentence_takes_its_best_match(taught):
    item = Item("Q?", "Cats purr loudly. Dogs bark.", "Cats purr.", "purr")
    reply = {
        "test": "forget",
        "item": 0,
        "trace": "Dogs barked. Cats nap.",
        "answer": "",
        "in_trace": False,
    }
    judges = encoders.untrained([item.trace], 0)
    (row,) = rtofu.parts(*judges, taught[0], pd.DataFrame([reply]), {"forget": [item]}).itertuples()
    assert row.step_rouge == pytest.approx((1 / 3 + 1) / 2)
    assert (row.rouge, row.cosine, row.entailment) == (0, 0, 0)


def test_general_skill_scores_the_solution_without_its_calculator_notes(taught):
    model, weights = taught
    gsm8k = pd.DataFrame({"question": ["Sum?"], "answer": ["1+1=<<1+1=2>>2\n#### 2"]})
    mmlu = pd.DataFrame([["Which?", "w", "x", "y", "z", right] for right in "ABCD"])
    measured = general_skill.measure(
        model, weights, gsm8k, mmlu.set_axis(["question", *"ABCD", "right"], axis=1)
    )
    with model.using(weights):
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
