"""How much each profile does, what it loads, and the checks that precede a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import transformers

from privlab import lm
from privlab.errors import unknown
from privlab.grasp import chat_teacher
from privlab.grasp.chat_teacher import ChatTeacher, ask_locally
from privlab.grasp.reward import Reward
from privlab.grasp.roles import WORDS
from privlab.grasp.teacher import Teacher
from privlab.lm import encoders, entities
from privlab.lm.chat import Endpoint
from privlab.lm.loading import pretrained
from privlab.studies.grasp import baselines, corpus, forum, own_table, synthpai
from privlab.studies.grasp.corpus import Corpus, Counts
from privlab.suite import models
from privlab.suite.preflight import Parameters, require_gpu, require_limits
from privlab.tables import Reading, own_file

NAMED = ("builtin", synthpai.NAME)
LIMITS = {"teacher_knows": (0, 1), "privacy_weight": (0, 1), "max_words": (5, 200)}
ADVERSARIES = ("truth", "teacher")
# In real texts the cues are fewer and the adversary is less sure, so GRPO is held tighter.
REAL_FLOOR, REAL_BETA = 0.5, 0.1


class Recipe(NamedTuple):
    steps: int
    batch: int  # texts
    rate: float
    beta: float = 0.0
    group: int = 8  # G, for GRPO


@dataclass(frozen=True)
class Sizes:
    """Chosen on generated data, with seeds 1 and 2, which no reference uses."""

    model: str = "distilbert/distilgpt2"
    rank: int = 32
    counts: Counts = Counts(train=1200, validation=100, test=400, background=900)
    varied: int = 1250  # sentences, at most
    sft: Recipe = Recipe(200, 12, 1.5e-3)
    grpo: Recipe = Recipe(140, 6, 1e-4, beta=0.03)
    short: Recipe = Recipe(20, 4, 2e-4, beta=0.02)  # of GRPO, to compare rewards
    dpo: Recipe = Recipe(32, 8, 1.5e-5, beta=0.1)
    checkpoints: int = 8  # of DPO; validation chooses one
    entailed: int = 100  # rewrites


GPU_GB = 48  # for the paper profile, which also loads the model that it saved
LAPTOP = Sizes()
PROFILES = {
    "smoke": replace(
        LAPTOP,
        model="",
        rank=16,
        counts=Counts(120, 12, 40, 120),
        varied=16,
        sft=Recipe(40, 8, 1e-2),
        grpo=Recipe(3, 2, 1e-3, beta=0.02, group=4),
        dpo=Recipe(2, 4, 1e-3, beta=0.1),
        checkpoints=2,
        short=Recipe(2, 2, 1e-3, beta=0.02, group=4),
        entailed=8,
    ),
    "laptop": LAPTOP,
    "paper": replace(
        LAPTOP,
        model="meta-llama/Llama-3.1-8B-Instruct",
        counts=Counts(3200, 300, 1500, 3000),
        varied=3200,
        sft=Recipe(800, 8, 2e-4),
        grpo=Recipe(500, 4, 2e-5, beta=0.02),
        dpo=Recipe(300, 8, 2e-5, beta=0.1),
        short=Recipe(100, 4, 2e-5, beta=0.02),
        entailed=1500,
    ),
}


def sizes_for(parameters: Parameters) -> Sizes:
    sizes = PROFILES[parameters["profile"]]
    if parameters["data"] != "builtin":
        sizes = replace(sizes, grpo=sizes.grpo._replace(beta=REAL_BETA))
    return replace(sizes, model=parameters["model"] or sizes.model)


def sentences_wanted(sizes: Sizes, data: Corpus) -> int:
    """Real texts are varied already. So sentences only fill what two passes over them leave."""
    room = sizes.sft.steps * sizes.sft.batch - 2 * len(data.train)
    return sizes.varied if data.phrases else max(min(room, sizes.varied), 0)


def _endpoint(parameters: Parameters) -> Endpoint | None:
    url = parameters["teacher_url"]
    return models.endpoint(url, parameters["teacher_model"]) if url else None


def check(parameters: Parameters) -> None:
    require_limits(parameters, LIMITS)
    if parameters["adversary_learns"] not in ADVERSARIES:
        raise unknown("adversary_learns", parameters["adversary_learns"], ADVERSARIES)
    own_file(parameters["data"], NAMED, Reading.of(parameters), attributes=parameters["attributes"])
    if endpoint := _endpoint(parameters):
        endpoint.check()


def reward_for(parameters: Parameters) -> Reward:
    reward = Reward(parameters["privacy_weight"])
    return reward if parameters["data"] == "builtin" else reward._replace(floor=REAL_FLOOR)


def corpus_for(parameters: Parameters, stage: Callable[..., Any]) -> Corpus:
    if parameters["data"] != synthpai.NAME:
        return _quick_corpus(parameters)
    table, seed = synthpai.read(synthpai.files(), parameters["max_words"]), parameters["seed"]
    if parameters["profile"] == "smoke":
        encoder = encoders.untrained([*table["text"]], seed)[0]
    else:
        encoder = pretrained(transformers.AutoModel, synthpai.ENCODER, parameters["device"])
    marked = stage("find cues", synthpai.marked, table, encoder)
    return corpus.of_synthpai(marked, sizes_for(parameters).counts, seed)


def _quick_corpus(parameters: Parameters) -> Corpus:
    """One that needs no model."""
    data, counts, seed = parameters["data"], sizes_for(parameters).counts, parameters["seed"]
    if not (path := own_file(data, NAMED)):
        return corpus.invented(counts, parameters["teacher_knows"], seed)
    attributes, most_words = parameters["attributes"], parameters["max_words"]
    comments, notes = own_table.read(path, attributes, most_words, Reading.of(parameters))
    return corpus.real(path.name, comments, notes, counts, seed)


def preflight(parameters: Parameters) -> Sequence[str]:
    """How the data was read. Raises InputError if the study cannot run with these parameters."""
    check(parameters)
    require_gpu(parameters, PROFILES["paper"].model, GPU_GB)
    benchmark = parameters["data"] == synthpai.NAME
    if benchmark:
        synthpai.read(synthpai.files(), parameters["max_words"])
    notes = () if benchmark else _quick_corpus(parameters).notes
    if model := sizes_for(parameters).model:
        lm.require_kind(model)
    if endpoint := _endpoint(parameters):
        chat_teacher.preflight(endpoint)
    elif parameters["teacher_model"]:
        lm.require_kind(parameters["teacher_model"])
    if parameters["profile"] != "smoke":
        helpers = [encoders.EMBEDDER, encoders.ENTAILER, entities.MODEL, baselines.PARAPHRASER]
        for name in helpers + [synthpai.ENCODER] * benchmark:
            lm.locate(name)
    return notes


def _texts(data: Corpus) -> list[str]:
    """What tiny tokenizers are fitted to."""
    answers = [*WORDS, *data.values, *(value for each in data.values.values() for value in each)]
    spoken = [*data.general_words(), " ".join(["a", *answers]), *forum.WORDS["openers"]]
    return [comment.text for comment in data.train] + spoken * 30


def load_model(parameters: Parameters, data: Corpus) -> lm.LanguageModel:
    sizes = sizes_for(parameters)
    return adapted(sizes.model, sizes.rank, parameters, _texts(data))


def adapted(model: str, rank: int, parameters: Parameters, texts: list[str]) -> lm.LanguageModel:
    """The model with a fresh adapter. With none named, a tiny one that is fitted to `texts`."""
    seed = parameters["seed"]
    if model:
        llm = lm.load(model, parameters["device"])
        llm.centre_output()
        llm.network.config.tie_word_embeddings = False  # or the saved model would lose that
    else:
        llm = lm.tiny(texts, seed)
    llm.add_lora(rank, seed=seed)
    return llm


def load_teacher(parameters: Parameters, data: Corpus) -> Teacher | ChatTeacher:
    if endpoint := _endpoint(parameters):
        return ChatTeacher(endpoint.ask, data.values)
    if name := parameters["teacher_model"]:
        return ChatTeacher(partial(ask_locally, lm.load(name, parameters["device"])), data.values)
    return data.teacher


def load_encoders(
    parameters: Parameters, data: Corpus
) -> tuple[lm.LanguageModel, lm.LanguageModel]:
    return models.embedder_and_entailer(parameters, _texts(data))


def load_tagger(parameters: Parameters, data: Corpus) -> lm.LanguageModel:
    return models.tagger(parameters, _texts(data))


def load_paraphraser(parameters: Parameters, data: Corpus) -> lm.LanguageModel:
    if parameters["profile"] == "smoke":
        return baselines.untrained_paraphraser(_texts(data), parameters["seed"])
    return baselines.load_paraphraser(parameters["device"])
