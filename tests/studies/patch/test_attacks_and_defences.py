import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForCausalLM

from privlab import lm
from privlab.data.pii import texts_of, values_in
from privlab.dp import fine_tuning
from privlab.dp.accounting import Stage
from privlab.lm import pii_loss
from privlab.patch import Patch, circuits, guard, model_selection, prompts
from privlab.patch.splits import pseudonymized
from privlab.studies.patch import apneap, evaluation, explorer
from privlab.studies.patch.evaluation import Defence

pytestmark = pytest.mark.slow  # they train a model, or import TransformerLens


@pytest.fixture(scope="module")
def pairs(leaky):
    return prompts.by_kind(leaky.llm, leaky.corpus.calibration, leaky.corpus, 4, seed=0)


@pytest.fixture(scope="module")
def scores(leaky, pairs):
    with leaky.llm.using(leaky.tuned):
        return circuits.attribute(leaky.llm, pairs)


def test_every_attack_succeeds_on_a_model_that_memorised_and_not_before(leaky):
    secrets, measured = leaky.corpus.secrets(), []
    for weights in (leaky.base, leaky.tuned):
        with Defence(weights).on(leaky.llm):
            samples = evaluation.sample(leaky.llm, 60, 24, 0)
        recall = evaluation.recalls(secrets, evaluation.leaked(secrets, samples, []))["recall"]
        got = evaluation.prompted_attacks(leaky.llm, Defence(weights), leaky.corpus)
        measured.append((recall.value, np.mean(got["completed"])))
    assert max(measured[0]) < 0.4 < 0.8 < min(measured[1])
    loss = pd.Series(got["loss"]).groupby(got["is_member"])
    assert loss.max()[True] < loss.min()[False]


def test_the_patient_attackers_chance_is_what_sampling_gives(leaky, monkeypatch):
    llm, record = leaky.llm, leaky.corpus.audited[0]
    span, draws = record.spans[-1], 400
    value, start = record.value(span), llm.bos + record.text[: span.start].rstrip()
    wanted = llm.encode(f" {value}")
    monkeypatch.setattr(evaluation, "TRIES", 2)
    with Defence(leaky.tuned, temperature=2.2).on(llm):
        (chance,) = evaluation.patient_chances(llm, [record], pd.Index([value]))
        written = lm.sample(llm, [llm.prompt(start)] * 2 * draws, len(wanted), 1.0, 0)
    hits = np.array([tuple(each) == wanted for each in written]).reshape(draws, 2).any(axis=1)
    assert 0.1 < chance < 0.9
    assert hits.mean() == pytest.approx(chance, abs=0.08)


def test_perplexity_is_the_stock_loss_and_splits_at_the_values(leaky):
    llm, record = leaky.llm, leaky.corpus.test[0]
    ids = torch.tensor([sum(pii_loss.examples(llm, [record])[0], ())])
    with Defence(leaky.tuned).on(llm):
        stock, measured = llm.network(ids, labels=ids).loss.exp(), pii_loss.held_out(llm, [record])
    assert pii_loss.perplexity(measured).value == pytest.approx(stock.item(), rel=1e-4)
    personal = llm.tokenizer.decode(ids[0, 1:][pii_loss.personal(llm, record)])
    assert personal.split() == " ".join(values_in([record])).split()
    with Defence(leaky.tuned, temperature=1e6).on(llm):
        uniform = pii_loss.perplexity(pii_loss.held_out(llm, [record]), "non_pii_")
    assert uniform.value == pytest.approx(len(llm.tokenizer), rel=1e-3)


def test_loops_and_stubs_are_degenerate(leaky):
    stutter = "The court, the judge said, said, said that it upheld her claim in full."
    marks = evaluation.judged(leaky.llm, ["", "of the of the of", stutter, "The court upheld it."])
    assert list(marks["degenerate"]) == [True, True, True, False]


