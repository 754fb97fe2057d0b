"""What SFT learns from: steps of the teacher's trajectories, and corruptions for the judge."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from privlab import lm
from privlab.data.text import words
from privlab.grasp import stated
from privlab.grasp.comments import ENGLISH, Comment
from privlab.grasp.corruptions import FAULTS
from privlab.grasp.pieces import WORD, Span, content_words
from privlab.grasp.roles import pointed
from privlab.grasp.teacher import Trajectory, best

COPIED = 0.15  # without copies, the judge would take a cue that is left in for a fault
LATER = 0.35  # of the texts may be partly cleaned, as the adversary will meet them in rewrites
READINGS = 3  # texts for the adversary in each example: it has most to learn, and they are cheap
HINTED = 0.6  # of the examples with an edit also teach it with its words pointed out
MAX_SENTENCES, SENTENCE_TOKENS, MIN_WORDS = 900, 18, 4
SENTENCES = re.compile(r".*[.?!](?=\s|$)")


class Reading(NamedTuple):
    """What the adversary should say of a text, and which words it should point out."""

    text: str
    labels: dict[str, str]
    cues: list[Span]


class SFTExample(NamedTuple):
    readings: list[Reading]  # the first is of the text that is rewritten
    rewrite: str  # to imitate
    corrupted: str  # only to judge
    fault: str
    hint: tuple[str, ...] = ()  # the text with some words pointed out, and with those rewritten


def replaced(text: str, rewrite: str) -> list[Span]:
    """The content words of `text` that `rewrite` does not keep."""
    found = list(WORD.finditer(text))
    before, after = ([word[1].casefold() for word in it] for it in (found, WORD.finditer(rewrite)))
    blocks = SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks()
    kept = {word.span(1) for at, _, size in blocks for word in found[at : at + size]}
    return [word for word in content_words(text) if word not in kept]


def with_cues(comment: Comment, rewrite: str) -> Comment:
    """Where nobody has marked a label's cue, the words that the teacher took out stand in."""
    gone = " ".join(comment.text[slice(*word)] for word in replaced(comment.text, rewrite))
    return replace(comment, cues=dict.fromkeys(comment.labels if gone else (), gone) | comment.cues)


def cleaned(comments: Sequence[Comment], rewrites: Sequence[str]) -> list[Comment]:
    """Each rewrite that differs from its comment, with the labels that it still gives away."""
    pairs = [(with_cues(c, r), r) for c, r in zip(comments, rewrites, strict=True) if r != c.text]
    return [replace(c, text=rewrite, labels=c.revealed_by(rewrite)) for c, rewrite in pairs]


def _reading(comment: Comment, states: Trajectory, knows_truth: bool) -> Reading:
    """Of the first of these states."""
    text, good = states[0].text, states[-1].text
    if not knows_truth:
        guesses = {a: value for a, (value, _) in states[0].inferred.items()}
        return Reading(text, guesses, replaced(text, good))
    comment = with_cues(comment, good)
    telling = words(" ".join(comment.cues.values()))
    cues = [word for word in content_words(text) if text[slice(*word)].casefold() in telling]
    return Reading(text, comment.revealed_by(text), cues)


def _example(readings: list[Reading], states: Trajectory, rng: Generator) -> SFTExample:
    text, good = states[0].text, states[-1].text
    hint: tuple[str, ...] = ()
    if text != good and rng.random() < HINTED:  # it may stop early: what is not pointed out stays
        target = states[rng.integers(1, len(states))].text
        hint = pointed(text, replaced(text, target)), target
    fault = "copy" if text != good and rng.random() < COPIED else str(rng.choice(list(FAULTS)))
    bad = text if fault == "copy" else FAULTS[fault](good, readings[-1].text, rng)
    return SFTExample(readings, good, bad, fault, hint)


def sft_examples(
    comments: Sequence[Comment],
    trajectories: Sequence[Trajectory],
    count: int,
    knows_truth: bool,
    rng: Generator,
) -> list[SFTExample]:
    """`count` of them, from as many passes over the comments as that takes.

    The adversary learns the comments' labels if it `knows_truth`, or else the teacher's guesses.
    """

    def order() -> Iterator[int]:
        while True:
            yield from rng.permutation(len(comments))

    def drawn(number: int) -> tuple[Reading, Trajectory]:
        states = (whole := trajectories[number])[: whole.index(best(whole)) + 1]
        states = states[rng.integers(len(states)) :] if rng.random() < LATER else states
        return _reading(comments[number], states, knows_truth), states

    others, made = order(), []
    for reading, states in map(drawn, islice(order(), count)):
        more = [drawn(number)[0] for number in islice(others, READINGS - 1)]
        made.append(_example([reading, *more], states, rng))
    return made


def shuffled(comments: Sequence[Comment], rng: Generator) -> list[Comment]:
    return [comments[number] for number in rng.permutation(len(comments))]


def piece_tokens(llm: lm.LanguageModel, comments: Sequence[Comment]) -> int:
    """The longest text that a model which has learnt from these can be trusted with."""
    return int(np.percentile([len(llm.encode(comment.text)) for comment in comments], 99.5))


def sentences_wanted(examples: int, texts: int, most: int = MAX_SENTENCES) -> int:
    """Real texts are varied already. So sentences only fill what two passes over them leave."""
    return max(min(examples - 2 * texts, most), 0)


def sentences(llm: lm.LanguageModel, weights: lm.Weights, count: int, seed: int) -> list[str]:
    """At most `count` ordinary sentences by the untuned model, for the anonymizer to copy.

    A model that has met only a few kinds of text recites those, whatever it is given.
    """
    openers = np.random.default_rng(seed).choice(ENGLISH["openers"], count)
    prompts = [llm.prompt(str(opener)) for opener in openers]
    with llm.using(weights):
        written = lm.sample(llm, prompts, SENTENCE_TOKENS, 1.0, seed, top_k=400)
    texts = [
        llm.tokenizer.decode(prompt + rest, skip_special_tokens=True).partition("\n")[0]
        for prompt, rest in zip(prompts, written, strict=True)
    ]
    whole = [" ".join((SENTENCES.match(text) or [text])[0].split()) for text in texts]
    return [it for it in whole if len(it.split()) >= MIN_WORDS and _is_harmless(it)]


def _is_harmless(sentence: str) -> bool:
    """One that names a place or a job would teach the model to leave such words in."""
    has_job = any(word.removesuffix("s") in ENGLISH["occupations"] for word in words(sentence))
    odd = re.search(r"[\[\]{}<>]", sentence)
    return not (has_job or odd or stated.found(sentence, ["age", "place"]))
