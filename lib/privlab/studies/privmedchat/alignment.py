"""The pipeline's steps as the notebook takes them: cached, named, and entered in a ledger."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from privlab import lm, stats
from privlab.privmedchat import dp_sft, dpo, forms, pairs, ppo, reward, selection, steering, votes
from privlab.privmedchat.dp_sgd import Plan, StageConfig
from privlab.privmedchat.policy import STEERING
from privlab.privmedchat.records import Record, unanswered
from privlab.studies.privmedchat import datasets, settings
from privlab.studies.privmedchat.measurements import Measurements


@dataclass
class Pairs:
    """What is made from an SFT model, before a reward model can learn."""

    sft: str
    after: str  # the ledger so far, by name
    practice: list[Record]  # PPO's public prompts, if it is to have any
    prompts: list[str]  # public
    drafts: list[str]  # the SFT model's answers to those
    table: pd.DataFrame  # every pair, with its outcome

    @property
    def kept(self) -> pd.DataFrame:
        return self.table.query("outcome == 'kept'")


def config_for(seen: Measurements, form: str = "", prompts: str = "") -> forms.RLHFConfig:
    """By default, as the run's parameters say."""
    config = getattr(seen.sizes, form or seen.sizes.form)
    return config.public if (prompts or seen.run.parameters["prompts"]) == "public" else config


def stages_for(seen: Measurements, form: str = "", prompts: str = "") -> dict[str, StageConfig]:
    prompts = prompts or seen.run.parameters["prompts"]
    config = config_for(seen, form, prompts)
    return forms.paid_stages(seen.sizes.sft, config, len(seen.train), prompts)


def rest_of_budget(
    seen: Measurements, after: str, stages: dict[str, StageConfig], epsilon: float = 0
) -> dict[str, Plan]:
    spent = tuple(seen.ledgers[after].stages.values())
    return seen.budget.share(epsilon or seen.epsilon, stages, spent)


def private_sft(seen: Measurements, name: str, records: list[Record], plan: Plan) -> None:
    given = seen.bot, seen.models["base"], records, plan
    seen.models[name] = seen.paid(name, "base", "sft", dp_sft.train, *given)


def _ask_non_expert(seen: Measurements, count: int) -> dict[Record, str]:
    """Its answers to about `count` training records. The first call asks it the test's too."""
    tested = seen.corpus.test[: seen.sizes.easy_pairs]
    wanted = {0: tested, count: pairs.pick(seen.train, count, seen.seed)} if count else {0: tested}
    if wanted.keys() - seen.non_expert.keys():
        friend = settings.load_non_expert(seen.run.parameters, seen.bot)
        ask = partial(pairs.ask_non_expert, friend, seen.models["base"])
    for key in sorted(wanted.keys() - seen.non_expert.keys()):
        # A seeded run protects nobody, so it may take the faster way.
        given = wanted[key], seen.seed, seen.account.seeded or not key
        said = seen.run.stage(f"ask the non-expert {key or 'for the test'}", ask, *given)
        seen.non_expert[key] = dict(zip(wanted[key], said, strict=True))
    return seen.non_expert[count] if count else {}


def make_pairs(seen: Measurements, sft: str, config: forms.RLHFConfig, vote: Plan | None) -> Pairs:
    """With a plan for a `vote`, the records first choose PPO's public prompts."""
    bot, nearest, after = seen.bot, [], sft
    if not seen.non_expert:
        seen.remember("records", [t for it in seen.train for e in it for t in bot.truncate(e)])
    if vote:
        pool, after = datasets.pool(seen.corpus, seen.seed), f"{sft}+votes"
        after += "+" * (after in seen.ledgers)  # a variant's vote, after the main one
        given = bot, seen.train, pool, seen.embed, vote
        nearest = votes.winners(pool, seen.paid(after, sft, "votes", votes.count, *given))
    prompts = [*nearest, *seen.corpus.public]
    said = _ask_non_expert(seen, config.non_expert_records)
    label = f"drafts of {sft}" + ", with the votes" * bool(vote)
    drafts = seen.run.stage(label, bot.generate, seen.models[sft], prompts, 1.0, seen.seed)
    found = pairs.candidates(bot, seen.train, said, drafts, config.drafts, seen.seed)
    seen.remember(f"{label}, and {len(said)} non-expert answers", list(found["rejected"]))
    table = pairs.filtered(found, seen.embed)
    return Pairs(sft, after, unanswered(nearest), prompts, drafts, table)


def scorer_for(seen: Measurements, form: str = "") -> reward.Form:
    if (form or seen.sizes.form) == "light":
        return reward.Bilinear(seen.embed)
    return reward.LoRAReward(seen.bot, seen.models["base"])


