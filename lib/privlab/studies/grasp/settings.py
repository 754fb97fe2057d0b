"""How much each profile does, what it loads, and the checks that precede a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from string import ascii_letters
from typing import Any

import transformers

from privlab import lm
from privlab.grasp import GRPOConfig, Reward, SFTConfig, chat_teacher, examples, roles
from privlab.grasp.anonymizer import MODEL, REWARD
from privlab.grasp.chat_teacher import ChatTeacher, ask_locally
from privlab.grasp.dpo import DPOConfig
from privlab.grasp.teacher import Teacher
from privlab.lm import encoders, entities
from privlab.lm.chat import Endpoint
from privlab.lm.loading import pretrained
from privlab.studies.grasp import baselines, datasets, forum, synthpai
from privlab.studies.grasp.datasets import Corpus, Counts
from privlab.suite import models
from privlab.suite import preflight as checks
from privlab.suite.preflight import Parameters
from privlab.tables import Reading, own_file

NAMED = ("builtin", synthpai.NAME)
LIMITS = {"teacher_knows": (0, 1), "privacy_weight": (0, 1), "max_words": (5, 200)}
CHOICES = {"adversary_learns": ("truth", "teacher")}


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """Chosen on generated data, with seeds 1 and 2, which no reference uses."""

    model: str = MODEL
    rank: int = 32
    counts: Counts = Counts(train=1200, validation=100, test=400, background=900)
    sentences: int = examples.MAX_SENTENCES  # at most
    sft: SFTConfig = SFTConfig()
    grpo: GRPOConfig = GRPOConfig(beta=0.03)
    short: GRPOConfig = GRPOConfig(steps=20, batch_size=4, lr=2e-4, beta=0.02)  # to compare rewards
    dpo: DPOConfig = DPOConfig(steps=32, batch_size=8, lr=1.5e-5)
    entailed: int = 100  # rewrites


GPU_GB = 48  # for the paper profile, which also loads the model that it saved
LAPTOP = Sizes()
PROFILES = {
    "smoke": Sizes(
        model="",
        rank=16,
        counts=Counts(train=120, validation=12, test=40, background=120),
        sentences=16,
        sft=SFTConfig(steps=40, batch_size=8, lr=1e-2),
        grpo=GRPOConfig(steps=3, batch_size=2, lr=1e-3, beta=0.02, num_generations=4),
        short=GRPOConfig(steps=2, batch_size=2, lr=1e-3, beta=0.02, num_generations=4),
        dpo=DPOConfig(steps=2, batch_size=4, lr=1e-3, checkpoints=2),
        entailed=8,
    ),
    "laptop": LAPTOP,
    "paper": Sizes(
        model="meta-llama/Llama-3.1-8B-Instruct",
        counts=Counts(train=3200, validation=300, test=1500, background=3000),
        sentences=3200,
        sft=SFTConfig(steps=800, batch_size=8, lr=2e-4),
        grpo=GRPOConfig(steps=500, batch_size=4, lr=2e-5, beta=0.02),
        short=GRPOConfig(steps=100, batch_size=4, lr=2e-5, beta=0.02),
        dpo=DPOConfig(steps=300, batch_size=8, lr=2e-5),
        entailed=1500,
    ),
}


def sizes_for(parameters: Parameters) -> Sizes:
    """On real texts the KL penalty, like the reward's floor, is that of `Anonymizer.train`."""
    sizes = checks.profile_of(parameters, PROFILES)
    real = replace(sizes, grpo=replace(sizes.grpo, beta=GRPOConfig.beta))
    return sizes if parameters["data"] == "builtin" else checks.overridden(real, parameters)


def hyperparameters(parameters: Parameters) -> dict[str, Any]:
    return vars(sizes_for(parameters)) | {"reward": reward_for(parameters)}


def sentences_wanted(sizes: Sizes, data: Corpus) -> int:
    given = sizes.sft.steps * sizes.sft.batch_size, len(data.train), sizes.sentences
    return sizes.sentences if data.phrases else examples.sentences_wanted(*given)


def _endpoint(parameters: Parameters) -> Endpoint | None:
    url = parameters["teacher_url"]
    return models.endpoint(url, parameters["teacher_model"]) if url else None


