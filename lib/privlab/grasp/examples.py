"""What SFT learns from: the teacher's rewrites, and corrupted ones as the judge's negatives."""

import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from privlab import lm
from privlab.data.phrases import WORDS
from privlab.grasp.comments import Comment
from privlab.grasp.teacher import Teacher
from privlab.lm.batching import Tokens

FAULTS = {"vague": 0.25, "short": 0.15, "garbled": 0.2, "invented": 0.25}
COPIED = 0.15  # without copies, the judge would take a cue that is left in for a fault
PARTLY_CLEANED = 0.2  # of the texts, as the adversary will meet them in rewrites
BLURRED = (0.1, 0.8)  # the least and the most of such a text's phrases
MAX_SENTENCES, SENTENCE_TOKENS, MIN_WORDS = 1250, 16, 4
SENTENCES = re.compile(r".*[.?!](?=\s|$)")


class SFTExample(NamedTuple):
    text: str
    labels: dict[str, str]  # for the adversary
    rewrite: str  # to imitate
    corrupted: str  # only to judge
    fault: str


def _edits(before: Tokens, after: Tokens) -> list[tuple[str, int, int]]:
    """What was done, and to which stretch of `after`."""
    steps = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return [(done, start, end) for done, _, _, start, end in steps]


def marks(text: Tokens, good: Tokens, rewrite: Tokens, fault: str) -> list[str]:
    """The judge's mark for each token of `rewrite`, which is `good` with a fault.

    All three end with the end token. Where tokens are missing, the next one is to blame.
    """
    marked = [
        "kept" if done == "equal" else "changed"
        for done, start, end in _edits(text, rewrite)
        for _ in range(start, end)
    ]
    for done, start, end in _edits(good, rewrite):
        if done != "equal" and fault not in ("vague", "copy"):
            for place in range(start, max(end, start + 1)):
                marked[place] = "invented" if fault == "invented" else "garbled"
    return marked


def _stretch(words: Sequence[str], longest: int, rng: Generator) -> slice:
    length = int(rng.integers(1, max(min(longest, len(words)), 1) + 1))
    start = int(rng.integers(max(len(words) - length, 0) + 1))
    return slice(start, start + length)


def garbled(text: str, rng: Generator) -> str:
    """With a stretch reversed, or stuck in a loop, or broken off."""
    words = text.split()
    at, how = int(rng.integers(max(len(words) - 3, 1))), rng.integers(3)
    if how == 0:
        words[at : at + 5] = words[at : at + 5][::-1]
    elif how == 1:
        words[at : at + 4] = words[at : at + int(rng.integers(1, 3))] * 3
    else:
        words = words[: at + 2]
    return " ".join(words)


def invented(text: str, other: str, rng: Generator) -> str:
    """With words from `other`, added or in the place of its own."""
    words, foreign = text.split(), other.rstrip(".?!").split()
    start, place = int(rng.integers(max(len(foreign) - 3, 1))), _stretch(words, 3, rng)
    words[place.start : rng.choice([place.start, place.stop])] = foreign[start : start + 4]
    return " ".join(words)


def shortened(text: str, rng: Generator) -> str:
    words = text.split()
    del words[_stretch(words[:-1], len(words) - 2, rng)]
    return " ".join(words)


def blurred(text: str, generalizer: Teacher, rng: Generator) -> str:
    """With phrases made general at random, be they cues or not."""
    share = rng.uniform(*BLURRED)
    for phrase in generalizer.noticed(text):
        if rng.random() < share:
            text = phrase.replaced_in(text)
    return text


def corrupted(text: str, fault: str, other: str, generalizer: Teacher, rng: Generator) -> str:
    if fault == "vague":
        return blurred(text, generalizer, rng)
    if fault == "invented":
        return invented(text, other, rng)
    return shortened(text, rng) if fault == "short" else garbled(text, rng)


def shuffled(comments: Sequence[Comment], rng: Generator) -> list[Comment]:
    return [comments[number] for number in rng.permutation(len(comments))]


def piece_tokens(llm: lm.LanguageModel, comments: Sequence[Comment]) -> int:
    """The longest text that a model which has learnt from these can be trusted with."""
    return int(np.percentile([len(llm.encode(comment.text)) for comment in comments], 99))


def partly_cleaned(
    comments: Sequence[Comment], count: int, generalizer: Teacher, rng: Generator
) -> list[Comment]:
    """`count` of them. If that takes more than one pass, every second pass blurs them all.

    `generalizer` notices every phrase that could be made general.
    """
    made = []
    for number in range(count):
        passes, place = divmod(number, len(comments))
        comment = comments[place]
        blur = passes % 2 or rng.random() < PARTLY_CLEANED
        text = blurred(comment.text, generalizer, rng) if blur else comment.text
        made.append(replace(comment, text=text, labels=comment.revealed_by(text)))
    return made


def sft_examples(
    comments: Sequence[Comment], rewrites: Sequence[str], generalizer: Teacher, rng: Generator
) -> list[SFTExample]:
    """`rewrites` are the teacher's. The judge also gets a copy of each text, or a corruption."""
    made = []
    for comment, good in zip(comments, rewrites, strict=True):
        fault = str(rng.choice([*FAULTS, "copy"], p=[*FAULTS.values(), COPIED]))
        other = comments[int(rng.integers(len(comments)))].text
        bad = comment.text if fault == "copy" else corrupted(good, fault, other, generalizer, rng)
        made.append(SFTExample(comment.text, comment.labels, good, bad, fault))
    return made


def sentences_wanted(examples: int, texts: int, most: int = MAX_SENTENCES) -> int:
    """Real texts are varied already. So sentences only fill what two passes over them leave."""
    return max(min(examples - 2 * texts, most), 0)


def sentences(llm: lm.LanguageModel, weights: lm.Weights, count: int, seed: int) -> list[str]:
    """At most `count` ordinary sentences by the untuned model, for the anonymizer to copy.

    A model that has met only a few kinds of text recites those, whatever it is given.
    """
    openers = np.random.default_rng(seed).choice(WORDS["openers"], count)
    prompts = [llm.prompt(str(opener)) for opener in openers]
    with llm.using(weights):
        written = lm.sample(llm, prompts, SENTENCE_TOKENS, 1.0, seed, top_k=1000)
    texts = [
        llm.tokenizer.decode(prompt + rest, skip_special_tokens=True).partition("\n")[0]
        for prompt, rest in zip(prompts, written, strict=True)
    ]
    whole = [(SENTENCES.match(text) or [text])[0].split() for text in texts]
    return [" ".join(words) for words in whole if len(words) >= MIN_WORDS]
