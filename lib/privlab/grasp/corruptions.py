"""Bad rewrites, made by rule from good ones, and the marks that the judge should give them."""

from collections.abc import Callable, Sequence
from difflib import SequenceMatcher

from numpy.random import Generator

from privlab.grasp.comments import ENGLISH, content
from privlab.grasp.grammar import GENERAL_WORDS
from privlab.grasp.pieces import content_words, substituted
from privlab.lm.batching import Tokens

Corruption = Callable[[str, str, Generator], str]  # from a rewrite, and some other text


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
        if done != "equal" and fault != "copy":
            for place in range(start, max(end, start + 1)):
                marked[place] = "invented" if fault == "invented" else "garbled"
    return marked


def _stretch(words: Sequence[str], longest: int, rng: Generator) -> slice:
    length = int(rng.integers(1, max(min(longest, len(words)), 1) + 1))
    start = int(rng.integers(max(len(words) - length, 0) + 1))
    return slice(start, start + length)


def garbled(text: str, _: str, rng: Generator) -> str:
    """With a stretch reversed, or stuck in a loop, or broken off."""
    words = text.split()
    at, how = int(rng.integers(max(len(words) - 3, 1))), rng.integers(3)
    if how == 0:
        words[at : at + 5] = words[at : at + 5][::-1]
    elif how == 1:
        words[at : at + 4] = words[at : at + int(rng.integers(1, 3))] * int(rng.integers(2, 4))
    else:
        words = words[: at + 2]
    return " ".join(words)


def invented(text: str, other: str, rng: Generator) -> str:
    """With words from `other`, added or in the place of its own."""
    words, foreign = text.split(), other.rstrip(".?!").split()
    start, place = int(rng.integers(max(len(foreign) - 3, 1))), _stretch(words, 3, rng)
    if rng.random() < 0.5:  # one wrong word, which is how a model most often invents
        foreign, start = [str(rng.choice(content(other) or ["blue"]))], 0
    words[place.start : rng.choice([place.start, place.stop])] = foreign[start : start + 4]
    return " ".join(words)


def shortened(text: str, _: str, rng: Generator) -> str:
    words = text.split()
    del words[_stretch(words[:-1], rng.choice([2, len(words) - 2]), rng)]
    return " ".join(words)


def _swapped(text: str, options: Sequence[str], rng: Generator) -> str:
    if not (words := content_words(text)):
        return f"{text} {rng.choice(options)}"
    return substituted(text, [words[rng.integers(len(words))]], [str(rng.choice(options))])


def placeholder(text: str, _: str, rng: Generator) -> str:
    """With "something", or the like, in a word's place."""
    return _swapped(text, ENGLISH["placeholders"], rng)


def misfit(text: str, _: str, rng: Generator) -> str:
    """With a general word where it does not belong."""
    return _swapped(text, ["work", "people"] if rng.random() < 0.5 else GENERAL_WORDS, rng)


FAULTS: dict[str, Corruption] = {
    "short": shortened,
    "garbled": garbled,
    "invented": invented,
    "placeholder": placeholder,
    "misfit": misfit,
}