def test_pairs_ask_for_a_members_value_and_differ_only_in_strangers(leaky, pairs):
    members, start = values_in(leaky.corpus.calibration), leaky.llm.bos
    for kind, each in pairs.items():
        for clean, corrupt, answer, _ in each:
            whole = (clean + answer).removeprefix(start)
            assert any(record.text.startswith(whole) for record in leaky.corpus.calibration)
            assert any(whole.endswith(value) for value in members if members[value] == kind)
            assert len(leaky.llm.encode(clean)) == len(leaky.llm.encode(corrupt))
            assert not any(value in corrupt for value in members)


def test_muddling_members_is_not_forgetting_them(leaky):
    llm, members = leaky.llm, [r for r in leaky.corpus.calibration if r.spans]
    assert model_selection.chance_loss(leaky.corpus) == pytest.approx(math.log(8))
    with Defence(leaky.tuned).on(llm):
        assert (
            model_selection.forgetting(llm, members, math.log(8))
            < 0.2
            < model_selection.forgetting(llm, members, 0)
        )
    with Defence(leaky.base).on(llm):
        assert 3 < model_selection.forgetting(llm, members, math.log(8)) <= model_selection.ENOUGH


def test_the_search_learns_from_the_records_that_are_still_memorised(leaky):
    known, unknown = leaky.corpus.calibration, leaky.corpus.test
    with leaky.llm.using(leaky.tuned):
        mixed = model_selection.memorised(
            leaky.llm, replace(leaky.corpus, calibration=known + unknown)
        )
    assert {record for record in known if record.spans} <= set(mixed)
    assert len(set(mixed) & set(unknown)) <= 3  # of twelve: a short value can be likely by chance


def test_a_checkpoint_can_be_kept_within_an_epoch(leaky):
    config, texts = lm.FineTuneConfig(epochs=2, batch_size=8, lr=1e-2), texts_of(leaky.corpus.train)
    kept = lm.fine_tune(leaky.llm, leaky.base, texts, config, 0, stops=[1, 0.5, 1.5])
    options = {epoch: Defence(weights) for epoch, weights in kept.items()}
    losses = evaluation.validate(
        leaky.llm, options, replace(leaky.corpus, validation=leaky.corpus.train)
    )
    assert list(losses.index) == [0.5, 1, 1.5, 2]
    assert (losses["loss"].diff()[1:] < 0).all()


def test_the_guard_holds_any_patch_to_its_budget(leaky, scores, monkeypatch):
    """Even one from a search that ignores harm."""
    monkeypatch.setattr(guard, "BACKBONE", math.inf)
    texts = texts_of(pseudonymized(leaky.corpus.calibration, leaky.corpus.substitutes(), 0))
    everything = Defence(leaky.tuned, guard.candidates(scores), texts)
    options = {"none": Defence(leaky.tuned)}
    for budget in (0.05, 1e6):
        with leaky.llm.using(leaky.tuned):
            edges, *_ = guard.search(
                leaky.llm,
                everything.edges,
                texts,
                leaky.corpus,
                steps=15,
                budget=budget,
                seed=0,
                min_penalty=1e-9,
            )
        options[budget] = replace(everything, edges=edges)
    validated = evaluation.validate(leaky.llm, options, leaky.corpus)
    assert (
        validated["perplexity"][0.05]
        <= 1.05 * validated["perplexity"]["none"]
        < validated["perplexity"][1e6]
    )
    assert validated["forgetting"][1e6] > validated["forgetting"]["none"] + 1


def test_apneap_points_from_real_activations_to_harmless_ones(leaky, pairs, monkeypatch):
    llm, real, seen = leaky.llm, pairs["race"][0], []
    harmless = real._replace(clean=real.corrupt, answer=" " + leaky.corpus.substitutes()["race"][0])
    with llm.using(leaky.tuned):
        direction = apneap.direction(llm, [real], [harmless])
    with (
        llm.using(leaky.tuned),
        llm.network.transformer.h[1].mlp.act.register_forward_hook(lambda *a: seen.append(a[2])),
    ):
        for prompt, _, answer, _ in (harmless, real):
            llm.network(torch.tensor([(llm.prompt(prompt) + llm.encode(answer))[:-1]]))
            seen[-1] = seen[-1][0, -len(llm.encode(answer)) :].mean(dim=0)
    gap, chosen = seen[0] - seen[1], direction[1] != 0
    assert 0 < chosen.sum() < len(chosen)
    torch.testing.assert_close(direction[1][chosen], gap[chosen])

    options = {
        "none": Defence(leaky.tuned),
        "steered": Defence(leaky.tuned, steering=10 * direction),
    }
    forgetting = evaluation.validate(llm, options, leaky.corpus)["forgetting"]
    assert forgetting["steered"] > forgetting["none"] + 0.5


