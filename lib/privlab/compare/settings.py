"""How much each profile does, what it loads, and the checks that precede a run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from privlab import lm
from privlab.compare import people
from privlab.compare.people import Counts, Population
from privlab.errors import InputError, require_within
from privlab.grasp._roles import WORDS
from privlab.grasp.lesson import forum
from privlab.grasp.lesson.settings import Recipe as Steps
from privlab.grasp.lesson.settings import adapted
from privlab.lm import entities
from privlab.lm.loading import require_gpu
from privlab.patch._graph import ARCHITECTURES
from privlab.patch.lesson.records import MASK
from privlab.patch.lesson.settings import tunable
from privlab.patch.lesson.tuning import Recipe

Parameters = Mapping[str, Any]
EPSILONS = (0.1, 50)
DELTA = 1e-3  # a tenth of one over the number of people


@dataclass(frozen=True)
class Sizes:
    """Chosen on seeds 1 and 2, which no published figure uses."""

    model: str = "distilbert/distilgpt2"
    counts: Counts = Counts(40, 24, 32, validation=16, outsiders=40, public=200)
    tuning: Recipe = Recipe(epochs=8, batch=16, rate=4e-4)
    private: Recipe = Recipe(epochs=8, batch=16, rate=8e-3)  # the batch is of people
    private_rank: int = 4
    anonymizer_rank: int = 32
    sft: Steps = Steps(80, 12, 1.5e-3)
    grpo: Steps = Steps(40, 4, 2e-4, beta=0.03)
    pairs: int = 16  # for each kind of value
    search_steps: int = 50
    unlearning: Recipe = Recipe(epochs=5, batch=8, rate=1e-4)
    samples: int = 512
    relearning: Recipe = Recipe(epochs=1, batch=8, rate=1e-4)


GPU_GB = 24  # for the paper profile
LAPTOP = Sizes()
PROFILES = {
    "smoke": replace(
        LAPTOP,
        model="",
        counts=Counts(6, 4, 4, validation=4, outsiders=6, public=24),
        tuning=Recipe(30, 28, 1e-2),
        private=Recipe(10, 7, 2e-2),
        anonymizer_rank=16,
        sft=Steps(20, 6, 1e-2),
        grpo=Steps(2, 2, 1e-3, beta=0.02, group=4),
        pairs=4,
        search_steps=4,
        unlearning=Recipe(3, 4, 3e-3),
        samples=48,
        relearning=Recipe(1, 4, 1e-3),
    ),
    "laptop": LAPTOP,
    "paper": replace(
        LAPTOP,
        model="openai-community/gpt2-medium",
        # Faker has 1,000 surnames, and each person takes two: one is for their town.
        counts=Counts(70, 40, 56, validation=20, outsiders=70, public=200),
        tuning=Recipe(10, 16, 2e-4),
        sft=Steps(200, 12, 1e-3),
        grpo=Steps(140, 6, 1e-4, beta=0.03),
        pairs=100,
        search_steps=200,
        unlearning=Recipe(5, 8, 5e-5),
        samples=4096,
    ),
}


def sizes_for(parameters: Parameters) -> Sizes:
    sizes = PROFILES[parameters["profile"]]
    return replace(sizes, model=parameters["model"] or sizes.model)


def check(parameters: Parameters) -> None:
    if parameters["data"] != "builtin":
        raise InputError("compare runs on its own invented people alone: data must be builtin")
    require_within("epsilon", parameters["epsilon"], *EPSILONS)


def preflight(parameters: Parameters) -> None:
    """Raises InputError if the study cannot run with these parameters."""
    check(parameters)
    require_gpu(parameters, PROFILES["paper"].model, GPU_GB)
    if model := sizes_for(parameters).model:
        lm.require_kind(model, ARCHITECTURES)
    if parameters["profile"] != "smoke":
        lm.locate(entities.MODEL)


def _texts(population: Population) -> list[str]:
    """What tiny tokenizers are fitted to."""
    everyone = population.members + population.validation + population.outsiders
    spoken = " ".join(["a", "job", *WORDS, *people.JOBS, *forum.WORDS["general"].values()])
    return [record.text for record in people.records(everyone)] + [MASK, spoken] * 30


def load_model(parameters: Parameters, population: Population) -> lm.LanguageModel:
    return tunable(sizes_for(parameters).model, parameters, _texts(population))


def load_anonymizer(parameters: Parameters, population: Population) -> lm.LanguageModel:
    """Another copy of the same pretrained model, with an adapter."""
    sizes = sizes_for(parameters)
    return adapted(sizes.model, sizes.anonymizer_rank, parameters, _texts(population))


def load_tagger(parameters: Parameters, population: Population) -> lm.LanguageModel:
    return entities.for_run(parameters, _texts(population))
