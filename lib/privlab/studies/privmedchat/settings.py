"""How much each profile does, and the checks that precede a run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
import transformers

from privlab import lm
from privlab.dp.accounting import calibrate
from privlab.errors import InputError
from privlab.lm import encoders
from privlab.lm.chat import Endpoint
from privlab.privmedchat import pipeline
from privlab.privmedchat.dp_sgd import Budget, StageConfig, checked_delta
from privlab.privmedchat.policy import Chatbot
from privlab.studies.privmedchat import clinic, datasets, judge
from privlab.studies.privmedchat.datasets import Counts
from privlab.studies.privmedchat.spending import Account
from privlab.suite import models
from privlab.suite import preflight as checks
from privlab.suite.cache import remembered
from privlab.suite.preflight import Parameters
from privlab.tables import Reading

CHOICES = {
    "form": ("auto", "light", "lora"),
    "prompts": ("private", "public"),
    "noise": ("auto", "seed", "system"),
}
LIMITS = {name: pipeline.LIMITS[name] for name in ("epsilon", "delta")}
TINY_POSITIONS = 1024
FRAME_TOKENS = 48  # room for the speakers' names


@dataclass(frozen=True, kw_only=True)
class FormConfig(pipeline.RLHFConfig):
    noiseless_ppo: StageConfig
    hacking: StageConfig
    control: StageConfig  # more SFT, in place of the reward model and PPO


@dataclass(frozen=True)
class Sizes:
    """Chosen on generated data, with seeds 1, 2, 101 and 102, which no reference uses.

    The exception is the learning rate of the hacking run, an illustration that enters no claim.
    """

    model: str = "distilbert/distilgpt2"
    rank: int = 8
    lora_within: str = ""  # the adapter goes on the layers whose names hold this
    prompt_tokens: int = 48
    answer_tokens: int = 28
    counts: Counts = Counts(generated=6000, test=240, audited=520, canaries=25, public=640)
    form: str = "light"
    sft: StageConfig = pipeline.SFT
    ordinary_sft: StageConfig = StageConfig(batch_size=32, steps=80, lr=4e-3)
    light: FormConfig = FormConfig(
        **vars(pipeline.FORMS["light"]),
        noiseless_ppo=StageConfig(batch_size=8, steps=24, lr=25),
        hacking=StageConfig(batch_size=8, steps=16, lr=60),
        control=StageConfig(batch_size=64, steps=36, lr=15, noise=0.48),
    )
    lora: FormConfig = FormConfig(
        **vars(pipeline.FORMS["lora"]),
        noiseless_ppo=StageConfig(batch_size=16, steps=16, lr=1e-3),
        hacking=StageConfig(batch_size=8, steps=8, lr=2e-2),
        control=StageConfig(batch_size=64, steps=36, lr=8e-3, noise=0.48),
    )
    non_expert_records: int = 256  # training records, about, that get the non-expert's answer
    drafts: int = 8  # for each record
    small_audit: int = 120  # audited records, of which half are in the small training set
    overfit: StageConfig = StageConfig(batch_size=8, steps=160, lr=4e-3)
    private_overfit: StageConfig = StageConfig(batch_size=20, steps=64, lr=2e-3)
    watched: int = 48  # test records that the judge marks and the explorer shows
    newcomers: int = 6
    timings: int = 5
    sweep: tuple[float, ...] = (1, 3, 5, 7)


def _every_stage(form: FormConfig, config: StageConfig, reward: StageConfig) -> FormConfig:
    return replace(
        form, reward=reward, ppo=config, noiseless_ppo=config, hacking=config, control=config
    )


GPU_GB = 80  # for the paper profile, which measures influence on a copy of its model in fp32
LAPTOP = Sizes()
_SGD = StageConfig(batch_size=4, steps=4, lr=3, noise=0.48)
_ADAM = StageConfig(batch_size=3, steps=4, lr=2e-3, noise=0.55)
PROFILES = {
    "smoke": replace(
        LAPTOP,
        model="",
        rank=4,
        counts=Counts(generated=300, test=16, audited=40, canaries=3, public=96),
        sft=StageConfig(batch_size=24, steps=12, lr=2e-2, noise=0.55),
        ordinary_sft=StageConfig(batch_size=8, steps=12, lr=2e-2),
        light=_every_stage(
            LAPTOP.light, _SGD, StageConfig(batch_size=32, steps=6, lr=0.1, noise=1.2)
        ),
        lora=_every_stage(LAPTOP.lora, _ADAM, _ADAM),
        non_expert_records=24,
        drafts=2,
        small_audit=16,
        overfit=StageConfig(batch_size=6, steps=20, lr=2e-2),
        private_overfit=StageConfig(batch_size=6, steps=10, lr=1e-2),
        watched=4,
        newcomers=2,
        timings=2,
        sweep=(1, 7),
    ),
    "laptop": LAPTOP,
    "paper": replace(
        LAPTOP,
        model="meta-llama/Meta-Llama-3-8B-Instruct",
        rank=16,
        lora_within="attn",
        prompt_tokens=768,
        answer_tokens=256,
        counts=Counts(generated=6000, test=500, audited=1000, canaries=25, public=640),
        form="lora",
        sft=StageConfig(batch_size=16, steps=1000, lr=2e-5),
        ordinary_sft=StageConfig(batch_size=16, steps=1000, lr=2e-5),
        lora=FormConfig(
            reward=StageConfig(batch_size=64, steps=250, lr=5e-5),
            ppo=StageConfig(batch_size=16, steps=320, lr=5e-6),
            ppo_loss=replace(LAPTOP.lora.ppo_loss, rollouts=1),
            noiseless_ppo=StageConfig(batch_size=16, steps=320, lr=5e-6),
            hacking=StageConfig(batch_size=16, steps=80, lr=1e-4),
            control=StageConfig(batch_size=16, steps=1000, lr=2e-5),
        ),
        non_expert_records=datasets.MAX_ROWS,
        drafts=0,
        overfit=StageConfig(batch_size=16, steps=110, lr=1e-4),
        private_overfit=StageConfig(batch_size=16, steps=110, lr=1e-4),
        watched=200,
    ),
}


def sizes_for(parameters: Parameters) -> Sizes:
    sizes = checks.overridden(PROFILES[parameters["profile"]], parameters)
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


def load_encoders(parameters: Parameters) -> tuple[lm.LanguageModel, lm.LanguageModel]:
    return models.embedder_and_entailer(parameters, public_texts(), _dtype(parameters))
