import numpy as np
import pytest
import torch

from privlab.attacks import canaries
from privlab.privmedchat import pairs, reward
from privlab.privmedchat.dp_sgd import StageConfig
from privlab.studies.privmedchat import audit, baselines, clinic, settings


@pytest.mark.slow
def test_planted_canaries_come_out_of_an_overfit_model_and_others_do_not(parameters):
    bot = settings.load_bot(parameters | {"answer_tokens": 40})
    secrets = canaries.invent(4, np.random.default_rng(0))
    records = [clinic.canary_record(canary) for canary in secrets[:2]]
    weights = baselines.sft(
        bot, bot.llm.weights(), records, StageConfig(batch_size=2, steps=200, lr=2e-2), 0
    )
    assert audit.extract_canaries(bot, weights, secrets)["extracted"].tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("light", [True, False])
def test_a_style_only_reward_reads_the_answer_and_not_the_patient(parameters, light):
    bot, embed = (
        settings.load_bot(parameters),
        pairs.Embedder(settings.load_encoders(parameters)[0]),
    )
    form = reward.Bilinear(embed) if light else reward.LoRAReward(bot, bot.llm.weights())
    asked, said = zip(*sum(clinic.consultations(9, np.random.default_rng(0)), ()), strict=True)
    weights = form.initial(asked, said)
    weights[reward.HEAD] = torch.randn_like(weights[reward.HEAD])
    texts = [asked[0], asked[1], asked[0]], [said[0], said[0], said[1]]
    heard = reward.RewardModel(form, weights).raw_scores(*texts).tolist()
    style = reward.RewardModel(baselines.StyleOnly(form), weights).raw_scores(*texts).tolist()
    assert heard[0] != pytest.approx(heard[1])
    assert style[0] == pytest.approx(style[1])
    assert style[0] != pytest.approx(style[2])
