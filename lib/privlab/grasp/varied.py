"""Ordinary sentences, written by the untuned model, so that the anonymizer learns to copy anything.

A model that has met only the forum's frames recites those, whatever it is given.
"""

import re
from collections.abc import Sequence

import numpy as np

from privlab import lm
from privlab.data.phrases import WORDS, Phrase
from privlab.grasp.comments import Comment

TOKENS, FEWEST_WORDS = 16, 4
SENTENCES = re.compile(r".*[.?!](?=\s|$)")
LINKS = {"activity": "after", "place": "near", "person": "with", "thing": "with"}
MOST_PHRASES = 4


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
    """With some of the forum's phrases put in, so that a cue is a cue in any company.

    To find its place again after replacing a phrase is the hardest part of copying.
    """
    made = []
    for text in texts:
        words = text.split()
        cues: dict[str, Phrase] = {}
        for number in rng.permutation(len(phrases))[: rng.integers(MOST_PHRASES + 1)]:
            if (phrase := phrases[number]).attribute not in cues:
                link = [LINKS[phrase.slot]] * int(rng.integers(2))
                words.insert(rng.integers(1, len(words)), " ".join([*link, phrase.words]))
                cues |= {phrase.attribute: phrase} if phrase.attribute else {}
        labels = {attribute: cue.value for attribute, cue in cues.items()}
        made.append(Comment(" ".join(words), "", labels, {a: cue.words for a, cue in cues.items()}))
    return made
