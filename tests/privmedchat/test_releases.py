"""The two private steps that are not gradients: the choice of checkpoint, and the vote."""

import pytest
import torch

from privlab.dp.accounting import Stage
from privlab.privmedchat import dp_sft, forms, selection, votes
from privlab.privmedchat.dp_sgd import Plan, noisy_mean
from privlab.privmedchat.records import unanswered

EXACT = Plan(Stage(0, 1, 1), 0, 0)


def test_a_noisy_mean_clips_each_row_and_divides_by_the_expected_count():
    rows = torch.tensor([[0.3, 0.4], [30.0, -40.0], [torch.nan, torch.inf]]).repeat(400, 1)
    mean, spent = noisy_mean(rows.__getitem__, 2, len(rows), EXACT)
    assert mean.tolist() == pytest.approx([0.3, -0.4 / 3])
    assert spent == (0, 1, 1)


def test_an_empty_sample_still_gets_noise_of_sigma_times_clip():
    mean, _ = noisy_mean(None, 20_000, 10, Plan(Stage(1.5, 1e-9, 1), 0, 0))
    assert (mean * 1e-8).std() == pytest.approx(1.5, rel=0.03)


@pytest.mark.parametrize(
    ("changes", "best"),
    [
        ([0.1, 0.2, 0.3, 0.4], 0),
        ([-0.03, -0.02, 0.0, 0.1], 0),  # a gain that the noise could have made
        ([-0.05, -0.2, -0.1, 0.3], 2),
        ([-0.05, -0.2, -0.195, -0.1], 3),
    ],
)
def test_a_checkpoint_must_beat_the_start_by_more_than_the_noise(changes, best):
    assert selection.best(torch.tensor(changes), 1000, Plan(Stage(1, 0.1, 1), 0, 0)) == best


@pytest.mark.slow
def test_the_selection_prefers_a_model_that_has_learnt_and_no_record_sways_it_far(setup):
    bot, records = setup.bot, setup.records
    learnt, _ = dp_sft.train(bot, setup.base, records, Plan(Stage(0, 1, 8), 0.01, 0))
    wrecked = {name: 40 * weight for name, weight in setup.base.items()}
    history = [setup.base, wrecked, learnt, wrecked]
    whole, _ = selection.measure(bot, history, records, EXACT)
    assert selection.best(whole, len(records), EXACT) == 2
    rest, _ = selection.measure(bot, history, records[1:], EXACT)
    assert 0 < (7 * whole - 6 * rest).norm() <= 1 + 1e-6


def test_records_vote_for_the_prompts_most_like_them_with_one_vote_each(setup):
    pool = [setup.bot.truncate(*it).patient for it in unanswered(setup.public)]
    records = unanswered([pool[3]] * 3 + [pool[7]] * 2)
    whole, _ = votes.count(setup.bot, records, pool, setup.embed, EXACT)
    assert votes.winners(pool, whole)[:2] == [pool[3], pool[7]]
    rest, _ = votes.count(setup.bot, records[1:], pool, setup.embed, EXACT)
    assert (5 * whole - 4 * rest).norm() == pytest.approx(1)


def test_a_sample_is_larger_where_few_records_have_pairs():
    sizes = (forms.paid_stages(forms.SFT, forms.LORA, n, "private") for n in (500, 7000))
    assert [it["reward"].batch_size for it in sizes] == [24, 240]
