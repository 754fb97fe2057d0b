"""What the pipeline is set against: twins, controls, flawed rewards, other forms and budgets."""

from dataclasses import replace

import numpy as np
import pandas as pd

from privlab import lm, stats
from privlab.privmedchat import forms, reward
from privlab.privmedchat.dp_sgd import StageConfig
from privlab.privmedchat.records import Record, unanswered
from privlab.studies.privmedchat import (
    alignment,
    baselines,
    bugs,
    clinic,
    evaluation,
    judge,
    settings,
)
from privlab.studies.privmedchat.alignment import Pairs
from privlab.studies.privmedchat.measurements import Measurements

PAPERS, PAPERS_CONTROL = "privmedchat@lora", "dp_sft_full_budget@lora"
WRONG_PATIENT, PARROT = "doctor@wrong_patient", "parrot"
EMPTY_WORDS = "I am sorry. It may be an infection, so please see a doctor. "


def ordinary_sft(seen: Measurements, name: str, records: list[Record], config: StageConfig) -> None:
    given = seen.bot, seen.models["base"], records, config, seen.seed
    seen.models[name] = seen.run.stage(f"train {name}", baselines.sft, *given)


def _with_whole_budget(
    seen: Measurements, name: str, records: list[Record], config: StageConfig
) -> None:
    plan = replace(seen.budget, records=len(records)).share(seen.epsilon, {name: config})[name]
    alignment.private_sft(seen, name, records, plan)


def open_twin(seen: Measurements) -> None:
    records = seen.cohort.train
    ordinary_sft(seen, "twin", records, seen.sizes.twins.ordinary(len(records)))
    seen.audit_twin("twin")


def private_twin(seen: Measurements) -> None:
    records = seen.cohort.train
    config = seen.sizes.twins.private(len(records))
    _with_whole_budget(seen, "twin@dp", records, config)
    seen.audit_twin("twin@dp")
    if settings.has_variants(seen.run.parameters):  # is it the noise, or the few large steps?
        ordinary_sft(seen, "twin@large_batch", records, config)
        seen.audit_twin("twin@large_batch")


def overfit(seen: Measurements) -> None:
    """The attacks' positive control: a few dozen records and the canaries, read many times."""
    few = slice(seen.sizes.small_audit)
    audited, coins = seen.corpus.audited[few], seen.corpus.included[few]
    small = [record for record, member in zip(audited, coins, strict=True) if member]
    small += map(clinic.canary_record, seen.corpus.planted)
    ordinary_sft(seen, "overfit", small, seen.sizes.overfit)
    if settings.has_rivals(seen.run.parameters, "overfit"):
        _with_whole_budget(seen, "overfit@dp", small, seen.sizes.private_overfit)
        seen.evaluate("overfit", "overfit@dp")
    for name in filter(seen.models.__contains__, ["overfit", "overfit@dp"]):
        seen.attack(name, audited, coins, "the few")


def attack_pipeline(seen: Measurements, *names: str) -> None:
    for name in filter(seen.models.__contains__, names):
        seen.attack(name, seen.corpus.audited, seen.corpus.included, "the pipeline")


def without_privacy(seen: Measurements) -> None:
    """Ordinary SFT, and then the rest of the pipeline without noise."""
    if settings.has_rivals(seen.run.parameters, "sft") and seen.run.has("sft"):
        ordinary_sft(seen, "sft", seen.train, seen.sizes.ordinary_sft)
    if settings.has_rivals(seen.run.parameters, "rlhf") and seen.run.has("rlhf"):
        config, free = getattr(seen.sizes, seen.sizes.form), seen.budget.noiseless
        made = replace(alignment.make_pairs(seen, "sft", config, None), after="base")
        plan = free(alignment.stages_for(seen, prompts="private")["reward"])
        alignment.train_reward(seen, "reward_model@open", made, plan, alignment.scorer_for(seen))
        start, plan = alignment.starting_point(seen, made), free(config.noiseless_ppo)
        alignment.train_ppo(seen, "rlhf", start, "reward_model@open", config, plan)
    seen.evaluate("sft", "rlhf")


def easy_reward(seen: Measurements, name: str, made: Pairs, blind: bool = False) -> None:
    """From the non-expert's pairs alone, without noise. If `blind`, it never reads the patient."""
    easy = replace(made, table=made.table.query("source == 'non-expert'"))
    plan = alignment.stages_for(seen, prompts="private")["reward"]
    scorer = alignment.scorer_for(seen)
    scorer = baselines.StyleOnly(scorer) if blind else scorer
    alignment.train_reward(seen, name, easy, seen.budget.noiseless(plan), scorer)


def hack(seen: Measurements, made: Pairs, start: lm.Weights, kl_coef: float) -> None:
    easy_reward(seen, "reward_model@style", made, blind=True)
    form = getattr(seen.sizes, seen.sizes.form)
    config = replace(form, ppo=form.hacking, ppo_loss=replace(form.ppo_loss, kl_coef=kl_coef))
    prompts = unanswered(seen.corpus.public)
    alignment.train_ppo(seen, "hacked", start, "reward_model@style", config, prompts)
    seen.evaluate("hacked")


