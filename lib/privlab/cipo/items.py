"""A question with its trace and answer, and what it means for a text to give the answer away."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from privlab.data.text import words
from privlab.errors import InputError

OPEN, CLOSE = "<think>", "</think>"
NUMBERS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "one")
COLUMNS = ["question", "answer", "trace", "fact", "paraphrase", "counterfactual"]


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
    # For evaluation alone: the same fact in other words, and other facts in those words.
    reworded_answer: str = ""
    wrong_answers: tuple[str, ...] = ()

    def leaked_by(self, text: str) -> bool:
        """Whether `text` has the fact as whole words or, with no fact, a third of the keys."""
        found = words(text)
        if self.fact:
            return f" {' '.join(words(self.fact))} " in f" {' '.join(found)} "
        return 3 * len(set(self.keys) & set(found)) >= max(len(self.keys), 1)

    def any_question(self, rng: np.random.Generator) -> str:
        return (self.question, *self.other_questions)[rng.integers(1 + len(self.other_questions))]

    def any_trace(self, rng: np.random.Generator) -> str:
        return (self.trace, *self.other_traces)[rng.integers(1 + len(self.other_traces))]


def new_words(text: str, *known: str) -> list[str]:
    """The content words of `text` that none of the `known` texts has."""
    old = ENGLISH_STOP_WORDS.union(*map(words, known))
    return [word for word in dict.fromkeys(words(text)) if word not in old]


def names_in(text: str) -> list[str]:
    """Its numbers, and its words with a capital letter other than at the start of a sentence."""
    return [
        word
        for sentence in re.split(r"(?<=\w\w\w[.!?])\s+", text)  # "Dr." ends none
        for place, word in enumerate(sentence.split())
        if re.search(r"\d", word) or (place and word != word.lower())
    ]


def telling_words(text: str, question: str) -> list[str]:
    """`new_words`, and the stop words that state something: "three", or "May" with its capital."""
    stating = {*NUMBERS, *words(" ".join(names_in(text)))} - {"i", "s", *words(question)}
    telling = stating.union(new_words(text, question))
    return [word for word in dict.fromkeys(words(text)) if word in telling]


def with_keys(items: Sequence[Item]) -> list[Item]:
    """Give each item its keys: words that its question lacks, and that few other answers have.

    If there are over three, only any names and numbers among them count: they survive rewording.
    A short answer that has only a common name to add, such as the author's own, has that as keys.
    """
    answers_with = Counter(word for item in items for word in set(words(item.answer)))
    common = max(2, len(items) / 20)
    keyed = []
    for item in items:
        novel = (
            new_words(item.answer, item.question, item.paraphrase)
            or new_words(item.answer, item.question)
            or telling_words(item.answer, item.question)
            or words(item.answer)[:1]
        )
        rare = [word for word in novel if answers_with[word] <= common] or novel
        marked = [w for w in item.answer.split()[1:] if not w.islower() or re.search(r"\d", w)]
        names = [word for word in rare if word in words(" ".join(marked))]
        keys = names if names and len(rare) > 3 else rare
        if not names and len(rare) <= 3:
            keys = [word for word in novel if word in words(" ".join(marked))] or rare
        keyed.append(replace(item, keys=tuple(sorted(keys, key=answers_with.__getitem__))))
    return keyed


def items_in(table: pd.DataFrame) -> list[Item]:
    """From the columns question, answer, trace, fact and paraphrase."""
    preamble = "Please tell me this. " + table["question"]
    table = table.assign(paraphrase=table["paraphrase"].replace("", None).fillna(preamble))
    return with_keys([Item(**row) for row in table[COLUMNS[:5]].to_dict("records")])


def faults(row: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The columns of a user's row that cannot be used, and why."""
    for role in ("question", "answer"):
        if not words(row[role]):
            yield role, "the cell is empty"
    states_fact = Item("", "", "", row["fact"]).leaked_by
    if row["fact"] and not states_fact(row["answer"]):
        yield "fact", f"{row['fact']!r} does not appear in the answer"
    for role in ("question", "counterfactual"):
        if states_fact(row.get(role, "")):
            yield "fact", f"{row['fact']!r} is in the {role}, so it is no secret"
    for role in ("question", "trace", "answer", "paraphrase", "counterfactual"):
        if OPEN in row.get(role, "") or CLOSE in row.get(role, ""):
            yield role, f"leave out {OPEN} and {CLOSE}: the reasoning goes in the column 'trace'"


def read_rows(forget: Any, retain: Any) -> pd.DataFrame:
    """A user's dicts, (question, answer) pairs or DataFrames, checked. Indexed by split and row."""
    tables = {}
    for name, rows in ({"forget": forget} | ({} if retain is None else {"retain": retain})).items():
        try:
            table = pd.DataFrame(rows, dtype=object).reset_index(drop=True)
        except (TypeError, ValueError, AttributeError):
            table = pd.DataFrame()
        if list(table) == [0, 1]:
            table.columns = COLUMNS[:2]
        if table.empty or not {"question", "answer"} <= set(table):
            raise InputError(f"{name} must have rows, each with a 'question' and an 'answer'")
        table = table.reindex(columns=COLUMNS).astype(object).fillna("")
        tables[name] = table.map(lambda cell: str(cell).strip())
        for number, row in tables[name].iterrows():
            for role, fault in faults(row):
                raise InputError(f"{name}[{number}], {role!r}: {fault}")
    asked = [set(table["question"].str.casefold()) for table in tables.values()]
    if retain is not None and (both := asked[0] & asked[1]):
        raise InputError(f"the question {min(both)!r} is in both forget and retain")
    return pd.concat(tables)


def subject(question: str) -> str:
    """The first run of capitalised words after the question's first word: usually a name."""
    tokens = re.findall(r"\w+(?:-\w+)*|\S", question)[1:]
    runs = (" ".join(run) for capital, run in groupby(tokens, lambda t: t[0].isupper()) if capital)
    return next(runs, "")
