"""Ordinary sentences, written by the untuned model, so that the anonymizer learns to copy anything.

A model that has met only the forum's frames recites those, whatever it is given.
"""

import re
from collections.abc import Sequence

import numpy as np

from privlab import lm
from privlab.grasp.lesson.comments import Comment
from privlab.grasp.lesson.forum import WORDS, Phrase

TOKENS, FEWEST_WORDS = 24, 4
SENTENCES = re.compile(r".*[.?!](?=\s|$)")
LINKS = {"activity": "after", "place": "near", "person": "with", "thing": "with"}
WITH_A_PHRASE = 0.6


def sentences(llm: lm.LanguageModel, start: lm.Weights, count: int, seed: int) -> list[str]:
    """At most `count`. Each ends at a full stop, if its sample has one."""
    llm.set_weights(start)
    openers = np.random.default_rng(seed).choice(WORDS["openers"], count)
    prompts = [llm.prompt(str(opener)) for opener in openers]
    written = lm.sample(llm, prompts, TOKENS, 1.0, seed, top_k=1000)
    texts = [
        llm.tokenizer.decode(prompt + rest, skip_special_tokens=True).partition("\n")[0]
        for prompt, rest in zip(prompts, written, strict=True)
    ]
    whole = [(SENTENCES.match(text) or [text])[0].split() for text in texts]
    return [" ".join(words) for words in whole if len(words) >= FEWEST_WORDS]


def with_phrases(
    texts: Sequence[str], phrases: Sequence[Phrase], rng: np.random.Generator
) -> list[Comment]:
    """With one of the forum's phrases put into some, so that a cue is a cue in any company."""
    made = []
    for text in texts:
        if not phrases or rng.random() > WITH_A_PHRASE:
            made.append(Comment(text))
            continue
        words, phrase = text.split(), phrases[int(rng.integers(len(phrases)))]
        link = [LINKS[phrase.slot]] * int(rng.integers(2))
        words.insert(rng.integers(1, len(words)), " ".join([*link, phrase.words]))
        labels = {phrase.attribute: phrase.value} if phrase.attribute else {}
        made.append(Comment(" ".join(words), "", labels, dict.fromkeys(labels, phrase.words)))
    return made
