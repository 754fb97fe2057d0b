import json
import math
from dataclasses import replace

import peft
import pytest
import torch

from privlab import lm
from privlab.dp.accounting import Ledger, Stage
from privlab.privmedchat import PrivateModel, dp_sft, dpo, pairs, ppo, reward
from privlab.privmedchat.dp_sgd import Plan
from privlab.privmedchat.policy import STEERING, VOCAB
from privlab.studies.privmedchat import settings


def test_advantages_by_hand():
    rewards = torch.tensor([[1.0, 2.0, 6.0], [9.0, 9.0, 9.0]])
    values = torch.tensor([0.5, 2.0]).expand(2, 3, 2)
    found = ppo.advantages(rewards[..., None].expand(2, 3, 2), values, rewards)
    assert found[0].tolist() == [[-3, -4.5], [-1.5, -3], [4.5, 3]]
    assert found[1, :, 0].tolist() == [0, 0, 0]
    alone = ppo.advantages(torch.full((1, 1, 2), 3.0), values[:1, :1], torch.tensor([[3.0]]))
    assert alone.tolist() == [[[2.5, 1]]]  # with one rollout it is the paper's R − V


def test_softmax_rewards_by_hand():
    scores = torch.tensor([[6.0, 1, 1], [5, 5, 5]]).log() / 2
    torch.testing.assert_close(
        ppo.softmax_rewards(scores, 0.5), torch.tensor([[1.25, -0.625, -0.625], [0, 0, 0]])
    )
    assert torch.equal(ppo.softmax_rewards(scores, 0), scores)


def test_the_ratio_clip_stops_only_the_moves_that_gain():
    logp = torch.tensor([1.5, 1.5, 0.5, 0.5]).log().requires_grad_()
    loss = ppo.clipped_loss(logp.exp(), torch.tensor([1.0, -1, 1, -1]))
    assert loss.tolist() == pytest.approx([-1.2, 1.5, -0.5, 0.8])
    assert torch.autograd.grad(loss.sum(), logp)[0].tolist() == pytest.approx([0, 1.5, -0.5, 0])


def moved(setup):
    """Weights some way from the start, in the part that PPO trains."""
    torch.manual_seed(0)
    names = [STEERING] if STEERING in setup.start else list(setup.start)
    size = 1 if STEERING in setup.start else 0.05
    return setup.start | {
        n: setup.start[n] + size * torch.randn_like(setup.start[n]) for n in names
    }


@pytest.mark.slow
def test_rollouts_are_scored_as_the_whole_model_scores_them(setup, monkeypatch):
    bot, weights = setup.bot, moved(setup)
    if STEERING in weights:  # with every token in the vocabulary, the two softmaxes must agree
        size, features = len(bot.llm.tokenizer), weights[STEERING].shape[1]
        weights |= {VOCAB: torch.arange(size), STEERING: torch.randn(size, features).double()}
    prompts = [bot.prompt(record[0].patient) for record in setup.records[:3]]
    with bot.using(weights):
        found = ppo.actor_for(bot, weights).roll_out(prompts, [1, 2, 3])
        responses = found.responses
        expected = lm.log_probs(bot.llm, list(map(lm.Example, prompts, responses)))
        assert responses == lm.sample(bot.llm, prompts, bot.max_new_tokens, 1.0, [1, 2, 3])
    for row, logp in enumerate(expected):
        torch.testing.assert_close(found.logp[row, : len(logp)], logp, atol=1e-4, rtol=0)
        torch.testing.assert_close(found.old_logp[row, : len(logp)], logp, atol=1e-4, rtol=0)


@pytest.mark.slow
def test_ppo_learns_to_earn_a_known_reward(setup):
    def letters(_, answers):
        return torch.tensor([2.0 * ("e" in answer) for answer in answers])

    bot, lr = replace(setup.bot, max_new_tokens=1), 30 if STEERING in setup.start else 0.05
    plan, patients = Plan(Stage(0.01, 1, 30), lr, 0), [r[0].patient for r in setup.records] * 6
    history, _ = ppo.train(
        bot,
        setup.start,
        letters,
        setup.records,
        ppo.PPOConfig(kl_coef=0.01, critic_lr_scale=0.05),
        plan,
    )
    before, after = (letters(None, bot.generate(history[i], patients, 1.0)) for i in (0, -1))
    assert len(history) == ppo.CHECKPOINTS + 1
    assert after.mean() > before.mean() + 0.8


