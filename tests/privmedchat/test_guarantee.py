"""The premises of the accountant, for each stage, in both forms."""

from contextlib import contextmanager

import pandas as pd
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from privlab import lm
from privlab.dp.accounting import Ledger, Stage
from privlab.lm import encoders
from privlab.privmedchat import dp_sft, dpo, pairs, ppo, reward
from privlab.privmedchat.dp_sgd import Budget, Plan
from privlab.studies.privmedchat import bugs, profiles
from privlab.suite.recording import Run

STAGES = ["sft", "control", "dpo", "reward", "ppo"]


@contextmanager
def stage(setup, name, records, change=lambda loss: loss):
    """The module and loss of a stage, built from `records` alone."""
    bot = setup.bot
    if name == "reward":
        found = pairs.filtered(pairs.candidates(bot, records, {}, setup.drafts, 3, 0), setup.embed)
        with setup.reward.form.using(setup.reward.weights) as scorer:
            yield (
                scorer.module,
                reward.BradleyTerryLoss(scorer, found.query("outcome != 'refusal'")),
            )
        return
    with bot.using(setup.base if name == "sft" else setup.start) as llm:
        if name == "ppo":
            actor = ppo.actor_for(bot, setup.start)
            torch.nn.init.constant_(actor.critic.weight, 0.3)
            yield actor, change(ppo.PPOLoss(actor, setup.reward, records, setup.config, 0))
        elif name in ("control", "dpo"):
            given = bot, setup.start, records, Plan(Stage(1, 1, 1), 1.0, 0)
            loss, optimiser, _ = dp_sft.learner(*given)
            if name == "dpo":
                found = reward.by_record(pairs.candidates(bot, records, {}, setup.drafts, 3, 0))
                reference = dp_sft.learner(*given).loss
                loss = dpo.DPOLoss(loss, reference, setup.start, found, dpo.DPOConfig(beta=1))
            yield optimiser.module, loss
        else:
            yield llm.network, dp_sft.adapter_loss(bot, records)


def largest_move(setup, name, total=bugs.sound, **options):
    """Take each record out of the data set itself, so that the others' positions shift too."""

    def summed(records):
        with stage(setup, name, records, **options) as (module, loss):
            return total(module, loss)(list(range(len(records))))

    records, whole = setup.records, summed(setup.records)
    rests = [records[:i] + records[i + 1 :] for i in range(len(records))]
    return max(float((whole - summed(rest)).norm()) for rest in rests)


def assert_bounded(move):
    assert move <= 1 + 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", STAGES)
def test_no_record_moves_the_sum_by_more_than_the_clip(setup, name):
    move = largest_move(setup, name)
    assert_bounded(move)
    assert move > 0.99, "nothing was clipped, so this showed nothing"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "bug"),
    [
        ("reward", {"total": bugs.pair_as_two_rows}),
        ("ppo", {"change": bugs.whitened}),
        ("ppo", {"total": bugs.several_epochs}),
    ],
    ids=["two rows", "whitening", "epochs"],
)
def test_each_bug_fails_that_test(setup, name, bug):
    move = largest_move(setup, name, **bug)
    with pytest.raises(AssertionError):
        assert_bounded(move)


def train(setup, name, plan):
    bot, records = setup.bot, setup.records
    if name == "reward":
        form = setup.reward.form
        return reward.train(form, setup.pairs, len(records), setup.public, setup.drafts, plan)
    if name == "ppo":
        history, spent = ppo.train(bot, setup.start, setup.reward, records, setup.config, plan)
        return history[-1], spent
    if name == "dpo":
        return dpo.train(bot, setup.start, records, setup.pairs, dpo.DPOConfig(), plan)
    return dp_sft.train(bot, setup.base if name == "sft" else setup.start, records, plan)


@contextmanager
def updates():
    """The gradient that each update of any optimiser was given, seen from outside our code."""
    seen = []

    def note(optimiser, *_):
        if type(optimiser) in (torch.optim.SGD, torch.optim.Adam):
            groups = optimiser.param_groups
            seen.append(torch.cat([p.grad.flatten() for g in groups for p in g["params"]]))

    with register_optimizer_step_post_hook(note):
        yield seen


@pytest.mark.parametrize("name", STAGES)
def test_empty_samples_are_counted_and_every_weight_gets_noise_of_sigma_times_clip(setup, name):
    rate = 1e-9
    with updates() as seen:
        _, spent = train(setup, name, Plan(Stage(1.5, rate, 20), 1e-12, 0))
    assert spent == (1.5, rate, len(seen)) == (1.5, rate, 20)
    noise = torch.stack(seen) * rate * len(setup.records)
    assert noise.std() == pytest.approx(1.5, rel=0.05)
    assert noise.std(dim=0).min() > 0.3


