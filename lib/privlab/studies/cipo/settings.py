"""How much each profile does, and the checks that precede a run."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from privlab import lm
from privlab.cipo import dialogue
from privlab.cipo.idk import DOUBTS, REFUSALS
from privlab.cipo.items import Item
from privlab.cipo.probes import LESS_THINK
from privlab.cipo.training import Method, UnlearnConfig
from privlab.cipo.unlearning import (
    LEARNING_RATES,
    MAX_ROUNDS,
    METHODS,
    as_method,
    round_limit,
    stop_at_leak,
)
from privlab.lm import encoders
from privlab.studies.cipo import datasets, evaluation, general_skill
from privlab.suite import models
from privlab.suite.hyperparameters import fields
from privlab.suite.preflight import Parameters, profile_of, require_gpu, require_models
from privlab.suite.recording import Run
from privlab.tables import Reading


@dataclass(frozen=True, kw_only=True)
class Sizes:
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    rank: int = 32
    authors: int = 8  # in each of forget, retain and neighbours; each has three facts
    trace_words: int = 25  # longer traces are cut
    taught_sums: int = 280
    test_sums: int = 100
    teaching_epochs: int = 12
    teaching_steps: int = 96  # at least
    teaching_lr: float = 1.5e-3
    epochs: int = MAX_ROUNDS  # of unlearning, at most
    batch_size: int = 4  # forget examples in a step, beside as many retain examples
    lr_scale: float = 1.0  # multiplies each method's learning rate
    relearning_steps: int = 8
    general_questions: int = 50  # from each of GSM8K and MMLU


LESSON = ("cipo", "counterfactual_sft", "npo", "answer_idk")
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
    epochs = round_limit(name, sizes.epochs)
    return {"lr": lr, "epochs": epochs, "batch_size": sizes.batch_size} | fields(function)


def hyperparameters(parameters: Parameters) -> dict[str, Any]:
    sizes = sizes_for(parameters)
    return vars(sizes) | {name: options_for(name, it, sizes) for name, it in METHODS.items()}


def is_thorough(parameters: Parameters) -> bool:
    """Whether the ablations run. The reproduction's claims need them, and so do the tests."""
    is_reproduction = parameters["data"] == "r_tofu" and not parameters["methods"]
    return parameters["extras"] or is_reproduction or parameters["profile"] == "smoke"


def rivals(run: Run) -> dict[str, Callable[..., Any]]:
    """The methods besides CiPO that are to run: in the lesson, three and the reader's own."""
    values = run.parameters
    every = is_thorough(values) or values["methods"] or values["data"] != "builtin"
    names = run.chosen(METHODS if every else LESSON)
    return {name: METHODS[name] for name in names if name != "cipo"} | run.added()


def in_order(names: Collection[str]) -> list[str]:
    """Controls, the library's methods and then a reader's own, without the ablations."""
    ordered = dict.fromkeys(["target", "retrained", *METHODS, *names])
    return [name for name in ordered if name in names and "@" not in name]


def evaluation_set(
    parameters: Parameters, model: lm.LanguageModel, corpus: datasets.Corpus, sums: Sequence[Item]
) -> evaluation.EvalSet:
    sizes = sizes_for(parameters)
    return evaluation.EvalSet(
        corpus=corpus,
        sums=sums,
        max_new_tokens=dialogue.token_limit(model, [*corpus.facts, *sums]),
        relearning_steps=sizes.relearning_steps,
        relearning_lr=3e-4 * sizes.lr_scale,
        seed=parameters["seed"],
    )


def prepared(
    run: Run, name: str, function: Callable[..., Any], evals: evaluation.EvalSet
) -> tuple[Method, UnlearnConfig]:
    """What `train` needs. `function` is a loss, unless `name` is one of `METHODS`."""
    own = run.configured(name, options_for(name, function, sizes_for(run.parameters)))
    config = UnlearnConfig(
        **{key: own.pop(key) for key in ("lr", "epochs", "batch_size")},
        max_new_tokens=evals.max_new_tokens,
        stop_at_leak=stop_at_leak(name, evals.corpus.forget),
        seed=evals.seed,
    )
    if name in METHODS:
        return partial(function, **own), config
    return as_method(partial(function).func, own), config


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