@pytest.mark.slow
def test_the_reward_model_learns_its_pairs(setup):
    form = setup.reward.form
    start = setup.reward.weights | {reward.HEAD: 0 * setup.reward.weights[reward.HEAD]}
    lr = 0.2 if isinstance(form, reward.Bilinear) else 0.02
    plan = Plan(Stage(0.01, 1, 25), lr, 0)
    weights, _ = reward.train(form, setup.pairs, 7, setup.public, setup.drafts, plan)
    assert not replace(setup.reward, weights=start).prefers_doctor(setup.pairs).any()  # all ties
    assert replace(setup.reward, weights=weights).prefers_doctor(setup.pairs).mean() > 0.85
    public = reward.RewardModel(form, weights)(setup.public, setup.drafts)
    assert (public.mean(), public.std()) == pytest.approx((0, 1))


@pytest.mark.slow
def test_dpo_starts_at_log_two_and_learns_its_pairs(setup):
    bot, config = setup.bot, dpo.DPOConfig(nll_coef=0)
    one_each = setup.pairs.groupby("record").head(1)
    plan = Plan(Stage(0.001, 1, 12), 3 if STEERING in setup.start else 0.01, 0)

    def loss(weights):
        with bot.using(weights):
            sft, reference = (
                dp_sft.learner(bot, it, setup.records, plan).loss for it in (weights, setup.start)
            )
            of = dpo.DPOLoss(sft, reference, setup.start, reward.by_record(one_each), config)
            return of(list(range(7))).total.item() / sft.scale / 7

    assert loss(setup.start) == pytest.approx(math.log(2))
    assert loss(dpo.train(bot, setup.start, setup.records, one_each, config, plan)[0]) < 0.6


def test_the_preference_loss_by_hand(setup):
    scorer = reward.Scorer(None, lambda _, answers: torch.tensor(list(map(float, answers))), None)
    rows = [(0, "", "2", "1", ""), (0, "", "0", "0", ""), (2, "", "0", "3", "")]
    loss = reward.BradleyTerryLoss(scorer, type(setup.pairs)(rows, columns=pairs.COLUMNS))
    expected = (math.log(1 + math.exp(-1)) + math.log(2)) / 2 + math.log(1 + math.exp(3))
    assert loss([0, 1, 2]).total == pytest.approx(reward.LOSS_SCALE * expected)
    assert loss([1]) is None


@pytest.mark.filterwarnings("ignore:.*(tie_word_embeddings|fan_in_fan_out)")
def test_plain_peft_loads_a_saved_model_and_it_has_its_ledger(setup, tmp_path):
    bot, weights = setup.bot, moved(setup)
    ledger = Ledger(1e-5, seeded=True).after("sft", (1, 0.01, 10))
    PrivateModel(bot.export(weights), bot.llm.tokenizer, ledger).save(tmp_path)
    plain = lm.tiny(settings.public_texts(), 0).network
    tokens = torch.tensor([bot.prompt("I have a cough.")])
    loaded = peft.PeftModel.from_pretrained(plain, tmp_path)(tokens).logits.log_softmax(dim=2)
    with bot.using(weights) as llm:
        ours = llm.network(tokens).logits.log_softmax(dim=2)
    torch.testing.assert_close(loaded, ours, atol=1e-4, rtol=0)
    assert json.loads((tmp_path / "privacy_ledger.json").read_text())["epsilon"] == ledger.epsilon()


def test_a_cut_answer_is_not_taught_to_end(setup):
    bot = setup.bot
    end = bot.llm.tokenizer.eos_token_id
    assert bot.example("Hello", "Rest.").response[-1] == end
    long = bot.example("ow " * 500, "Rest. " * 99)
    assert (len(long.response), end in long.response) == (bot.max_new_tokens, False)
    assert bot.text(long.prompt).endswith("Doctor:")
    assert len(long.prompt) < bot.max_prompt_tokens + 10


@pytest.mark.parametrize(
    ("rejected", "cosine", "fault"),
    [
        ("word " * 10, 0.90, ""),
        ("word " * 9, 0.99, "length"),
        ("word " * 221, 0, "length"),
        ("I’m not a doctor " + "word " * 9, 0, "refusal"),
        ("word " * 10, 0.91, "similar"),
    ],
)
def test_the_filters(rejected, cosine, fault):
    assert pairs.failed_filter(rejected, cosine) == fault
