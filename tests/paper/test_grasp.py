"""GRASP with the paper profile's adapters and formats, for a few steps."""

import numpy as np
from oracles import distance

from privlab.grasp import examples, trainers
from privlab.grasp.roles import Roles
from privlab.studies.grasp import corpus
from privlab.studies.grasp import settings as grasp


def test_grasps_three_trainers_run_on_llama_3(at_paper):
    data, rng = corpus.invented(corpus.Counts(60, 6, 6, 60), 1.0, 0), np.random.default_rng(0)
    values = at_paper("grasp", "llama3", grasp._texts(data))
    llm = grasp.load_model(values, data)
    assert llm.gradient_checkpointing
    roles, start = Roles.of(llm, data.values), llm.weights()
    texts = [comment.text for comment in data.train]
    shown = data.teacher.trajectories(texts)
    lessons = examples.lessons(data.train, shown, data.anything, rng)
    frozen, log = trainers.sft(roles, start, lessons, grasp.Recipe(12, 4, 1e-2), 0)
    assert log.sum(axis=1).iloc[-1] < log.sum(axis=1).iloc[0]

    short = grasp.Recipe(2, 2, 1e-3, beta=0.02, group=4)
    assert distance(
        trainers.dpo(roles, frozen, examples.preferences(shown), short, 0, 1)[2], frozen
    )
    unguarded = grasp.reward_for(values)._replace(floor=0.0, shortest=0.0, longest=np.inf)
    given = roles, frozen, texts, data.general_words(), unguarded, short, 0
    frugally = trainers.grpo(*given)[0]
    llm.gradient_checkpointing = False
    assert distance(frugally, trainers.grpo(*given)[0]) < 1e-3 * distance(frugally, frozen)
