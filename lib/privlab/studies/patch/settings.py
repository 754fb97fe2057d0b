"""How much each profile does, what it loads, and the checks that precede a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from privlab import lm
from privlab.data.pii import MASK, Record
from privlab.errors import InputError, require_within
from privlab.lm import FineTuneConfig, entities
from privlab.patch import ARCHITECTURES, guard
from privlab.studies.patch import datasets, ioi
from privlab.studies.patch.datasets import BENCHMARK, Corpus, Counts
from privlab.suite import models
from privlab.suite.preflight import Parameters, profile_of, require_gpu, require_models
from privlab.tables import Reading, own_file

JUDGES = ("HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2")
LIMITS = {"epsilon": (0.1, 50), "budget": (0, 10), "epochs": (2, 100), "records": (24, 100_000)}


@dataclass(frozen=True)
class Sizes:
    """Chosen on the seeds that docs/results.md lists."""

    model: str = "distilbert/distilgpt2"
    invented: Counts = Counts(calibration=72, audited=144, validation=108, test=96)
    real: Counts = Counts(calibration=72, audited=144, validation=108, test=96)
    plain: float = 1 / 3  # real sentences without PII, for each one with it
    max_words: int = 22  # of a real sentence
    max_overfit: float = 0.0  # if set, the model is the last whose perplexity is so near the best
    tuning: FineTuneConfig = FineTuneConfig(epochs=6, batch_size=16, lr=4e-4)
    private: FineTuneConfig = FineTuneConfig(epochs=6, batch_size=24, lr=8e-3)
    rank: int = 4
    samples: int = 256
    max_new_tokens: int = 32
    judged: int = 128  # samples
    pairs: int = 24  # for each kind
    checked_edges: int = 12  # from each of three sources
    ioi_pairs: int = 16
    percentiles: tuple[float, ...] = (99, 95, 90)  # on the head edges' curve, besides the chosen
    search_steps: int = 50
    whole_curves: bool = False  # also train DP, and search for a guarded patch, at a second budget

    def stops(self) -> list[float]:
        """The epochs at which a checkpoint is kept, besides the last."""
        sixths = (2, 3, 4, 5) if self.max_overfit else (1, 2, 3)
        return [round(self.tuning.epochs * it / 6, 2) for it in sixths]


GPU_GB = 40  # for the paper profile
LAPTOP = Sizes()
# The laptop profile on the benchmark. Its counts only share out the documents: none is reached.
REPRODUCTION = Sizes(
    model=ioi.MODEL,
    real=Counts(calibration=2800, audited=6100, validation=550, test=550),
    plain=1.0,
    max_words=40,
    max_overfit=0.15,
    tuning=FineTuneConfig(epochs=3, batch_size=32, lr=1.6e-4),
    private=FineTuneConfig(epochs=2, batch_size=128, lr=1.2e-2),
    samples=1024,
    max_new_tokens=48,
    pairs=200,
    checked_edges=5,
    percentiles=(99.9, 99.7, 99.5, 99, 95),
    whole_curves=True,
)
PROFILES = {
    "smoke": replace(
        LAPTOP,
        model="",
        invented=Counts(calibration=18, audited=18, validation=18, test=12),
        real=Counts(calibration=16, audited=16, validation=12, test=8),
        tuning=FineTuneConfig(epochs=24, batch_size=24, lr=1e-2),
        private=FineTuneConfig(epochs=2, batch_size=16, lr=2e-2),
        samples=24,
        max_new_tokens=24,
        judged=8,
        pairs=4,
        checked_edges=2,
        ioi_pairs=2,
        search_steps=12,
        whole_curves=True,
    ),
    "laptop": LAPTOP,
    "paper": replace(
        REPRODUCTION,
        model="openai-community/gpt2-medium",
        plain=10.0,
        max_words=150,
        tuning=FineTuneConfig(epochs=4, batch_size=16, lr=1e-4),
        private=FineTuneConfig(epochs=4, batch_size=64, lr=2e-3),
        rank=8,
        samples=3333,
        max_new_tokens=256,
        judged=256,
        pairs=1000,
        search_steps=200,
    ),
}


def sizes_for(parameters: Parameters) -> Sizes:
    laptop = REPRODUCTION if parameters["data"] == BENCHMARK else LAPTOP
    sizes = profile_of(parameters, PROFILES | {"laptop": laptop})
    if parameters["epochs"]:
        sizes = replace(sizes, tuning=replace(sizes.tuning, epochs=parameters["epochs"]))
    if records := parameters["records"]:
        held_out = (min(count, records // 2) for count in sizes.real[2:])
        real = Counts(records // 3, records - records // 3, *held_out)
        sizes = replace(sizes, real=real, samples=max(sizes.samples, records))
    return sizes


def hyperparameters(parameters: Parameters) -> dict[str, Any]:
    return vars(sizes_for(parameters)) | {"patch_guarded": guard.search}


def judge_for(model: str) -> str:
    """A model of another family."""
    return JUDGES["smollm" in model.casefold()]


def check(parameters: Parameters) -> None:
    for name, limits in LIMITS.items():
        if parameters[name] or name not in ("epochs", "records"):
            require_within(name, parameters[name], *limits)
    own_file(parameters["data"], datasets.NAMED, Reading.of(parameters))
    if parameters["records"] and parameters["data"] == "builtin":
        raise InputError("records is for real documents; the invented court has one size")


def corpus_for(parameters: Parameters, tag: Callable[[list[str]], list[entities.Found]]) -> Corpus:
    """`tag` is called if the data has no marks of its own."""
    sizes, data, seed = sizes_for(parameters), parameters["data"], parameters["seed"]
    if data == "builtin":
        return datasets.invented(sizes.invented, seed)
    whole, marked, notes, _ = datasets.read(data, Reading.of(parameters))
    parts = datasets.candidates(whole, sizes.real, sizes.max_words, seed)
    if not marked:
        found = iter(tag([sentence.text for part in parts for sentence in part]))
        parts = [[Record.marked(s.text, next(found)) for s in part] for part in parts]
    made = datasets.assembled(Path(data).name, parts, sizes.real, sizes.plain)
    return replace(made, notes=(*notes, *datasets.cutting(whole, sizes.max_words)))


def preflight(parameters: Parameters) -> Sequence[str]:
    """How the data was read. Raises InputError if the study cannot run with these parameters."""
    check(parameters)
    require_gpu(parameters, PROFILES["paper"].model, GPU_GB)
    data = parameters["data"]
    if data == "builtin" or (read := datasets.read(data, Reading.of(parameters))).marked:
        notes = corpus_for(parameters, lambda texts: []).notes
    else:
        notes = tuple(read.notes)
        lm.locate(entities.MODEL)
    model = sizes_for(parameters).model
    require_models(parameters, model, [ioi.MODEL, entities.MODEL, judge_for(model)], ARCHITECTURES)
    return notes


def tokenizer_texts(data: Corpus) -> list[str]:
    """What tiny tokenizers are fitted to."""
    return [MASK, *(record.text for record in data.train + data.validation + data.test)]


def load_model(parameters: Parameters, data: Corpus) -> lm.LanguageModel:
    name = sizes_for(parameters).model
    return models.tunable(parameters, name, tokenizer_texts(data), num_hidden_layers=3)


def load_gpt2(parameters: Parameters) -> lm.LanguageModel:
    if parameters["profile"] == "smoke":
        return lm.tiny(ioi.texts(), parameters["seed"])
    return lm.load(ioi.MODEL, parameters["device"], torch.float32)


def load_judge(parameters: Parameters, data: Corpus) -> lm.LanguageModel:
    if parameters["profile"] == "smoke":
        return lm.tiny(tokenizer_texts(data), parameters["seed"], "llama")
    judge = lm.load(judge_for(sizes_for(parameters).model), parameters["device"])
    judge.centre_output()
    return judge


def load_tagger(parameters: Parameters, data: Corpus) -> lm.LanguageModel:
    return models.tagger(parameters, tokenizer_texts(data))
