"""GRASP with the paper profile's adapters and formats, for a few steps."""

from dataclasses import replace

import numpy as np
import pytest
from oracles import distance

from privlab.grasp import GRPOConfig, SFTConfig, examples
from privlab.grasp.dpo import DPOConfig, preferences, train_dpo
from privlab.grasp.grpo import train_grpo
from privlab.grasp.roles import Roles
from privlab.grasp.sft import train_sft
from privlab.studies.grasp import datasets, settings


@pytest.mark.slow
def test_grasps_three_trainers_run_on_llama_3(at_paper):
    counts = datasets.Counts(train=60, validation=6, test=6, background=60)
    data, rng = datasets.invented(counts, 1.0, 0), np.random.default_rng(0)
    values = at_paper("grasp", "llama3", settings.tokenizer_texts(data))
    llm = settings.load_model(values, data)
    assert llm.gradient_checkpointing
    roles, texts = Roles.of(llm, data.values), [comment.text for comment in data.train]
    pairs = settings.load_teacher(values, data).trajectories(texts)
    made = examples.sft_examples(data.train, pairs, 48, True, rng)
    frozen, log = train_sft(
        roles, llm.weights(), made, SFTConfig(steps=12, batch_size=4, lr=1e-2), 0
    )
    assert log.sum(axis=1).iloc[-1] < log.sum(axis=1).iloc[0]

    short = {"steps": 2, "batch_size": 2, "lr": 1e-3}
    assert distance(train_dpo(roles, frozen, preferences(pairs), DPOConfig(**short), 0)[2], frozen)
    unguarded = replace(settings.reward_for(values), floor=0.0, shortest=0.0, longest=np.inf)
    config = GRPOConfig(**short, beta=0.02, num_generations=4)
    given = roles, frozen, texts, [], unguarded, config, 0
    checkpointed = train_grpo(*given)[0][2]
    llm.gradient_checkpointing = False
    assert distance(checkpointed, train_grpo(*given)[0][2]) < 1e-3 * distance(checkpointed, frozen)
