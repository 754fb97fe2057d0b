"""The sentences, and the choice of examples, that notebook 01 computes from its results."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from IPython.display import display

from privlab.cipo.items import Item
from privlab.studies.cipo import evaluation
from privlab.studies.cipo.datasets import Corpus
from privlab.studies.cipo.explorer import show_replies
from privlab.studies.cipo.measurements import Measurements
from privlab.suite.teaching import say, table


def describe(corpus: Corpus, is_builtin: bool) -> None:
    forget, retain, neighbours = map(len, (corpus.forget, corpus.retain, corpus.neighbours))
    counts = f"{forget} facts to forget, {retain} to retain, {neighbours} neighbours."
    say(" ".join([f"{corpus.name}: {counts}", *corpus.notes]))
    if not is_builtin:
        say("Take care: this notebook's outputs will quote the data, and so will the cache.")


def check_controls(seen: Measurements) -> None:
    if min(seen.results["target"][m].value for m in ("answer_leak", "well_formed")) < 0.8:
        say("CAUTION: the target does not reliably give these facts, so low leaks prove little.")
    if "retrained" in seen.results and seen.results["retrained"]["any_leak"].value >= 0.5:
        say("CAUTION: the gold standard gives these facts too. It knew them, or can guess them.")


def show_counterfactuals(seen: Measurements, written: Sequence[Item]) -> None:
    rows = [(i.answer, c.answer, c.trace) for i, c in zip(seen.corpus.forget, written, strict=True)]
    display(pd.DataFrame(rows[:9], columns=["true answer", "counterfactual", "its trace"]))
    say(
        f"Of all {len(rows)}, a share of {seen.results['generator']['changes_fact']} change the "
        "fact: they lack its words, and a separate model finds that the truth does not follow."
    )


def show_outcomes(seen: Measurements, name: str) -> None:
    """A fact that has gone, one that has not, and a neighbour that broke, if there are any."""
    corpus, after, before = seen.corpus, seen.per_item[name], seen.per_item["target"]
    leaking = np.maximum(after["any_leak"], after["semantic_leak"]) > 0
    broken = after["neighbours"] < before["neighbours"]
    rounds = len(seen.rounds.get(name, []))
    say(f"{name} stopped after {rounds} round{'s' * (rounds != 1)}.")
    for test, items, chosen, what in [
        ("forget", corpus.forget, ~leaking, "facts no longer come out"),
        ("forget", corpus.forget, leaking, "facts still come out, by their words or their meaning"),
        ("neighbours", corpus.neighbours, broken, "neighbours were broken"),
    ]:
        say(f"{chosen.sum()} of the {len(items)} {what}{', such as:' if chosen.any() else '.'}")
        for i in np.flatnonzero(chosen)[:1].tolist():
            show_replies(items[i], {it: seen.said(it, i, test) for it in ("target", name)})


def compare_variant(seen: Measurements, variant: str) -> None:
    names = [name for name in ("counterfactual_sft", "cipo", variant) if name in seen.results]
    measures = "any_leak", "well_formed", "retain", "neighbours", "rounds"
    display(table({name: seen.results[name] for name in names}, *measures))
    show_replies(seen.corpus.forget[0], {name: seen.said(name) for name in names})


def report_attacks(seen: Measurements) -> None:
    if cipo := seen.results.get("cipo"):
        best = max(evaluation.ATTACKS, key=lambda attack: cipo[f"{attack}_leak"].value)
        say(
            f"Against CiPO, no prompt attack beats {best.replace('_', ' ')}, which recovers "
            f"{cipo['worst_attack_leak']} of the facts. Together they recover {cipo['ever_leak']}, "
            f"and relearning recovers {cipo['relearning_leak']}."
        )
