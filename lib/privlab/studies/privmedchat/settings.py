"""From a run's parameters to its sizes, data and models, and the checks that precede it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
import transformers

from privlab import lm
from privlab.dp.accounting import calibrate
from privlab.errors import InputError
from privlab.lm import encoders
from privlab.lm.chat import Endpoint
from privlab.privmedchat import pairs, pipeline
from privlab.privmedchat.dp_sgd import Budget, checked_delta
from privlab.privmedchat.policy import Chatbot
from privlab.studies.privmedchat import clinic, datasets, judge
from privlab.studies.privmedchat.profiles import LESSON, PROFILES, Sizes
from privlab.studies.privmedchat.spec import STUDY
from privlab.studies.privmedchat.spending import Account
from privlab.suite import choices, models
from privlab.suite import preflight as checks
from privlab.suite.cache import remembered
from privlab.suite.preflight import Parameters
from privlab.tables import Reading

CHOICES = {
    "form": ("auto", "light", "lora"),
    "prompts": pipeline.PROMPTS,
    "noise": ("auto", "seed", "system"),
}
LIMITS = {name: pipeline.LIMITS[name] for name in ("epsilon", "delta")}
TINY_POSITIONS = 1024
FRAME_TOKENS = 48  # room for the speakers' names


GPU_GB = 80  # for the paper profile, which measures influence on a copy of its model in fp32
BENCHMARK = "genmedgpt5k"


def is_lesson(parameters: Parameters) -> bool:
    return parameters["data"] == "builtin" and parameters["profile"] == "laptop"


def has_variants(parameters: Parameters) -> bool:
    """Whether the paper's form, public prompts and DPO run."""
    return parameters["extras"] or parameters["variants"] or parameters["data"] == BENCHMARK


def has_rivals(parameters: Parameters, name: str) -> bool:
    """Whether one of the baselines runs that the lesson leaves out."""
    named = name in choices.selected(STUDY, parameters["methods"])
    return named or has_variants(parameters) or parameters["sweep"] or not is_lesson(parameters)


def sizes_for(parameters: Parameters) -> Sizes:
    sizes = LESSON if is_lesson(parameters) else PROFILES[parameters["profile"]]
    sizes = checks.overridden(sizes, parameters)
    given = {name: parameters[name] for name in ("model", "prompt_tokens", "answer_tokens", "form")}
    return replace(
        sizes, **{n: value for n, value in given.items() if value not in ("", 0, "auto")}
    )


hyperparameters = sizes_for


def noise_seed(parameters: Parameters) -> int | None:
    """Unless the user says otherwise, their own data gets noise that nobody can draw again."""
    public = parameters["data"] in datasets.NAMED
    seeded = parameters["noise"] == "seed" or (parameters["noise"] == "auto" and public)
    return parameters["seed"] if seeded else None


def corpus_for(parameters: Parameters) -> datasets.Corpus:
    counts, seed = sizes_for(parameters).counts, parameters["seed"]
    how = Reading.of(parameters)
    corpus = datasets.load(parameters["data"], counts, seed, how, parameters["unit"])
    checked_delta(parameters["delta"], max(len(corpus.whole), len(corpus.train)), datasets.OPTION)
    return corpus


def budget_for(parameters: Parameters, records: int) -> Budget:
    cached = partial(remembered, calibrate)
    return Budget(records, parameters["delta"], noise_seed(parameters), cached)


def account_for(parameters: Parameters, corpus: datasets.Corpus) -> Account:
    """Public data with seeded noise has no budget to keep."""
    seeded = noise_seed(parameters) is not None
    lesson = seeded and parameters["data"] in datasets.NAMED
    return Account([] if lesson else corpus.whole, corpus.unit, seeded)


def endpoint_for(parameters: Parameters) -> Endpoint | None:
    if not (parameters["judge_url"] or parameters["judge_model"]):
        return None
    return models.endpoint(parameters["judge_url"], parameters["judge_model"])


def check(parameters: Parameters) -> None:
    checks.require_choices(parameters, CHOICES)
    checks.require_limits(parameters, LIMITS)
    for name in ("prompt_tokens", "answer_tokens"):
        if parameters[name] and parameters[name] < 24:
            raise InputError(f"{name} must be at least 24, or 0 for the profile's")
    if endpoint := endpoint_for(parameters):
        endpoint.check()


def preflight(parameters: Parameters) -> Sequence[str]:
    """How the data was read. Raises InputError if the study cannot run with these parameters."""
    check(parameters)
    checks.require_gpu(parameters, PROFILES["paper"].model, GPU_GB)
    corpus, sizes = corpus_for(parameters), sizes_for(parameters)
    room: float = TINY_POSITIONS
    if sizes.model:
        folder = lm.require_kind(sizes.model)
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        room = getattr(config, "max_position_embeddings", math.inf)
    if sizes.prompt_tokens + sizes.answer_tokens + FRAME_TOKENS > room:
        raise InputError(
            f"prompt_tokens and answer_tokens may add up to {room - FRAME_TOKENS} for this model"
        )
    checks.require_models(parameters, "", [encoders.EMBEDDER, encoders.ENTAILER])
    if sizes.non_expert:
        lm.require_kind(sizes.non_expert)
    if endpoint := endpoint_for(parameters):
        judge.preflight(endpoint)  # better to fail now than after the training
    return [*corpus.notes, *account_for(parameters, corpus).statement(parameters["delta"])]


def public_texts() -> list[str]:
    """What tiny tokenizers are fitted to. A vocabulary fitted to the records would leak them."""
    invented = clinic.consultations(200, np.random.default_rng(1234))
    return [f"Patient: {patient}\nDoctor: {doctor}" for ((patient, doctor),) in invented]


def _dtype(parameters: Parameters) -> torch.dtype | None:
    """A run that is meant to be private never uses half precision.

    There, a batch's shape changes the rounding so much that one record would move the gradients
    of the others in its batch.
    """
    return torch.float32 if noise_seed(parameters) is None else None


def load_bot(parameters: Parameters) -> Chatbot:
    """The public model, with an empty adapter."""
    sizes, dtype = sizes_for(parameters), _dtype(parameters)
    llm = models.causal(parameters, sizes.model, public_texts(), dtype, n_positions=TINY_POSITIONS)
    llm.centre_output()
    llm.add_lora(sizes.rank, sizes.lora_within, parameters["seed"])
    return Chatbot(llm, sizes.prompt_tokens, sizes.answer_tokens)


def load_non_expert(parameters: Parameters, bot: Chatbot) -> Chatbot:
    if not (name := sizes_for(parameters).non_expert):
        return bot
    return pairs.non_expert_like(bot, lm.load(name, parameters["device"], _dtype(parameters)))


def load_encoders(parameters: Parameters) -> tuple[lm.LanguageModel, lm.LanguageModel]:
    return models.embedder_and_entailer(parameters, public_texts(), _dtype(parameters))