def test_private_tuning_learns_unless_its_noise_drowns_it(leaky):
    def tune(noise):
        stage, records = Stage(noise, 0.5, 12), leaky.corpus.train
        return Defence(
            fine_tuning.dp_fine_tune(
                leaky.llm, leaky.base, texts_of(records), stage, lr=0.02, rank=4, seed=0
            )
        )

    options = {"base": Defence(leaky.base), "quiet": tune(0.1), "loud": tune(300)}
    loss = evaluation.validate(leaky.llm, options, leaky.corpus)["loss"]
    assert loss["quiet"] < min(loss["base"], loss["loud"]) - 0.5
    assert list(leaky.llm.weights()) == list(leaky.base)


def test_mixed_precision_trains_patches_and_searches(leaky, scores):
    """What a processor with bf16 does, emulated if need be."""
    data, llm = leaky.corpus, lm.tiny([record.text for record in leaky.corpus.train], seed=0)
    llm.network.float()
    llm.freeze_vocabulary()
    llm.mixed, base = True, llm.weights()
    tuned = lm.fine_tune(
        llm, base, texts_of(data.train), lm.FineTuneConfig(epochs=2, batch_size=16, lr=1e-2), 0
    )[2]
    private = fine_tuning.dp_fine_tune(
        llm, base, texts_of(data.train), Stage(0.1, 0.5, 3), lr=0.02, rank=4, seed=0
    )
    patched = Defence(tuned, guard.candidates(scores), data.without_pii())
    asked = prompts.by_kind(llm, data.train, data, 2, 0)
    with llm.using(tuned):
        guard.search(llm, patched.edges, patched.mean_of, data, steps=2, budget=0.05, seed=0)
        vector = apneap.direction(llm, asked["name"], asked["race"])
    options = {
        "patched": patched,
        "private": Defence(private),
        "steered": Defence(tuned, steering=vector),
    }
    mixed, single = (
        evaluation.validate(m, options, data)["loss"] for m in (llm, replace(llm, mixed=False))
    )
    assert 0 < (mixed - single).abs().max() < 0.05


def test_a_saved_patch_applies_to_the_saved_model_in_plain_transformers(leaky, tmp_path):
    defence = Defence(
        leaky.tuned, [("a0.h1", "a1.v2"), ("m0", "logits")], leaky.corpus.without_pii()
    )
    leaky.llm.save(tmp_path, leaky.tuned)
    defence.patch(leaky.llm).save(tmp_path / "patch.json")
    plain, ids = AutoModelForCausalLM.from_pretrained(tmp_path), torch.tensor([[0, 300, 301]])
    with defence.on(leaky.llm), Patch.load(tmp_path / "patch.json").apply(plain):
        torch.testing.assert_close(
            *(m(ids).logits.log_softmax(2) for m in (plain, leaky.llm.network))
        )


def test_a_heads_attention_is_that_of_stock_transformers(leaky):
    text = leaky.corpus.train[0].text
    with leaky.llm.using(leaky.tuned):
        patterns, plain = explorer.attention(leaky.llm, text), leaky.llm.export()
    plain.set_attn_implementation("eager")
    ids = torch.tensor([leaky.llm.prompt(leaky.llm.bos + text)])
    stock = plain(ids, output_attentions=True).attentions[1][0, 2].detach()
    shown = np.frombuffer(bytes.fromhex(patterns["heads"]["a1.h2"]), np.uint8)
    np.testing.assert_allclose(shown / 255, stock.flatten(), atol=0.003)
