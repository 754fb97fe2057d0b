"""How much each profile does, what it loads, and the checks that precede a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from string import ascii_letters
from typing import Any

from privlab import lm
from privlab.grasp import (
    GRPOConfig,
    Reward,
    SFTConfig,
    chat_teacher,
    examples,
    fills,
    infilling,
    roles,
    second_opinion,
)
from privlab.grasp.anonymizer import MODEL, REWARD
from privlab.grasp.chat_teacher import ChatTeacher, ask_locally
from privlab.grasp.comments import ENGLISH
from privlab.grasp.dpo import DPOConfig
from privlab.grasp.grammar import GENERAL_WORDS
from privlab.grasp.infilling import InfillingTeacher
from privlab.grasp.probe import load_encoder
from privlab.lm import encoders, entities
from privlab.lm.chat import Endpoint
from privlab.lm.loading import pretrained
from privlab.studies.grasp import baselines, datasets, fluency, forum, synthpai
from privlab.studies.grasp.datasets import Corpus, Counts
from privlab.suite import models
from privlab.suite import preflight as checks
from privlab.suite.preflight import Parameters
from privlab.tables import Reading, own_file

NAMED = ("builtin", synthpai.NAME)
LIMITS = {"teacher_knows": (0, 1), "privacy_weight": (0, 1), "max_words": (5, 200)}
CHOICES = {"adversary_learns": ("auto", "truth", "teacher")}


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """Chosen on the seeds that docs/results.md lists."""

    model: str = MODEL
    rank: int = 32
    counts: Counts = Counts(train=4000, validation=120, test=280, background=1500, studied=900)
    sentences: int = examples.MAX_SENTENCES  # at most
    sft: SFTConfig = SFTConfig(steps=350)
    grpo: GRPOConfig = GRPOConfig(steps=140, batch_size=4, lr=2e-4, beta=0.06, checkpoints=2)
    short: GRPOConfig = GRPOConfig(steps=14, batch_size=4, lr=3e-4, beta=0.02)  # to compare rewards
    dpo: DPOConfig = DPOConfig(steps=24, batch_size=8, lr=2e-5, checkpoints=3)


GPU_GB = 48  # for the paper profile, which also loads the model that it saved
LAPTOP = Sizes()
# The laptop profile on real texts. Its training is that of `Anonymizer.train`.
REPRODUCTION = Sizes(
    counts=Counts(train=3000, validation=250, test=400, background=0),
    sft=SFTConfig(),
    grpo=GRPOConfig(checkpoints=3),
    short=replace(LAPTOP.short, steps=20),
    dpo=DPOConfig(steps=48, batch_size=8, lr=1e-5, checkpoints=4),
)
PROFILES = {
    "smoke": Sizes(
        model="",
        rank=16,
        counts=Counts(train=120, validation=12, test=40, background=120, studied=60),
        sentences=16,
        sft=SFTConfig(steps=30, batch_size=6, lr=1e-2),
        grpo=GRPOConfig(steps=3, batch_size=2, lr=1e-3, beta=0.02, num_generations=4),
        short=GRPOConfig(steps=2, batch_size=2, lr=1e-3, beta=0.02, num_generations=4),
        dpo=DPOConfig(steps=2, batch_size=4, lr=1e-3, checkpoints=2),
    ),
    "laptop": LAPTOP,
    "paper": Sizes(
        model="meta-llama/Llama-3.1-8B-Instruct",
        counts=Counts(train=3200, validation=300, test=1500, background=3000),
        sft=SFTConfig(steps=800, batch_size=8, lr=2e-4),
        grpo=GRPOConfig(steps=500, batch_size=4, lr=2e-5, beta=0.02, checkpoints=4),
        short=GRPOConfig(steps=100, batch_size=4, lr=2e-5, beta=0.02),
        dpo=DPOConfig(steps=300, batch_size=8, lr=2e-5, checkpoints=6),
    ),
}


def sizes_for(parameters: Parameters) -> Sizes:
    laptop = LAPTOP if parameters["data"] == "builtin" else REPRODUCTION
    return checks.profile_of(parameters, PROFILES | {"laptop": laptop})


def hyperparameters(parameters: Parameters) -> dict[str, Any]:
    return vars(sizes_for(parameters)) | {"reward": reward_for(parameters)}


def is_thorough(parameters: Parameters) -> bool:
    """Whether every rival, attacker, curve and ablation runs."""
    is_lesson = parameters["data"] == "builtin" and parameters["profile"] == "laptop"
    return parameters["extras"] or not is_lesson


def knows_truth(parameters: Parameters) -> bool:
    """Whether the adversary learns the true attributes. In the paper it learns the teacher's."""
    usual = "teacher" if parameters["data"] == synthpai.NAME else "truth"
    return parameters["adversary_learns"].replace("auto", usual) == "truth"


