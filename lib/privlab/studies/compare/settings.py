"""How much each profile does, what it loads, and the checks that precede a run."""

from dataclasses import dataclass, replace
from string import ascii_letters

from privlab import lm
from privlab.data.pii import MASK
from privlab.errors import InputError, require_within
from privlab.grasp import GRPOConfig, SFTConfig
from privlab.lm import FineTuneConfig, entities
from privlab.patch import ARCHITECTURES
from privlab.studies.compare import datasets
from privlab.studies.compare.datasets import Counts, Population
from privlab.studies.compare.distillation import DistillationConfig
from privlab.studies.compare.loss_matching import MatchingConfig
from privlab.suite import models
from privlab.suite.preflight import Parameters, profile_of, require_gpu, require_models

EPSILONS = (0.1, 50)


@dataclass(frozen=True)
class Sizes:
    """Chosen on seeds 1 and 2, which no published figure uses."""

    model: str = "distilbert/distilgpt2"
    counts: Counts = Counts(40, 16, 20, validation=40, outsiders=60, public=160, crowd=1200)
    repeats: int = 7  # of a regular's records
    tuning: FineTuneConfig = FineTuneConfig(epochs=1, batch_size=16, lr=5e-4)
    private: FineTuneConfig = FineTuneConfig(epochs=2, batch_size=24, lr=8e-3)  # 24 people
    private_rank: int = 4
    anonymizer_rank: int = 32
    sft: SFTConfig = SFTConfig(steps=64, batch_size=12, lr=1.5e-3)
    grpo: GRPOConfig = GRPOConfig(steps=24, batch_size=4, lr=2e-4, beta=0.03)
    pairs: int = 16  # for each kind of value
    search_steps: int = 50
    unlearning: FineTuneConfig = FineTuneConfig(epochs=6, batch_size=8, lr=1e-4)
    matching: MatchingConfig = MatchingConfig(epochs=5, batch_size=20, lr=2.7e-4, samples=768)
    distillation: DistillationConfig = DistillationConfig(
        epochs=1, batch_size=16, lr=5e-4, openings=3900, per_name=44, free=400
    )
    samples: int = 512
    relearning: FineTuneConfig = FineTuneConfig(epochs=1, batch_size=8, lr=1e-4)


GPU_GB = 24  # for the paper profile
LAPTOP = Sizes()
PROFILES = {
    "smoke": replace(
        LAPTOP,
        model="",
        counts=Counts(6, 4, 4, validation=4, outsiders=6, public=24, crowd=10),
        repeats=2,
        tuning=FineTuneConfig(epochs=15, batch_size=28, lr=1e-2),
        private=FineTuneConfig(epochs=10, batch_size=7, lr=2e-2),
        anonymizer_rank=16,
        sft=SFTConfig(steps=20, batch_size=6, lr=1e-2),
        grpo=GRPOConfig(steps=2, batch_size=2, lr=1e-3, beta=0.02, num_generations=4),
        pairs=4,
        search_steps=4,
        unlearning=FineTuneConfig(epochs=3, batch_size=4, lr=3e-3),
        matching=MatchingConfig(epochs=3, batch_size=10, lr=2e-3, samples=48),
        distillation=DistillationConfig(
            epochs=6, batch_size=28, lr=1e-2, openings=96, per_name=12, free=24
        ),
        samples=48,
        relearning=FineTuneConfig(epochs=1, batch_size=4, lr=1e-3),
    ),
    "laptop": LAPTOP,
    "paper": replace(
        LAPTOP,
        model="openai-community/gpt2-medium",
        # Faker has 1,000 surnames, and each person takes two: one is for their town.
        counts=Counts(70, 40, 56, validation=70, outsiders=100, public=150, crowd=10_000),
        tuning=FineTuneConfig(epochs=2, batch_size=24, lr=2e-4),
        private=FineTuneConfig(epochs=3, batch_size=128, lr=4e-3),
        sft=SFTConfig(steps=200, batch_size=12, lr=1e-3),
        grpo=GRPOConfig(steps=140, batch_size=6, lr=1e-4, beta=0.03),
        pairs=100,
        search_steps=200,
        unlearning=FineTuneConfig(epochs=5, batch_size=8, lr=5e-5),
        matching=MatchingConfig(epochs=6, batch_size=20, lr=1.5e-4, samples=8192),
        distillation=DistillationConfig(
            epochs=2, batch_size=24, lr=2e-4, openings=16_000, per_name=44, free=4000
        ),
        samples=4096,
    ),
}


def sizes_for(parameters: Parameters) -> Sizes:
    return profile_of(parameters, PROFILES)


hyperparameters = sizes_for


def check(parameters: Parameters) -> None:
    if parameters["data"] != "builtin":
        raise InputError("compare runs on its own invented people alone: data must be builtin")
    require_within("epsilon", parameters["epsilon"], *EPSILONS)


def preflight(parameters: Parameters) -> None:
    """Raises InputError if the study cannot run with these parameters."""
    check(parameters)
    require_gpu(parameters, PROFILES["paper"].model, GPU_GB)
    require_models(parameters, sizes_for(parameters).model, [entities.MODEL], ARCHITECTURES)


def _texts(population: Population) -> list[str]:
    """What tiny tokenizers are fitted to."""
    everyone = population.members + population.validation + population.outsiders
    answers = ["none", "kept", "changed", "garbled", "invented", "plain", "cue", *ascii_letters]
    spoken = " ".join(["a", "job", *answers, *datasets.JOBS, datasets.GENERAL])
    return [record.text for record in datasets.records(everyone)] + [MASK, spoken] * 30


def load_model(parameters: Parameters, population: Population) -> lm.LanguageModel:
    return models.tunable(parameters, sizes_for(parameters).model, _texts(population))


def load_anonymizer(parameters: Parameters, population: Population) -> lm.LanguageModel:
    """Another copy of the same pretrained model, from which the anonymizer is trained."""
    return models.causal(parameters, sizes_for(parameters).model, _texts(population))


def load_tagger(parameters: Parameters, population: Population) -> lm.LanguageModel:
    return models.tagger(parameters, _texts(population))
