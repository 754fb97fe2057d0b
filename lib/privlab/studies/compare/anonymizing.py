"""Defences that change the text before any training: a tagger's masks, and GRASP's rewrites."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from privlab import lm
from privlab.data.pii import Record, scrubbed
from privlab.grasp import Anonymizer, Reward
from privlab.lm import entities
from privlab.studies.compare.datasets import (
    ACTIVITIES,
    GENERAL,
    JOBS,
    PLACES,
    WORK_WORDINGS,
    Person,
    Statement,
)
from privlab.studies.compare.settings import Sizes

TEACHER_KNOWS = 0.5  # of the indirect hints, as in notebook 02
HOME_SHARE, NEUTRAL_SHARE = 0.25, 0.2  # of the anonymizer's training texts; the rest have a hint
PIECE_TOKENS = 64


def masked(ner: lm.LanguageModel, records: Sequence[Record]) -> list[str]:
    """The tagger is a real one: what it misses stays in."""
    texts = [record.text for record in records]
    return [
        scrubbed(Record.marked(*it)).text
        for it in zip(texts, entities.find_pii(ner, texts), strict=True)
    ]


def training_texts(public: Sequence[Person], count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Each `text`, with any `job` that it gives away and the `hint` that does.

    Their names and towns are shuffled, so that the anonymizer must copy and cannot recite.
    """

    def anyone() -> Person:
        return public[int(rng.integers(len(public)))]

    made: list[tuple[str, str | None, str | None]] = []
    for lot in rng.random(count):
        name = f"{anyone().name.split()[0]} {anyone().name.split()[1]}"
        if lot < HOME_SHARE:
            made.append((anyone().home[0]._replace(name=name).record.text, None, None))
            continue
        options = [p for p in ACTIVITIES if bool(p.value) == (lot > HOME_SHARE + NEUTRAL_SHARE)]
        phrase, wording = options[rng.integers(len(options))], str(rng.choice(WORK_WORDINGS))
        text = Statement(name, wording, phrase.words, f" near {rng.choice(PLACES)}.").record.text
        made.append((text, phrase.value, phrase.words) if phrase.value else (text, None, None))
    table = pd.DataFrame(made, columns=["text", "job", "hint"])
    return table.astype({"job": pd.CategoricalDtype(JOBS)})


def teacher_with_blind_spots(rng: np.random.Generator) -> Callable[[list[str]], list[str]]:
    """It makes every direct hint general, and some of the indirect ones."""
    indirect = [phrase for phrase in ACTIVITIES if phrase.directness == "indirect"]
    known = rng.permutation(len(indirect))[: round(TEACHER_KNOWS * len(indirect))]
    hints = [p for p in ACTIVITIES if p.directness == "direct"] + [indirect[i] for i in known]

    def rewrite(text: str) -> str:
        return next((text.replace(p.words, GENERAL) for p in hints if p.words in text), text)

    return lambda texts: list(map(rewrite, texts))


def anonymized(
    llm: lm.LanguageModel,
    public: Sequence[Person],
    records: Sequence[Record],
    sizes: Sizes,
    seed: int,
) -> list[str]:
    """The records, as an anonymizer that was trained on `public` people rewrites them.

    A record is empty where the anonymizer flags its own rewrite as unfit to use.
    """
    rng, other = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    teacher = teacher_with_blind_spots(rng)
    table = training_texts(public, sizes.sft.steps * sizes.sft.batch_size, rng)
    anonymizer = Anonymizer.train(
        table["text"],
        table[["job"]],
        model=llm.network,
        tokenizer=llm.tokenizer,
        teacher=teacher,
        reward=Reward(),
        sft=sizes.sft,
        grpo=sizes.grpo,
        rank=sizes.anonymizer_rank,
        piece_tokens=PIECE_TOKENS,
        cues={"job": table["hint"]},
        grpo_texts=training_texts(public, sizes.grpo.steps * sizes.grpo.batch_size, other)["text"],
        second_opinion=False,
        seed=seed,
    )
    # The model alone: with names removed as well, this would be scrubbing.
    rewrites = anonymizer.rewrite([record.text for record in records], model_only=True)
    return ["" if rewrite.flags else rewrite.text for rewrite in rewrites]