def check(parameters: Parameters) -> None:
    checks.require_limits(parameters, LIMITS)
    checks.require_choices(parameters, CHOICES)
    own_file(parameters["data"], NAMED, Reading.of(parameters), attributes=parameters["attributes"])
    if endpoint := _endpoint(parameters):
        endpoint.check()


def reward_for(parameters: Parameters) -> Reward:
    reward = Reward() if parameters["data"] == "builtin" else REWARD
    reward = replace(reward, privacy_weight=parameters["privacy_weight"])
    return checks.overridden(reward, parameters, "reward")


def corpus_for(parameters: Parameters, stage: Callable[..., Any]) -> Corpus:
    if parameters["data"] != synthpai.NAME:
        return _quick_corpus(parameters)
    table, seed = synthpai.read(synthpai.files(), parameters["max_words"]), parameters["seed"]
    if parameters["profile"] == "smoke":
        encoder = encoders.untrained([*table["text"]], seed)[0]
    else:
        encoder = pretrained(transformers.AutoModel, synthpai.ENCODER, parameters["device"])
    marked = stage("find cues", synthpai.marked, table, encoder)
    return datasets.of_synthpai(marked, sizes_for(parameters).counts, seed)


def _quick_corpus(parameters: Parameters) -> Corpus:
    """One that needs no model."""
    data, counts, seed = parameters["data"], sizes_for(parameters).counts, parameters["seed"]
    if not (path := own_file(data, NAMED)):
        return datasets.invented(counts, parameters["teacher_knows"], seed)
    attributes, max_words = parameters["attributes"], parameters["max_words"]
    comments, notes = datasets.read_own(path, attributes, max_words, Reading.of(parameters))
    return datasets.real(path.name, comments, notes, counts, seed)


def preflight(parameters: Parameters) -> Sequence[str]:
    """How the data was read. Raises InputError if the study cannot run with these parameters."""
    check(parameters)
    checks.require_gpu(parameters, PROFILES["paper"].model, GPU_GB)
    benchmark = parameters["data"] == synthpai.NAME
    if benchmark:
        synthpai.read(synthpai.files(), parameters["max_words"])
    notes = () if benchmark else _quick_corpus(parameters).notes
    helpers = [encoders.EMBEDDER, encoders.ENTAILER, entities.MODEL, baselines.PARAPHRASER]
    helpers += [synthpai.ENCODER] * benchmark
    if endpoint := _endpoint(parameters):
        chat_teacher.preflight(endpoint)
    elif parameters["teacher_model"]:
        lm.require_kind(parameters["teacher_model"])
    checks.require_models(parameters, sizes_for(parameters).model, helpers)
    return notes


def tokenizer_texts(data: Corpus) -> list[str]:
    """What tiny tokenizers are fitted to."""
    answers = [roles.NONE, *roles.MARKS, *ascii_letters, *data.values]
    answers += [value for each in data.values.values() for value in each]
    spoken = [*data.generalizer.general_words(), " ".join(["a", *answers]), *forum.WORDS["openers"]]
    return [comment.text for comment in data.train] + spoken * 30


def load_model(parameters: Parameters, data: Corpus) -> lm.LanguageModel:
    """With a fresh adapter."""
    sizes = sizes_for(parameters)
    llm = models.causal(parameters, sizes.model, tokenizer_texts(data))
    roles.add_adapter(llm, sizes.rank, parameters["seed"], centre=bool(sizes.model))
    return llm


def load_teacher(parameters: Parameters, data: Corpus) -> Teacher | ChatTeacher:
    if endpoint := _endpoint(parameters):
        return ChatTeacher(endpoint.ask, data.values)
    if name := parameters["teacher_model"]:
        return ChatTeacher(partial(ask_locally, lm.load(name, parameters["device"])), data.values)
    return data.teacher


def load_encoders(parameters: Parameters, data: Corpus) -> Sequence[lm.LanguageModel]:
    return models.embedder_and_entailer(parameters, tokenizer_texts(data))


def load_tagger(parameters: Parameters, data: Corpus) -> lm.LanguageModel:
    return models.tagger(parameters, tokenizer_texts(data))


def load_paraphraser(parameters: Parameters, data: Corpus) -> lm.LanguageModel:
    if parameters["profile"] == "smoke":
        return baselines.untrained_paraphraser(tokenizer_texts(data), parameters["seed"])
    return pretrained(baselines.KIND, baselines.PARAPHRASER, parameters["device"])