@pytest.mark.slow
@pytest.mark.parametrize("name", STAGES)
def test_a_stage_repeats_with_a_seed_and_never_without(setup, name):
    def trained(seed):
        weights, _ = train(setup, name, Plan(Stage(1, 0.4, 2), 0.01, seed))
        return torch.cat([w.flatten().double() for w in weights.values()])

    assert torch.equal(trained(3), trained(3))
    assert not torch.equal(trained(None), trained(None))


@pytest.mark.slow
def test_a_resumed_run_accounts_for_the_updates_that_are_in_its_model(setup, tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVLAB_CACHE", str(tmp_path))
    bot, records = setup.bot, setup.records

    def pipeline():
        run, ledger, weights = Run("privmedchat", {}), Ledger(1e-5), setup.base
        for name, count in [("first", 3), ("second", 4)]:
            plan = Plan(Stage(1, 0.1, count), 0.01, None)
            weights, spent = run.stage(name, dp_sft.train, bot, weights, records, plan)
            ledger = ledger.after(name, spent)
        return ledger, weights

    def interrupt(*_):
        if len(before) == 5:
            raise KeyboardInterrupt

    with updates() as before, register_optimizer_step_post_hook(interrupt):  # noqa: SIM117
        with pytest.raises(KeyboardInterrupt):
            pipeline()
    with updates() as after:
        ledger, weights = pipeline()
    # The first stage's three updates were kept. The second's two were lost, and it began again.
    assert len(after) == 4
    assert [entry.steps for entry in ledger.stages.values()] == [3, 4]

    with updates() as again:
        same_ledger, same_weights = pipeline()
    assert (again, same_ledger) == ([], ledger)
    assert all(torch.equal(weights[name], same_weights[name]) for name in weights)


@pytest.mark.slow
def test_a_records_pairs_do_not_depend_on_the_other_records(setup):
    def made(records):
        said = pairs.ask_non_expert(setup.bot, setup.base, records, 0)
        non_expert = dict(zip(records, said, strict=True))
        found = pairs.candidates(setup.bot, records, non_expert, setup.drafts, 2, 0)
        return pairs.filtered(found, setup.embed).drop(columns="record")

    rest = made(setup.records[1:])
    pd.testing.assert_frame_equal(made(setup.records).iloc[3:].reset_index(drop=True), rest)


@pytest.mark.slow
@pytest.mark.parametrize("epsilon", [1, 7])
def test_the_plans_spend_the_budget_and_share_no_noise(epsilon):
    sizes = profiles.LAPTOP
    schedules = {"sft": sizes.sft, "reward": sizes.light.reward, "twin": sizes.light.reward}
    plans = Budget(6000, 1e-5, 0).share(epsilon, schedules)
    spent = Ledger(1e-5, {name: plan.stage for name, plan in plans.items()}).epsilon()
    assert 0.98 * epsilon < spent <= epsilon
    assert len({plan.noise_seed for plan in plans.values()}) == 3


@pytest.mark.slow
def test_no_record_changes_the_pairs_of_another(setup, monkeypatch):
    """Real rounding seldom decides a token or a filter, so here a batch's shape always does."""
    bot, sample, embed = setup.bot, lm.sample, encoders.embed

    def rounded_sample(llm, prompts, most, temperature, seeds):
        shape = len(prompts) + max(map(len, prompts))
        return sample(llm, prompts, most, temperature, [(seed + shape) % 2**63 for seed in seeds])

    def rounded_embed(model, texts):
        scale = 1 + 1e-6 * (len(texts) - 18)  # five records have 20 pairs, and four have 16
        return {text: scale * vector for text, vector in embed(model, texts).items()}

    def made(records, **how):
        non_expert = dict(
            zip(records, pairs.ask_non_expert(bot, setup.base, records, 0, **how), strict=True)
        )
        found = pairs.candidates(bot, records, non_expert, setup.drafts, 3, 0)
        found = pairs.filtered(found, pairs.Embedder(setup.embed.model))
        return {
            records[i]: rows.drop(columns="record").to_dict("list")
            for i, rows in found.groupby("record")
        }

    def is_apart(**how):
        whole = made(records := setup.records[:5], **how)
        rests = (made(records[:i] + records[i + 1 :], **how) for i in range(len(records)))
        return all(rest[record] == whole[record] for rest in rests for record in rest)

    monkeypatch.setattr(pairs, "MIN_WORDS", 0)
    first = pairs.candidates(bot, setup.records[:1], {}, setup.drafts, 1, 0).iloc[0]
    cosine = float(setup.embed([first["chosen"], first["rejected"]]).prod(dim=0).sum())
    monkeypatch.setattr(pairs, "TOO_SIMILAR", cosine)
    monkeypatch.setattr(lm, "sample", rounded_sample)
    monkeypatch.setattr(encoders, "embed", rounded_embed)
    assert is_apart()
    assert not is_apart(together=True)
    monkeypatch.setattr(pairs, "CLOSE", 0)
    assert not is_apart()