def sentences_wanted(sizes: Sizes, data: Corpus) -> int:
    given = sizes.sft.steps * sizes.sft.batch_size, len(data.train), sizes.sentences
    return sizes.sentences if data.name == forum.NAME else examples.sentences_wanted(*given)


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
        encoder = load_encoder(synthpai.ENCODER, parameters["device"])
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
    helpers = [encoders.EMBEDDER, encoders.ENTAILER, entities.MODEL, second_opinion.ENCODER]
    helpers += [fluency.judge_for(sizes_for(parameters).model)]
    helpers += [baselines.PARAPHRASER] * is_thorough(parameters)
    if parameters["data"] != "builtin":
        helpers += [infilling.ENCODER, fills.MODEL, infilling.READER]
    if endpoint := _endpoint(parameters):
        chat_teacher.preflight(endpoint)
    elif parameters["teacher_model"]:
        lm.require_kind(parameters["teacher_model"])
    checks.require_models(parameters, sizes_for(parameters).model, helpers)
    return notes


def tokenizer_texts(data: Corpus) -> list[str]:
    """What tiny tokenizers are fitted to."""
    answers = [roles.NONE, *roles.MARKS, *roles.CUE_MARKS, *ascii_letters, *data.values]
    answers += [value for each in data.values.values() for value in each]
    spoken = [" ".join(["a", *answers]), *ENGLISH["openers"]]
    return [comment.text for comment in data.train] + spoken * 30 + [" ".join(GENERAL_WORDS)]


def load_model(parameters: Parameters, data: Corpus) -> lm.LanguageModel:
    """With a fresh adapter."""
    sizes = sizes_for(parameters)
    llm = models.causal(parameters, sizes.model, tokenizer_texts(data))
    roles.add_adapter(llm, sizes.rank, parameters["seed"], centre=bool(sizes.model))
    return llm


def load_teacher(parameters: Parameters, data: Corpus) -> Any:
    if endpoint := _endpoint(parameters):
        return ChatTeacher(endpoint.ask, data.values)
    if name := parameters["teacher_model"]:
        return ChatTeacher(partial(ask_locally, lm.load(name, parameters["device"])), data.values)
    if data.name == forum.NAME:
        return forum.ScriptedTeacher(data.script, data.knows)
    if parameters["profile"] == "smoke":
        helpers = infilling.untrained_helpers(tokenizer_texts(data), parameters["seed"])
    else:
        helpers = infilling.load_helpers(parameters["device"])
    return InfillingTeacher(helpers, data.studied, data.validation, data.values)


def load_judges(parameters: Parameters, data: Corpus) -> Sequence[lm.LanguageModel]:
    """An embedder, an entailment model, and a language model of another family than the policy."""
    texts = tokenizer_texts(data)
    name = parameters["profile"] != "smoke" and fluency.judge_for(sizes_for(parameters).model)
    (reader := models.causal(parameters, name or "", texts, architecture="llama")).centre_output()
    return *models.embedder_and_entailer(parameters, texts), reader


def load_opinion(parameters: Parameters, data: Corpus) -> lm.LanguageModel:
    if parameters["profile"] == "smoke":
        return encoders.untrained(tokenizer_texts(data), parameters["seed"] + 1)[0]
    return load_encoder(second_opinion.ENCODER, parameters["device"])


def load_tagger(parameters: Parameters, data: Corpus) -> lm.LanguageModel:
    return models.tagger(parameters, tokenizer_texts(data))


def load_paraphraser(parameters: Parameters, data: Corpus) -> lm.LanguageModel:
    if parameters["profile"] == "smoke":
        return baselines.untrained_paraphraser(tokenizer_texts(data), parameters["seed"])
    return pretrained(baselines.KIND, baselines.PARAPHRASER, parameters["device"])
