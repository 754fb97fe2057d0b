"""How much each profile does, how the budget is shared out, and the checks that precede a run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import transformers

from privlab import lm
from privlab.dp.accounting import Stage, calibrate
from privlab.errors import InputError
from privlab.lm import encoders
from privlab.lm.chat import Endpoint
from privlab.privmedchat.policy import Chatbot
from privlab.privmedchat.ppo import Recipe
from privlab.privmedchat.records import keyed
from privlab.privmedchat.steps import Plan
from privlab.studies.privmedchat import clinic, datasets, judge
from privlab.studies.privmedchat.datasets import Counts
from privlab.studies.privmedchat.spending import Account
from privlab.suite import models
from privlab.suite.cache import remembered
from privlab.suite.preflight import (
    Parameters,
    require_choices,
    require_gpu,
    require_limits,
)
from privlab.tables import Reading

CHOICES = {
    "form": ("auto", "light", "lora"),
    "prompts": ("private", "public"),
    "noise": ("auto", "seed", "system"),
}
LIMITS = {"epsilon": (0.1, 50), "delta": (1e-10, 1e-3)}
TINY_POSITIONS = 1024
FRAME_TOKENS = 48  # room for the speakers' names


class Schedule(NamedTuple):
    batch: int  # on average
    steps: int
    rate: float
    noise: float = 1.0  # relative to the other stages'

    def stage(self, records: int, scale: float) -> Stage:
        return Stage(scale * self.noise, min(self.batch / records, 1.0), self.steps)


class Form(NamedTuple):
    """The settings that differ between the light form and the paper's."""

    reward: Schedule
    ppo: Schedule
    noiseless_ppo: Schedule
    hacking: Schedule
    control: Schedule  # more imitation, in place of the reward model and PPO
    recipe: Recipe


@dataclass(frozen=True)
class Sizes:
    """Chosen on generated data, with seeds 1, 2, 101 and 102, which no reference uses.

    The exception is the rate of the hacking run, an illustration that enters no claim.
    """

    model: str = "distilbert/distilgpt2"
    rank: int = 8
    adapted: str = ""  # the layers whose names hold this
    prompt_tokens: int = 48
    answer_tokens: int = 28
    counts: Counts = Counts(generated=6000, test=240, audited=520, canaries=25, public=640)
    form: str = "light"
    sft: Schedule = Schedule(64, 64, 8e-3, 0.55)
    ordinary_sft: Schedule = Schedule(32, 80, 4e-3)
    light: Form = Form(
        Schedule(256, 100, 0.05, 1.2),
        Schedule(64, 36, 25, 0.48),
        Schedule(8, 24, 25),
        Schedule(8, 16, 60),
        Schedule(64, 36, 15, 0.48),
        Recipe(critic_rate=0.05),
    )
    lora: Form = Form(
        Schedule(32, 30, 5e-3, 0.7),
        Schedule(32, 16, 2e-3, 0.48),
        Schedule(16, 16, 1e-3),
        Schedule(8, 8, 2e-2),
        Schedule(64, 36, 8e-3, 0.48),
        Recipe(rollouts=2, critic_rate=20, contest=0),
    )
    laymen: int = 256  # training records, about, that get a layman's answer
    drafts: int = 8  # for each record
    small_audit: int = 120  # audited records, of which half are in the small training set
    overfit: Schedule = Schedule(8, 160, 4e-3)
    private_overfit: Schedule = Schedule(20, 64, 2e-3)
    watched: int = 48  # test records that the judge marks and the explorer shows
    newcomers: int = 6
    timings: int = 5
    sweep: tuple[float, ...] = (1, 3, 5, 7)


GPU_GB = 80  # for the paper profile, which measures influence on a copy of its model in fp32
LAPTOP = Sizes()
_SGD, _ADAM = Schedule(4, 4, 3, 0.48), Schedule(3, 4, 2e-3, 0.55)
PROFILES = {
    "smoke": replace(
        LAPTOP,
        model="",
        rank=4,
        counts=Counts(generated=300, test=16, audited=40, canaries=3, public=96),
        sft=Schedule(24, 12, 2e-2, 0.55),
        ordinary_sft=Schedule(8, 12, 2e-2),
        light=Form(Schedule(32, 6, 0.1, 1.2), _SGD, _SGD, _SGD, _SGD, LAPTOP.light.recipe),
        lora=Form(_ADAM, _ADAM, _ADAM, _ADAM, _ADAM, LAPTOP.lora.recipe),
        laymen=24,
        drafts=2,
        small_audit=16,
        overfit=Schedule(6, 20, 2e-2),
        private_overfit=Schedule(6, 10, 1e-2),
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
        adapted="attn",
        prompt_tokens=768,
        answer_tokens=256,
        counts=Counts(generated=6000, test=500, audited=1000, canaries=25, public=640),
        form="lora",
        sft=Schedule(16, 1000, 2e-5),
        ordinary_sft=Schedule(16, 1000, 2e-5),
        lora=Form(
            Schedule(64, 250, 5e-5),
            Schedule(16, 320, 5e-6),
            Schedule(16, 320, 5e-6),
            Schedule(16, 80, 1e-4),
            Schedule(16, 1000, 2e-5),
            Recipe(rollouts=1, critic_rate=20, contest=0),
        ),
        laymen=datasets.MOST_ROWS,
        drafts=0,
        overfit=Schedule(16, 110, 1e-4),
        private_overfit=Schedule(16, 110, 1e-4),
        watched=200,
    ),
}


