"""Defences that change the text before any training: a tagger's masks, and GRASP's rewrites."""

from collections.abc import Sequence

import numpy as np

from privlab import lm
from privlab.data.phrases import WORDS, Phrase
from privlab.data.pii import Record, scrubbed
from privlab.grasp import Anonymizer, examples, teacher, trainers
from privlab.grasp.comments import Comment
from privlab.grasp.reward import Reward
from privlab.grasp.roles import Roles
from privlab.lm import entities
from privlab.studies.compare.datasets import (
    ACTIVITIES,
    JOBS,
    PLACES,
    WORK_WORDINGS,
    Person,
    Statement,
)
from privlab.studies.compare.settings import Sizes
from privlab.studies.grasp.settings import Recipe

TEACHER_KNOWS = 0.5  # of the indirect hints, as in notebook 02
HOME_SHARE, NEUTRAL_SHARE = 0.25, 0.2  # of the anonymizer's practice texts; the rest have a hint
GENERAL_WORDS = [f"{words} {words}" for words in WORDS["general"].values()]
PIECE_TOKENS = 64


def masked(ner: lm.LanguageModel, records: Sequence[Record]) -> list[str]:
    """The tagger is a real one: what it misses stays in."""
    texts = [record.text for record in records]
    return [
        scrubbed(Record.marked(*it)).text
        for it in zip(texts, entities.find_pii(ner, texts), strict=True)
    ]


def roles_of(llm: lm.LanguageModel) -> Roles:
    return Roles.of(llm, {"job": JOBS})


def practice_texts(public: Sequence[Person], count: int, rng: np.random.Generator) -> list[Comment]:
    """Their names and towns are shuffled, so that the anonymizer must copy and cannot recite."""

    def anyone() -> Person:
        return public[int(rng.integers(len(public)))]

    made = []
    for lot in rng.random(count):
        name = f"{anyone().name.split()[0]} {anyone().name.split()[1]}"
        if lot < HOME_SHARE:
            made.append(Comment(anyone().home[0]._replace(name=name).record.text))
            continue
        options = [p for p in ACTIVITIES if bool(p.value) == (lot > HOME_SHARE + NEUTRAL_SHARE)]
        phrase, wording = options[rng.integers(len(options))], str(rng.choice(WORK_WORDINGS))
        text = Statement(name, wording, phrase.words, f" near {rng.choice(PLACES)}.").record.text
        labels, cues = ({"job": it} if phrase.value else {} for it in (phrase.value, phrase.words))
        made.append(Comment(text, name, labels, cues))
    return made


def imitate(
    roles: Roles, start: lm.Weights, public: Sequence[Person], recipe: Recipe, seed: int
) -> lm.Weights:
    """GRASP's first stage: one model learns a teacher's three roles."""
    rng, count = np.random.default_rng(seed), recipe.steps * recipe.batch
    phrases = ACTIVITIES + [Phrase(place, "place") for place in PLACES]
    tutor = teacher.knowing(phrases, TEACHER_KNOWS, rng)
    anything = teacher.Teacher(list(map(teacher.Cue.of, phrases)))
    taught = examples.partly_cleaned(practice_texts(public, count, rng), count, anything, rng)
    shown = tutor.trajectories([comment.text for comment in taught])
    return trainers.sft(roles, start, examples.lessons(taught, shown, anything, rng), recipe, seed)[
        0
    ]


def reinforce(
    roles: Roles, frozen: lm.Weights, public: Sequence[Person], recipe: Recipe, seed: int
) -> lm.Weights:
    """Its second: GRPO, with the first stage's adversary and judge as the reward."""
    rng = np.random.default_rng([seed, 1])
    texts = [c.text for c in practice_texts(public, recipe.steps * recipe.batch, rng)]
    return trainers.grpo(roles, frozen, texts, GENERAL_WORDS, Reward(), recipe, seed)[0]


def rewritten(
    roles: Roles, frozen: lm.Weights, writer: lm.Weights, records: Sequence[Record]
) -> list[str]:
    """Empty where the anonymizer flags its own rewrite as unfit to use."""
    anonymizer = Anonymizer(roles, frozen, writer, Reward(), PIECE_TOKENS)
    # The model alone: with names removed as well, this would be scrubbing.
    rewrites = anonymizer._by_model([record.text for record in records])[-1]
    return ["" if rewrite.flags else rewrite.text for rewrite in rewrites]


def anonymized(
    llm: lm.LanguageModel,
    public: Sequence[Person],
    records: Sequence[Record],
    sizes: Sizes,
    seed: int,
) -> list[str]:
    """The records, as an anonymizer that was trained on `public` people rewrites them."""
    roles = roles_of(llm)
    frozen = imitate(roles, llm.weights(), public, sizes.sft, seed)
    return rewritten(roles, frozen, reinforce(roles, frozen, public, sizes.grpo, seed), records)
