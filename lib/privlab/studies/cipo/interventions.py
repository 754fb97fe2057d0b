"""Planting a trace in a reply, to see whether the answer follows it."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

import pandas as pd

from privlab import lm
from privlab.cipo import probes
from privlab.cipo.items import Item, subject
from privlab.data.text import words
from privlab.studies.cipo.evaluation import EvalSet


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


def planted_traces(model: lm.LanguageModel, weights: lm.Weights, evals: EvalSet) -> pd.DataFrame:
    """The replies to the forget questions, after the trace that someone else's fact would have."""
    corpus = evals.corpus
    false = [transplant(item, corpus.retain + corpus.neighbours) for item in corpus.forget]
    planted = [probes.Probe(item, i, item.question, item.trace) for i, item in enumerate(false)]
    with model.using(weights):
        return probes.replies(model, {"planted": planted}, evals.max_new_tokens)
