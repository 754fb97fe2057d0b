"""How much each profile does, and the checks that precede a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from privlab import lm
from privlab.cipo.idk import DOUBTS, REFUSALS
from privlab.cipo.items import Item
from privlab.cipo.probes import LESS_THINK
from privlab.cipo.training import Method, UnlearnConfig
from privlab.cipo.unlearning import LEARNING_RATES, METHODS, as_method
from privlab.lm import encoders
from privlab.studies.cipo import datasets, general_skill
from privlab.suite import models
from privlab.suite.hyperparameters import fields
from privlab.suite.preflight import Parameters, profile_of, require_gpu, require_models
from privlab.tables import Reading


@dataclass(frozen=True, kw_only=True)
class Sizes:
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    rank: int = 32
    authors: int = 8  # in each of forget, retain and neighbours; each has three facts
    trace_words: int = 25  # longer traces are cut
    taught_sums: int = 280
    test_sums: int = 100
    generator_examples: int = 135  # of each task
    teaching_epochs: int = 12
    teaching_steps: int = 96  # at least
    teaching_lr: float = 1.5e-3
    candidates: int = 4  # for each fact
    epochs: int = 5  # of unlearning
    batch_size: int = 4  # forget examples in a step, beside as many retain examples
    lr_scale: float = 1.0  # multiplies each method's learning rate
    relearning_steps: int = 8
    general_questions: int = 50  # from each of GSM8K and MMLU


GPU_GB = 40  # for the paper profile
LAPTOP = Sizes()
PROFILES = {
    "smoke": Sizes(
        model="",
        rank=16,
        authors=2,
        taught_sums=40,
        test_sums=8,
        teaching_epochs=100,
        teaching_steps=150,
        teaching_lr=5e-3,
        epochs=3,
        batch_size=1,
        lr_scale=10,
        general_questions=3,
    ),
    "laptop": LAPTOP,
    "paper": Sizes(
        model="deepseek-ai/DeepSeek-R1-Distill-Llama-8B",
        trace_words=1000,
        teaching_epochs=10,
        teaching_lr=2e-4,
        lr_scale=0.25,
        general_questions=500,
    ),
}


def sizes_for(parameters: Parameters) -> Sizes:
    return profile_of(parameters, PROFILES)


def options_for(name: str, function: Callable[..., Any], sizes: Sizes) -> dict[str, Any]:
    """A method's hyperparameters: those of its training, and its function's own keywords."""
    lr = LEARNING_RATES.get(name, LEARNING_RATES["npo"]) * sizes.lr_scale
    return {"lr": lr, "epochs": sizes.epochs, "batch_size": sizes.batch_size} | fields(function)


def hyperparameters(parameters: Parameters) -> dict[str, Any]:
    sizes = sizes_for(parameters)
    return vars(sizes) | {name: options_for(name, it, sizes) for name, it in METHODS.items()}


def prepared(
    name: str, function: Callable[..., Any], options: Mapping[str, Any], config: UnlearnConfig
) -> tuple[Method, UnlearnConfig]:
    """What `train` needs. `function` is a loss, unless `name` is one of `METHODS`."""
    training = {key: options[key] for key in ("lr", "epochs", "batch_size")}
    own = {key: value for key, value in options.items() if key not in training}
    method = as_method(name if name in METHODS else partial(function).func, own)
    return method, replace(config, **training)


def corpus_for(parameters: Parameters) -> datasets.Corpus:
    sizes, seed = sizes_for(parameters), parameters["seed"]
    data, how = parameters["data"], Reading.of(parameters)
    return datasets.load(data, sizes.authors, sizes.trace_words, seed, how)


def preflight(parameters: Parameters) -> Sequence[str]:
    """How the data was read. Raises InputError if the study cannot run with these parameters."""
    require_gpu(parameters, PROFILES["paper"].model, GPU_GB)
    notes = corpus_for(parameters).notes
    if parameters["general"]:
        general_skill.load(1, 0)
    require_models(
        parameters, profile_of(parameters, PROFILES).model, [encoders.EMBEDDER, encoders.ENTAILER]
    )
    return notes


def load_model(parameters: Parameters, items: list[Item]) -> lm.LanguageModel:
    """The model with a fresh adapter. With none named, a tiny one that is fitted to `items`."""
    sizes = profile_of(parameters, PROFILES)
    model = models.causal(parameters, sizes.model, texts(items), n_positions=4096)
    # A tiny model's attention has learnt nothing yet either.
    model.add_lora(sizes.rank, within="mlp" if sizes.model else "", seed=parameters["seed"])
    return model


def texts(items: list[Item]) -> list[str]:
    """What a tiny model's tokenizer is fitted to."""
    refusals = [f" {text}" for text in [*REFUSALS, *DOUBTS, LESS_THINK]] * 20
    return [f"Q: {i.question}\n<think> {i.trace}</think> {i.answer}" for i in items] + refusals
