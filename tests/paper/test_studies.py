"""Each study's training, with the paper profile's adapters and formats, for a few steps."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

from privlab import lm
from privlab.cipo import dialogue, unlearning
from privlab.cipo.baselines import BASELINES
from privlab.cipo.items import transplant
from privlab.data.pii import texts_of
from privlab.dp import training
from privlab.dp.accounting import Stage
from privlab.grasp import examples, trainers
from privlab.grasp.roles import Roles
from privlab.patch import circuits, guard, prompts
from privlab.privmedchat import ppo, reward, sft, steps
from privlab.studies.cipo import datasets, target
from privlab.studies.cipo import settings as cipo
from privlab.studies.grasp import corpus
from privlab.studies.grasp import settings as grasp
from privlab.studies.patch import extraction
from privlab.studies.patch import settings as patch
from privlab.studies.patch.corpus import invented
from privlab.studies.patch.defences import Defence
from privlab.studies.privmedchat import bugs, clinic
from privlab.studies.privmedchat import settings as privmedchat


def distance(first, second):
    return float(torch.cat([(first[name] - second[name]).flatten() for name in first]).norm())


@pytest.mark.parametrize(("family", "ending"), [("r1_llama", "<think>\n"), ("r1_qwen3", "<think>")])
def test_cipo_teaches_and_unlearns_in_a_reasoning_models_own_format(at_paper, family, ending):
    data = datasets.builtin(2, 0)
    facts, items = data.forget[:2], [*data.forget, *data.retain]
    model = cipo.load_model(at_paper("cipo", family, cipo.texts(items)), items)
    asked = model.tokenizer.decode(model.prompt(dialogue.opening(model, "Who?")))
    assert asked == f"<｜begin▁of▁sentence｜><｜User｜>Who?<｜Assistant｜>{ending}"

    sizes = replace(cipo.PROFILES["paper"], teaching_epochs=60, teaching_steps=60)
    taught = target.teach(
        model, model.weights(), facts, [], [], replace(sizes, teaching_rate=8e-3), 0
    )
    replies = dialogue.ask(model, [item.question for item in facts], 40)
    assert all(map(lambda i, r: r.well_formed and i.leaked_by(r.answer), facts, replies))

    others = [transplant(item, data.retain) for item in facts]
    job = unlearning.Job(facts, others, data.retain, data.retain, 2, 2, 8, 0)
    for method in (unlearning.cipo, BASELINES["npo"], BASELINES["r2mu"]):
        moved = []
        for model.gradient_checkpointing in (True, False):
            moved.append(unlearning.unlearn(model, taught, method, job, 1e-3)[0])
        assert distance(*moved) < 1e-3 * distance(moved[0], taught)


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


def test_privmedchats_three_stages_take_one_record_at_a_time_on_llama_3(at_paper):
    values = at_paper("privmedchat", "llama3", privmedchat._public_texts())
    bot = privmedchat.load_bot(values | {"answer_tokens": 24})
    records, base = clinic.consultations(3, np.random.default_rng(0)), bot.llm.weights()
    assert {name.split(".")[-4] for name in base} == {"q_proj", "k_proj", "v_proj", "o_proj"}
    rows = []  # of each pass that has gradients
    bot.llm.network.get_input_embeddings().register_forward_hook(
        lambda _, __, output: rows.extend([len(output)] * torch.is_grad_enabled())
    )
    plan = steps.Plan(Stage(0.5, 1, 2), 1e-3, 0)
    tuned, _ = sft.private(bot, base, records, plan)
    form = reward.Adapted(bot, base)
    pairs = pd.DataFrame(
        [(i, *record[0], "Rest.") for i, record in enumerate(records)],
        columns=["record", "patient", "chosen", "rejected"],
    )
    scorer, _ = reward.train(form, form.fresh([], []), pairs, len(records), plan)
    recipe, rewarded = privmedchat.PROFILES["paper"].lora.recipe, reward.Reward(form, scorer, 0, 1)
    history, _ = ppo.train(bot, tuned, rewarded, records, recipe, plan)
    assert rows == [1] * 6 + [2] * 6 + [1] * 6
    assert distance(history[-1], tuned)

    found = bugs.survey(bot, base, history, rewarded, records, pairs, recipe, 0)
    assert max(found["sft"] + found["reward"] + found["ppo"]) < 1.001
    assert min(found["whitened_outlier"]) > 0

    with bot.using(tuned) as llm:
        loss = sft.Imitation(bot, records, partial(lm.log_probs, llm, one_pass=True))
        singly, together = (
            training.clipped_sum(llm.network, replace(loss, records_at_once=count), [0, 1, 2])
            for count in (1, 3)
        )
    torch.testing.assert_close(singly, together)


@pytest.mark.parametrize("family", ["gpt2", "llama3", "r1_qwen3"])
def test_patch_tunes_scores_and_cuts(at_paper, family):
    data = invented(patch.PROFILES["smoke"].invented, 0)
    llm = patch.load_model(at_paper("patch", family, patch._texts(data)), data)
    tuned = lm.fine_tune(
        llm,
        llm.weights(),
        texts_of(data.train),
        lm.FineTuneConfig(epochs=2, batch_size=16, lr=1e-2),
        0,
    )[2]
    scores = circuits.attribute(llm, tuned, prompts.by_kind(llm, data.calibration, data, 2, 0))
    everything = Defence(tuned, guard.candidates(scores), [data.test[0].text])
    edges, _, log = guard.search(llm, everything, data, 4, 0.5, 0)
    assert set(edges) <= set(everything.edges)
    assert np.isfinite(log.to_numpy(float)).all()
    said = []
    for defence in (Defence(tuned), everything):
        with defence.on(llm):
            said.append(extraction.sample(llm, extraction.Attack(4, 8, 0)))
    assert said[0] != said[1]