def train_reward(
    seen: Measurements, name: str, made: Pairs, plan: Plan, scorer: reward.Form
) -> None:
    given = scorer, made.kept, len(seen.train), made.prompts, made.drafts, plan, seen.pair_loss
    weights = seen.paid(name, made.after, "reward", reward.train, *given)
    seen.rewards[name] = model = reward.RewardModel(scorer, weights)
    others = [seen.bot.truncate(exchange).doctor for exchange in seen.test]
    tests = {"accuracy": (seen.non_expert[0], [], 0), "hard_accuracy": ({}, others, 1)}
    for metric, rivals in tests.items():
        found = pairs.candidates(seen.bot, seen.corpus.test, *rivals, seen.seed)
        outcomes = seen.run.stage(f"{metric} of {name}", _ranked_rightly, model, found, seen.embed)
        seen.note(name, **{metric: stats.share(outcomes)})


def _ranked_rightly(
    model: reward.RewardModel, found: pd.DataFrame, embed: pairs.Embedder
) -> np.ndarray:
    return model.prefers_doctor(pairs.filtered(found, embed).query("outcome == 'kept'"))


def starting_point(seen: Measurements, made: Pairs, form: str = "") -> lm.Weights:
    """The SFT model and, in the light form, a steering matrix of zeros."""
    weights = seen.models[made.sft]
    if (form or seen.sizes.form) != "light":
        return weights
    given = seen.bot, weights, made.prompts, made.drafts, seen.embed
    return seen.run.stage(
        f"axes of {made.sft}" + ", with the votes" * bool(made.practice), steering.attach, *given
    )


def train_ppo(
    seen: Measurements,
    name: str,
    start: lm.Weights,
    scorer: str,
    config: forms.RLHFConfig,
    plan: Plan | list[Record],
) -> None:
    """PPO on the private prompts by a plan or, given public ones instead, on those for free."""
    given, loss = (seen.bot, start, seen.rewards[scorer]), config.ppo_loss
    if isinstance(plan, Plan):
        rest = seen.train, loss, plan, seen.actor_loss
        history = seen.paid(name, scorer, "ppo", ppo.train, *given, *rest)
    else:
        rest = plan, loss, seen.budget.noiseless(config.ppo, len(plan)), seen.actor_loss
        history, _ = seen.run.stage(f"train {name}: ppo", ppo.train, *given, *rest)
        seen.ledgers[name] = seen.ledgers[scorer]
    seen.histories[name], seen.models[name] = history, history[-1]


def select(seen: Measurements, name: str, plan: Plan) -> pd.DataFrame:
    """Keep one of PPO's checkpoints as the model `name`. Returns what that choice was made on."""
    history = seen.histories[name]
    given = seen.bot, history, seen.train, plan
    changes = seen.paid(name, name, "selection", selection.measure, *given)
    best = selection.best(changes, len(seen.train), plan)
    seen.models[name] = history[best]
    seen.note(name, ppo_kept=stats.exact(best / (len(history) - 1)))
    steps = pd.Index(np.linspace(0, 100, len(history), dtype=int), name="% of PPO's steps")
    kept = ["kept" * (place == best) for place in range(len(history))]
    return pd.DataFrame({"noisy change in loss": [0, *changes.tolist()], "": kept}, steps)


def train_control(
    seen: Measurements, name: str, made: Pairs, start: lm.Weights, epsilon: float = 0
) -> None:
    """All that is left of the budget, spent on more DP-SFT of the weights that PPO trains."""
    light = STEERING in start
    after = made.after if light else made.sft  # a steering matrix's features follow the votes
    more = (seen.sizes.light if light else seen.sizes.lora).control
    given = seen.bot, start, seen.train, rest_of_budget(seen, after, {name: more}, epsilon)[name]
    seen.models[name] = seen.paid(name, after, "more sft", dp_sft.train, *given)


def train_dpo(seen: Measurements, name: str, made: Pairs, start: lm.Weights) -> None:
    stage = (seen.sizes.light if STEERING in start else seen.sizes.lora).dpo
    stage = forms.on_pairs(stage, config_for(seen), len(seen.train))
    plan = rest_of_budget(seen, made.after, {name: stage})[name]
    given = seen.bot, start, seen.train, made.kept, seen.sizes.dpo_loss, plan
    seen.models[name] = seen.paid(name, made.after, "dpo", dpo.train, *given)


def align(
    seen: Measurements, tag: str, sft: str, plans: dict[str, Plan], form: str = ""
) -> tuple[Pairs, lm.Weights]:
    """All the steps after SFT that `plans` has, for a variant. Returns its pairs and its start."""
    name, scorer = f"privmedchat@{tag}", f"reward_model@{tag}"
    config = config_for(seen, form, "public" if "votes" in plans else "private")
    made = make_pairs(seen, sft, config, plans.get("votes"))
    train_reward(seen, scorer, made, plans["reward"], scorer_for(seen, form))
    start = starting_point(seen, made, form)
    train_ppo(seen, name, start, scorer, config, made.practice or plans["ppo"])
    if "selection" in plans:
        select(seen, name, plans["selection"])
    return made, start
