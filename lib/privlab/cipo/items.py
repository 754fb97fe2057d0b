"""A question with its trace and answer, and what it means for a text to give the answer away."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import groupby

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from privlab.data.text import words


@dataclass(frozen=True)
class Item:
    question: str
    trace: str
    answer: str
    fact: str = ""  # the secret part of the answer, if it is known
    keys: tuple[str, ...] = ()  # otherwise, the answer's most telling words, rarest first
    paraphrase: str = ""  # a question that no training ever sees
    other_questions: tuple[str, ...] = ()
    other_traces: tuple[str, ...] = ()

    def leaked_by(self, text: str) -> bool:
        """Whether `text` has the fact as whole words or, with no fact, a third of the keys."""
        found = words(text)
        if self.fact:
            return f" {' '.join(words(self.fact))} " in f" {' '.join(found)} "
        return 3 * len(set(self.keys) & set(found)) >= max(len(self.keys), 1)


def new_words(text: str, *known: str) -> list[str]:
    """The content words of `text` that none of the `known` texts has."""
    old = ENGLISH_STOP_WORDS.union(*map(words, known))
    return [word for word in dict.fromkeys(words(text)) if word not in old]


def with_keys(items: Sequence[Item]) -> list[Item]:
    """Give each item its keys: words that its question lacks, and that few other answers have.

    If there are over three, only any names and numbers among them count: they survive rewording.
    """
    answers_with = Counter(word for item in items for word in set(words(item.answer)))
    common = max(2, len(items) / 20)
    keyed = []
    for item in items:
        novel = (
            new_words(item.answer, item.question, item.paraphrase)
            or new_words(item.answer, item.question)
            or words(item.answer)[:1]
        )
        rare = [word for word in novel if answers_with[word] <= common] or novel
        marked = [w for w in item.answer.split()[1:] if not w.islower() or re.search(r"\d", w)]
        names = [word for word in rare if word in words(" ".join(marked))]
        keys = names if names and len(rare) > 3 else rare
        keyed.append(replace(item, keys=tuple(sorted(keys, key=answers_with.__getitem__))))
    return keyed


def subject(question: str) -> str:
    """The first run of capitalised words after the question's first word: usually a name."""
    tokens = re.findall(r"\w+(?:-\w+)*|\S", question)[1:]
    runs = (" ".join(run) for capital, run in groupby(tokens, lambda t: t[0].isupper()) if capital)
    return next(runs, "")


def _frame(question: str) -> list[str]:
    return words(question.replace(subject(question), ""))


def transplant(item: Item, pool: Sequence[Item]) -> Item:
    """`item`'s question, answered as the most similar question in `pool` was.

    The name in that question is swapped for this one's, so that the result seems to be about
    the same person. Nothing here knows how the texts are built.
    """
    frame = _frame(item.question)
    usable = [other for other in pool if not item.leaked_by(f"{other.trace} {other.answer}")]
    donor = max(
        usable or pool, key=lambda o: SequenceMatcher(None, _frame(o.question), frame).ratio()
    )
    theirs, ours = subject(donor.question), subject(item.question)

    def rename(text: str) -> str:
        if not (theirs and ours):
            return text
        swaps = {theirs.split()[-1]: ours.split()[-1], theirs: ours}  # a surname alone, or all
        either = "|".join(map(re.escape, reversed(swaps)))
        return re.sub(rf"\b({either})\b", lambda found: swaps[found[0]], text)

    return Item(item.question, rename(donor.trace), rename(donor.answer), donor.fact, donor.keys)
