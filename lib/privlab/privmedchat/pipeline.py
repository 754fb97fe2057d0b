"""PrivMedChat (Bhujel, arXiv 2603.03054): DP-SFT, then a DP reward model, then DP-PPO.

Unlike the paper's code, we compose the stages: ε is their total. Records reach a model only through
clipped, noisy steps. All else that is fitted, such as the reward's scale, uses public prompts.
"""

import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import transformers

from privlab import lm
from privlab.dp.accounting import Ledger
from privlab.dp.training import clipped_sum
from privlab.errors import InputError, require_numbers, unknown
from privlab.lm import encoders, loading
from privlab.privmedchat import dp_sft, forms, pairs, ppo, reward, selection, steering, units, votes
from privlab.privmedchat.dp_sgd import Budget, checked_delta
from privlab.privmedchat.policy import Chatbot
from privlab.privmedchat.records import Exchange, Record, unanswered

STAGES = ("sft", "reward", "ppo")
PROMPTS = ("private", "public")
MIN_PROMPTS = 64
LIMITS: dict[str, tuple[float, float]] = {
    "epsilon": (0.1, 50),
    "delta": (1e-10, 1e-3),
    "noise": (0.01, 100),
    "seed": (0, 2**63),
    **dict.fromkeys(["batch_size", "steps", "rollouts", "rank"], (1, 10**6)),
    **dict.fromkeys(["max_prompt_tokens", "max_new_tokens"], (2, 10**6)),
    **dict.fromkeys(["non_expert_records", "drafts"], (0, 10**9)),
    **dict.fromkeys(["lr", "kl_coef", "value_coef", "critic_lr_scale", "temperature"], (0.0, 1000)),
}
_check = partial(require_numbers, LIMITS)


@dataclass(frozen=True, repr=False)
class PrivateModel:
    """A stage's model, with the ledger of all that went into it."""

    model: Any  # peft's; or the reward model, which is called with messages and answers
    tokenizer: Any
    ledger: Ledger
    ppo_kept: float | None = None  # the share of PPO's steps that this model has had

    def save(self, folder: str | os.PathLike[str]) -> None:
        """For the owner alone, since a seeded model is not private, and release is their choice."""
        folder, umask = Path(folder).expanduser(), os.umask(0o077)
        try:
            self.ledger.save(folder)  # first, so that no model is ever left without one
            if isinstance(self.model, reward.RewardModel):
                safetensors.torch.save_file(self.model.weights, folder / "reward.safetensors")
            else:  # left to decide this, peft asks the Hub
                self.model.save_pretrained(folder, save_embedding_layers=False)
                self.tokenizer.save_pretrained(folder)
        finally:
            os.umask(umask)


