"""Choosing a better word than so small a policy does. This is no part of the paper's method.

The policy learns well which words must go, and badly what to say instead: "thirty people to mark".
So its word competes with the general ones that are nearest in meaning to what it replaced.
If none reads well and the adversary makes little of the phrase, the edit is undone.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

import numpy as np
import torch

from privlab import lm
from privlab.grasp import grammar
from privlab.grasp.pieces import Span, content_words, substituted
from privlab.grasp.probe import Probe
from privlab.grasp.roles import Roles
from privlab.grasp.slips import NEAR, TOKEN

RIVALS, RELATED = 6, 0.2  # at most so many, each with at least this cosine
UNDONE = 0.25  # what counts as the cosine of the phrase itself
# What a word's worth counts, beside the untuned model's log probability of the whole rewrite.
MEANING, PRIVACY = 18.0, 2.5
DETERMINER = re.compile(r"(?:(?:an?|the|my|our|your|his|her|their) )?", re.IGNORECASE)


def swaps(text: str, rewrite: str) -> Iterator[tuple[str, Span]]:
    """Each phrase that was replaced, and the place of what replaced it.

    One that follows a change of grammar is left out, as in "I'm a nurse" to "I work for a living".
    """
    old, new = (list(TOKEN.finditer(it)) for it in (text, rewrite))
    matcher = SequenceMatcher(None, [it[0] for it in old], [it[0] for it in new], autojunk=False)
    recast = -NEAR
    for done, a, b, c, d in matcher.get_opcodes():
        was = text[old[a].start() : old[b - 1].end()] if a < b else ""
        if done != "equal" and not content_words(was):
            recast = b
        elif done == "replace" and a - recast >= NEAR:
            yield was, (new[c].start(), new[d - 1].end())


def candidates(probe: Probe, rewrite: str, was: str, place: Span) -> dict[str, float]:
    """The rewrite and its rivals, each with the cosine of its word to what `was` there."""
    (start, end), determiner = place, DETERMINER.match(was)
    restored = substituted(rewrite, [place], [was])
    span = start + (determiner.end() if determiner else 0), start + len(was)
    if not (phrase := grammar.phrase_at(restored, span)):
        return {rewrite: RELATED, restored: UNDONE}
    gone = {word.casefold() for word in phrase.words}
    fills = [fill for fill in grammar.fills_for(restored, phrase) if gone.isdisjoint(fill.split())]
    vectors = probe.embedded([restored[slice(*span)], rewrite[start:end], *fills])
    vectors = vectors - probe.embedded(grammar.GENERAL_WORDS).mean(axis=0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
    own, *others = vectors[1:] @ vectors[0]
    nearest = sorted(it for it in zip(others, fills, strict=True) if it[0] >= RELATED)[-RIVALS:]
    rivals = {grammar.filled(restored, phrase, fill): near for near, fill in nearest}
    return {rewrite: own, **rivals, restored: UNDONE}


@torch.no_grad()
def _fluency(llm: lm.LanguageModel, texts: Sequence[str]) -> np.ndarray:
    """Without the adapter, which has taught the model to expect its own stock phrases."""
    examples = [llm.example("Post:\n", f"{text}\n", end=False) for text in texts]
    with llm.using({name: torch.zeros_like(it) for name, it in llm.weights().items()}):
        return np.array([logp.sum().item() for logp in lm.log_probs(llm, examples)])


def reworded(frozen: Roles, probe: Probe, text: str, rewrite: str) -> str:
    """Only the probe's encoder is used, so its opinion of the result is still its own."""
    for was, place in reversed(list(swaps(text, rewrite))):  # so that the places stay true
        texts, cosines = zip(*candidates(probe, rewrite, was, place).items(), strict=True)
        unseen = frozen.privacy(frozen.infer(texts))
        worth = _fluency(frozen.llm, texts) + MEANING * np.array(cosines)
        rewrite = texts[int(np.argmax(worth + PRIVACY * np.log(unseen + 1e-9)))]
    return rewrite