@dataclass(frozen=True)
class Budget:
    """Turns an ε into plans. The number of records is taken to be public."""

    records: int
    delta: float
    seed: int | None  # None takes sampling and noise from the operating system

    def plan(self, name: str, schedule: Schedule, scale: float) -> Plan:
        stage = schedule.stage(self.records, scale)
        # Two stages must never share their noise, even in a repeatable run.
        seed = None if self.seed is None else keyed(self.seed, name, tuple(stage))
        return Plan(stage, schedule.rate, seed)

    def free(self, schedule: Schedule, records: int | None = None) -> Plan:
        """No noise: for public records, or for a model that is not meant to be private."""
        return replace(self, records=records or self.records).plan("free", schedule, 0)

    def share(
        self, epsilon: float, schedules: Mapping[str, Schedule], spent: tuple[Stage, ...] = ()
    ) -> dict[str, Plan]:
        """Scale all the stages' noise together until they, with `spent`, cost `epsilon`."""

        def stages(scale: float) -> list[Stage]:
            return [*spent, *(each.stage(self.records, scale) for each in schedules.values())]

        scale = remembered(calibrate, stages, epsilon, self.delta)
        return {name: self.plan(name, each, scale) for name, each in schedules.items()}


def sizes_for(parameters: Parameters) -> Sizes:
    sizes = PROFILES[parameters["profile"]]
    given = {name: parameters[name] for name in ("model", "prompt_tokens", "answer_tokens", "form")}
    return replace(
        sizes, **{n: value for n, value in given.items() if value not in ("", 0, "auto")}
    )


def noise_seed(parameters: Parameters) -> int | None:
    """Unless the user says otherwise, their own data gets noise that nobody can draw again."""
    public = parameters["data"] in datasets.NAMED
    seeded = parameters["noise"] == "seed" or (parameters["noise"] == "auto" and public)
    return parameters["seed"] if seeded else None


def corpus_for(parameters: Parameters) -> datasets.Corpus:
    counts, seed = sizes_for(parameters).counts, parameters["seed"]
    how, delta = Reading.of(parameters), parameters["delta"]
    corpus = datasets.load(parameters["data"], counts, seed, how, parameters["unit"])
    # At δ = 1/N, a method that publishes one record in the clear would count as private.
    if delta >= 1 / (records := max(len(corpus.whole), len(corpus.train))):
        raise InputError(
            f"delta = {delta:g} is not below one over the {records:,} records, so it protects "
            f"nobody; try -p delta {10 ** -math.ceil(math.log10(10 * records)):g}"
        )
    return corpus


def account_for(parameters: Parameters, corpus: datasets.Corpus) -> Account:
    """Public data with seeded noise has no budget to keep."""
    seeded = noise_seed(parameters) is not None
    lesson = seeded and parameters["data"] in datasets.NAMED
    return Account([] if lesson else corpus.whole, corpus.whole.unit, seeded)


def endpoint_for(parameters: Parameters) -> Endpoint | None:
    if not (parameters["judge_url"] or parameters["judge_model"]):
        return None
    return models.endpoint(parameters["judge_url"], parameters["judge_model"])


def check(parameters: Parameters) -> None:
    require_choices(parameters, CHOICES)
    require_limits(parameters, LIMITS)
    for name in ("prompt_tokens", "answer_tokens"):
        if parameters[name] and parameters[name] < 24:
            raise InputError(f"{name} must be at least 24, or 0 for the profile's")
    if endpoint := endpoint_for(parameters):
        endpoint.check()


def preflight(parameters: Parameters) -> Sequence[str]:
    """How the data was read. Raises InputError if the study cannot run with these parameters."""
    check(parameters)
    require_gpu(parameters, PROFILES["paper"].model, GPU_GB)
    corpus = corpus_for(parameters)
    sizes = sizes_for(parameters)
    room: float = TINY_POSITIONS
    if sizes.model:
        room = _positions(lm.require_kind(sizes.model))
    if sizes.prompt_tokens + sizes.answer_tokens + FRAME_TOKENS > room:
        raise InputError(
            f"prompt_tokens and answer_tokens may add up to {room - FRAME_TOKENS} for this model"
        )
    if parameters["profile"] != "smoke":
        lm.locate(encoders.EMBEDDER)
        lm.locate(encoders.ENTAILER)
    if endpoint := endpoint_for(parameters):
        judge.preflight(endpoint)  # better to fail now than after the training
    return [*corpus.notes, *account_for(parameters, corpus).statement(parameters["delta"])]


def _positions(folder: Path) -> float:
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    return getattr(config, "max_position_embeddings", math.inf)


def _public_texts() -> list[str]:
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
    sizes, seed = sizes_for(parameters), parameters["seed"]
    if sizes.model:
        llm = lm.load(sizes.model, parameters["device"], _dtype(parameters))
    else:
        llm = lm.tiny(_public_texts(), seed, n_positions=TINY_POSITIONS)
    llm.centre_output()
    llm.add_lora(sizes.rank, sizes.adapted, seed)
    return Chatbot(llm, sizes.prompt_tokens, sizes.answer_tokens)


def load_encoders(parameters: Parameters) -> tuple[lm.LanguageModel, lm.LanguageModel]:
    return models.embedder_and_entailer(parameters, _public_texts(), _dtype(parameters))