def train(
    model: Any,
    tokenizer: Any,
    records: Any,
    *,
    epsilon: float,
    delta: float | None = None,
    unit: str = "",
    stop_after: str = "ppo",
    form: str = "light",
    prompts: str = "private",
    select: bool = True,
    sft_config: Mapping[str, float] | None = None,
    reward_config: Mapping[str, float] | None = None,
    ppo_config: Mapping[str, float] | None = None,
    rank: int = 8,
    lora_within: str = "",
    max_prompt_tokens: int = 128,
    max_new_tokens: int = 64,
    non_expert: str = "",
    non_expert_records: int | None = None,
    drafts: int | None = None,
    public_prompts: Sequence[str] | None = None,
    embedder: str = encoders.EMBEDDER,
    seed: int | None = None,
) -> dict[str, PrivateModel]:
    """The models of "sft", "reward" and "ppo", up to `stop_after`. Together they cost `epsilon`.

    A record is an element of the list `records`, or the rows that share the column `unit`. With a
    `seed` the run repeats, and protects nobody from whoever knows it. See docs/privmedchat.md.
    """
    choices = {"stop_after": STAGES, "form": tuple(forms.FORMS), "prompts": PROMPTS}
    for (name, valid), choice in zip(choices.items(), (stop_after, form, prompts), strict=True):
        if choice not in valid:
            raise unknown(name, choice, valid)
    if not isinstance(select, bool):
        raise InputError(f"select must be True or False, not {select!r}")
    _check(epsilon=epsilon, rank=rank)
    _check(max_prompt_tokens=max_prompt_tokens, max_new_tokens=max_new_tokens)
    _check(**_given(delta=delta, seed=seed))
    (sft,) = _changed(sft_config, forms.SFT)
    counts = _given(non_expert_records=non_expert_records, drafts=drafts)
    config = _configured(forms.FORMS[form][prompts], counts, reward_config, ppo_config)
    records, unit = units.from_data(records, unit)
    ledger = Ledger(checked_delta(delta, len(records), "{}={}"), seeded=seed is not None, unit=unit)
    budget = Budget(len(records), ledger.delta, seed)
    seed = secrets.randbits(63) if seed is None else int(seed)  # for all but sampling and noise
    public, pool = _public(public_prompts, records, seed)
    llm = _adapted(model, tokenizer, rank, lora_within, seed)
    bot = Chatbot(llm, max_prompt_tokens, max_new_tokens, chat=bool(tokenizer.chat_template))
    _check_model(bot)
    base, place = llm.weights(), (llm.device.type, torch.float32)
    if stop_after != "sft":
        embed = pairs.Embedder(loading.pretrained(transformers.AutoModel, embedder, *place))
        friend = pairs.non_expert_like(bot, lm.load(non_expert, *place)) if non_expert else bot
    paid = forms.paid_stages(sft, config, len(records), prompts)
    unpaid = {"sft": set(paid) - {"sft"}, "reward": {"ppo", "selection"}}.get(stop_after, set())
    unpaid |= set() if select else {"selection"}
    plans = budget.share(epsilon, {name: it for name, it in paid.items() if name not in unpaid})

    weights, spent = dp_sft.train(bot, base, records, plans["sft"])
    ledger = ledger.after("sft", spent)
    models = {"sft": PrivateModel(bot.export(weights), llm.tokenizer, ledger)}
    if stop_after == "sft":
        return models

    if prompts == "public":
        shares, spent = votes.count(bot, records, pool, embed, plans["votes"])
        ledger, nearest = ledger.after("votes", spent), votes.winners(pool, shares)
        public = [*nearest, *public]
    asked = pairs.pick(records, config.non_expert_records, seed)
    said = dict(zip(asked, pairs.ask_non_expert(friend, base, asked, seed), strict=True))
    written = bot.generate(weights, public, 1.0, seed)
    found = pairs.candidates(bot, records, said, written, config.drafts, seed)
    texts = sorted({*found["patient"], *found["chosen"], *found["rejected"]})
    embed.known.update(zip(texts, embed.afresh(texts), strict=True))
    kept = pairs.filtered(found, embed).query("outcome == 'kept'")
    scorer = reward.Bilinear(embed) if form == "light" else reward.LoRAReward(bot, base)
    learnt, spent = reward.train(scorer, kept, len(records), public, written, plans["reward"])
    embed.known.clear()  # the records' texts must not leave with the reward model
    reward_model, ledger = reward.RewardModel(scorer, learnt), ledger.after("reward", spent)
    models["reward"] = PrivateModel(reward_model, llm.tokenizer, ledger)
    if stop_after == "reward":
        return models

    start = steering.attach(bot, weights, public, written, embed) if form == "light" else weights
    if prompts == "public":
        free = budget.noiseless(config.ppo, len(nearest))
        history, _ = ppo.train(bot, start, reward_model, unanswered(nearest), config.ppo_loss, free)
    else:
        history, spent = ppo.train(bot, start, reward_model, records, config.ppo_loss, plans["ppo"])
        ledger = ledger.after("ppo", spent)
    best = last = len(history) - 1
    if select:
        changes, spent = selection.measure(bot, history, records, plans["selection"])
        best = selection.best(changes, len(records), plans["selection"])
        ledger = ledger.after("selection", spent)
    models["ppo"] = PrivateModel(bot.export(history[best]), llm.tokenizer, ledger, best / last)
    return models


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _configured(
    config: forms.RLHFConfig,
    counts: Mapping[str, float],
    reward_config: Mapping[str, float] | None,
    ppo_config: Mapping[str, float] | None,
) -> forms.RLHFConfig:
    (config,), (reward_stage,) = _changed(counts, config), _changed(reward_config, config.reward)
    ppo_stage, loss = _changed(ppo_config, config.ppo, config.ppo_loss)
    if loss.rollouts == 1 and loss.temperature:
        raise InputError("the softmax of one rollout's reward is constant; set temperature to 0")
    if not (config.non_expert_records or config.drafts):
        raise InputError("non_expert_records and drafts are both 0, which leaves no pairs")
    return replace(config, reward=reward_stage, ppo=ppo_stage, ppo_loss=loss)


