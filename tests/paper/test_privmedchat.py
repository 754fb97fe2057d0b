"""PrivMedChat with the paper profile's adapters and formats, for a few steps."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from oracles import distance

from privlab.dp import training
from privlab.dp.accounting import Stage
from privlab.privmedchat import dp_sft, ppo, reward
from privlab.privmedchat.dp_sgd import Plan
from privlab.studies.privmedchat import bugs, clinic, profiles
from privlab.studies.privmedchat import settings as privmedchat


@pytest.mark.slow
def test_privmedchats_three_stages_take_one_record_at_a_time_on_llama_3(at_paper):
    values = at_paper("privmedchat", "llama3", privmedchat.public_texts())
    bot = privmedchat.load_bot(values | {"answer_tokens": 24})
    records, base = clinic.consultations(3, np.random.default_rng(0)), bot.llm.weights()
    assert {name.split(".")[-4] for name in base} == {"q_proj", "k_proj", "v_proj", "o_proj"}
    rows = []  # of each pass that has gradients
    bot.llm.network.get_input_embeddings().register_forward_hook(
        lambda _, __, output: rows.extend([len(output)] * torch.is_grad_enabled())
    )
    plan = Plan(Stage(0.5, 1, 2), 1e-3, 0)
    tuned, _ = dp_sft.train(bot, base, records, plan)
    form = reward.LoRAReward(bot, base)
    pairs = pd.DataFrame(
        [(i, *record[0], "Rest.") for i, record in enumerate(records)],
        columns=["record", "patient", "chosen", "rejected"],
    )
    scorer, _ = reward.train(form, pairs, len(records), ["Hi."] * 2, ["Rest.", "Tea."], plan)
    config, reward_model = (
        profiles.PROFILES["paper"].lora.ppo_loss,
        reward.RewardModel(form, scorer),
    )
    history, _ = ppo.train(bot, tuned, reward_model, records, config, plan)
    assert rows == [1] * 6 + [2] * 6 + [1] * 6
    assert distance(history[-1], tuned)

    found = bugs.survey(bot, base, history, reward_model, records, pairs, config, 0)
    assert max(found["sft"] + found["reward"] + found["ppo"]) < 1.001
    assert min(found["whitened_outlier"]) > 0

    with bot.using(tuned) as llm:
        loss = dp_sft.adapter_loss(bot, records)
        singly, together = (
            training.clipped_sum(llm.network, replace(loss, records_at_once=count), [0, 1, 2])
            for count in (1, 3)
        )
    torch.testing.assert_close(singly, together)