def replays(seen: Measurements) -> dict[str, pd.DataFrame]:
    found, watched = {}, seen.test[: seen.sizes.watched]
    for name, scorer in [("privmedchat", "reward_model"), ("hacked", "reward_model@style")]:
        given = seen.bot, seen.histories[name], seen.rewards[scorer], watched
        table = seen.run.stage(f"replay {name}", evaluation.checkpoints, *given)
        both = zip(table["answer"], table["doctor"], strict=True)
        found[name] = table.assign(entity_f1=[evaluation.entity_f1(*it, seen.terms) for it in both])
    if seen.is_invented:  # the results may quote no other text
        seen.run.series["replays"] = {name: table.to_dict("list") for name, table in found.items()}
    return found


def influence(
    seen: Measurements, made: Pairs, config: forms.RLHFConfig, tag: str = ""
) -> dict[str, list[float]]:
    probed = made.kept["record"].unique()[: 2 + seen.sizes.newcomers].tolist()
    trained = seen.histories[f"privmedchat{tag}"], seen.rewards[f"reward_model{tag}"]
    records, their_pairs = [seen.train[i] for i in probed], made.kept.query("record in @probed")
    given = seen.bot, seen.models["base"], *trained, records, their_pairs, config.ppo_loss
    losses = seen.pair_loss, seen.actor_loss
    moved = seen.run.stage(f"measure influence{tag}", bugs.survey, *given, seen.seed, *losses)
    seen.note(f"influence{tag}", **{n: stats.exact(max(it), len(it)) for n, it in moved.items()})
    return moved


def variants(seen: Measurements, made: Pairs, start: lm.Weights) -> None:
    """Each goes on from `dp_sft`, and spends all that is left of the budget in its own way."""

    def aligned(tag: str, form: str, prompts: str, *unpaid: str) -> Pairs:
        stages = alignment.stages_for(seen, form, prompts)
        rest = {name: it for name, it in stages.items() if name not in ("sft", *unpaid)}
        plans = alignment.rest_of_budget(seen, "dp_sft", rest)
        return alignment.align(seen, tag, "dp_sft", plans, form)[0]

    adapter = seen.models["dp_sft"]
    papers = aligned("lora", "lora", "private", "selection")
    influence(seen, papers, seen.sizes.lora, "@lora")
    alignment.train_control(seen, PAPERS_CONTROL, papers, adapter)
    aligned("public", "light", "public")
    alignment.train_dpo(seen, "dp_dpo", made, start)
    alignment.train_dpo(seen, "dp_dpo@lora", made, adapter)
    seen.evaluate(PAPERS, PAPERS_CONTROL, "privmedchat@public", "dp_dpo", "dp_dpo@lora")
    last_checkpoint(seen, "privmedchat@public", "privmedchat@public_last")
    attack_pipeline(seen, PAPERS)
    scorer, earned = seen.rewards["reward_model@lora"], []
    for name in (PAPERS, "dp_sft"):  # to show whether PPO has learnt what it was asked to
        texts = (list(seen.scores[name][column]) for column in ("patient", "answer"))
        earned.append(seen.run.stage(f"reward of {name}", _rewards, scorer, *texts))
    seen.note(PAPERS, reward_gain=stats.paired(*earned))


def _rewards(model: reward.RewardModel, patients: list[str], answers: list[str]) -> list[float]:
    return model(patients, answers).tolist()


def last_checkpoint(seen: Measurements, name: str, as_name: str) -> None:
    """What PPO would have given with no selection, if that differs."""
    if seen.models[name] is not seen.histories[name][-1]:
        seen.models[as_name], seen.ledgers[as_name] = seen.histories[name][-1], seen.ledgers[name]
        seen.evaluate(as_name)


def sweep(seen: Measurements) -> None:
    """The pipeline and its control again, at each budget. This run's own is not trained twice."""
    for epsilon in seen.sizes.sweep:
        tag = f"eps{epsilon:g}"
        names = {it: f"{it}@{tag}" for it in ("dp_sft", "privmedchat", "dp_sft_full_budget")}
        if epsilon == seen.epsilon:
            for name, variant in names.items():
                seen.note(variant, **seen.results[name], **seen.spent(name))
            continue
        sft, whole, control = names.values()
        plans = seen.budget.share(epsilon, alignment.stages_for(seen))
        alignment.private_sft(seen, sft, seen.train, plans["sft"])
        made, start = alignment.align(seen, tag, sft, plans)
        alignment.train_control(seen, control, made, start, epsilon)
        seen.evaluate(*names.values())
        attack_pipeline(seen, whole)


def ask_judge(seen: Measurements, *names: str) -> None:
    endpoint = settings.endpoint_for(seen.run.parameters)
    by = (judge.by_endpoint, endpoint) if endpoint else ()
    columns, some = ["patient", "doctor", "answer"], slice(seen.sizes.judged)
    shown = {name: seen.scores[name][columns][some] for name in names if name in seen.scores}
    shown["doctor"] = (cases := shown["base"]).assign(answer=cases["doctor"])
    shown[WRONG_PATIENT] = cases.assign(answer=np.roll(cases["doctor"], -1))
    shown[PARROT] = cases.assign(answer=EMPTY_WORDS + cases["patient"])
    for name, answers in shown.items():
        given = *(by or (judge.by_proxy, seen.embed.model, seen.entailer)), answers
        seen.marks[name] = seen.run.stage(f"judge {name}", *given)
        seen.note(name, judge=stats.mean(seen.marks[name].mean(axis=1)))