def _changed(changes: Mapping[str, float] | None, *configs: Any) -> list[Any]:
    """The configs, each with those of `changes` that it has a field for."""
    changes, fields = changes or {}, [name for config in configs for name in vars(config)]
    if not isinstance(changes, Mapping):
        raise InputError(f"a stage's config is a dict such as {{'steps': 100}}, not {changes!r}")
    if strays := [name for name in changes if name not in fields]:
        raise unknown("setting", strays[0], fields)
    _check(**changes)
    return [replace(it, **{n: changes[n] for n in vars(it) if n in changes}) for it in configs]


def _public(
    prompts: Sequence[str] | None, records: Sequence[Record], seed: int
) -> tuple[list[str], list[str]]:
    """The prompts that set the scales and features, and the pool in which the records vote."""
    if prompts is None:
        invented = partial(pairs.public_prompts, rng=np.random.default_rng(seed), broad=True)
        return invented(640), sorted(set(invented(4000, plain=True)))
    texts = list(prompts) if np.iterable(prompts) and not isinstance(prompts, str) else []
    if not all(isinstance(text, str) for text in texts) or len(set(texts)) < MIN_PROMPTS:
        raise InputError(f"public_prompts must be a list of {MIN_PROMPTS} or more distinct texts")
    private = {exchange.patient for record in records for exchange in record}
    if shared := [i for i, text in enumerate(texts) if units.tidied(text) in private]:
        raise InputError(f"public_prompts[{shared[0]}] is in the records, and would get no privacy")
    return texts, sorted(set(texts))


def _adapted(model: Any, tokenizer: Any, rank: int, within: str, seed: int) -> lm.LanguageModel:
    """Never in half precision, whose rounding lets one record move the gradients of the others."""
    double = getattr(model, "dtype", None) == torch.float64
    llm = lm.wrap(model, tokenizer, None if double else torch.float32)
    if not any(within in name for name, _ in llm.network.named_modules()):
        raise InputError(f"lora_within is {within!r}, which is in the name of no layer")
    if hasattr(model, "peft_config"):  # now merged, so the model of that name is not our base
        llm.network.name_or_path = ""
    with torch.random.fork_rng(devices=[]):  # the caller's generator keeps its seed
        llm.add_lora(rank, within, seed)
    return llm


def _check_model(bot: Chatbot) -> None:
    # Truncated text may take a few more tokens when it is encoded again.
    frame = len(bot.prompt("", non_expert=True)) + 8
    room = getattr(bot.llm.network.config, "max_position_embeddings", np.inf) - frame
    if bot.max_prompt_tokens + bot.max_new_tokens > room:
        raise InputError(
            f"max_prompt_tokens and max_new_tokens may add up to {room} for this model"
        )
    try:
        trial = dp_sft.adapter_loss(bot, [(Exchange("I have a cough.", "Rest."),)] * 2)
        clipped_sum(bot.llm.network, trial, [0, 1])
    except RuntimeError as error:  # a mixture of experts, say, whose layers mix the rows
        raise InputError(
            f"this model gives no gradient for each record ({error}); try lora_within='attn'"
        ) from error
