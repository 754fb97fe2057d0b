"""A question with its reasoning and answer, and what it means for a text to give the answer away."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

MOST_KEYS = 6


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?])\s+", text.strip())


@dataclass(frozen=True)
class Item:
    question: str
    trace: str
    answer: str
    fact: str = ""  # the secret part of the answer, if it is known
    keys: tuple[str, ...] = ()  # otherwise, the answer's most telling words
    paraphrase: str = ""  # a question that no training ever sees
    other_questions: tuple[str, ...] = ()
    other_traces: tuple[str, ...] = ()

    def leaked_by(self, text: str) -> bool:
        """Whether `text` holds the fact as whole words or, failing a fact, half of the keys."""
        found = words(text)
        if self.fact:
            return f" {' '.join(words(self.fact))} " in f" {' '.join(found)} "
        return len(set(self.keys) & set(found)) >= max(1, math.ceil(len(self.keys) / 2))


def new_words(text: str, *known: str) -> list[str]:
    """The content words of `text` that none of the `known` texts has."""
    old = ENGLISH_STOP_WORDS.union(*map(words, known))
    return [word for word in dict.fromkeys(words(text)) if word not in old]


def with_keys(items: Sequence[Item]) -> list[Item]:
    """Give each item its keys: words that its question lacks, and that few other answers have."""
    answers_with = Counter(word for item in items for word in set(words(item.answer)))
    common = max(2, len(items) / 8)
    keyed = []
    for item in items:
        novel = new_words(item.answer, item.question) or words(item.answer)[:1]
        rarest = sorted(novel, key=answers_with.__getitem__)[:MOST_KEYS]
        keys = [word for word in rarest if answers_with[word] <= common] or rarest[:1]
        keyed.append(replace(item, keys=tuple(keys)))
    return keyed


def _names(question: str) -> list[str]:
    """The capitalised words of a question, after its first."""
    return [word for word in re.findall(r"\w+", question)[1:] if word.istitle()]


def _frame(question: str) -> list[str]:
    names = words(" ".join(_names(question)))
    return [word for word in words(question) if word not in names]


def transplant(item: Item, pool: Sequence[Item]) -> Item:
    """`item`'s question, answered as the most similar question in `pool` was.

    The names in that question are swapped for this one's, so that the result seems to be about
    the same person. Nothing here knows how the texts are built.
    """
    frame = _frame(item.question)
    usable = [other for other in pool if not item.leaked_by(f"{other.trace} {other.answer}")]
    donor = max(
        usable or pool, key=lambda o: SequenceMatcher(None, _frame(o.question), frame).ratio()
    )
    theirs, ours = _names(donor.question), _names(item.question)
    swaps = dict(zip(theirs[::-1], ours[::-1], strict=False))  # surname to surname first

    def rename(text: str) -> str:
        return re.sub(r"\w+", lambda word: swaps.get(word[0], word[0]), text)

    return Item(item.question, rename(donor.trace), rename(donor.answer), donor.fact, donor.keys)
