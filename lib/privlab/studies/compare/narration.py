"""The sentences and tables that notebook 06 computes from its results."""

from collections.abc import Sequence

import pandas as pd

from privlab import lm
from privlab.data.pii import texts_of
from privlab.studies.compare import datasets, evaluation, loss_matching
from privlab.studies.compare.attacks import Defence
from privlab.studies.compare.measurements import Measurements
from privlab.suite.teaching import say, table


def describe(seen: Measurements) -> pd.DataFrame:
    people, someone = seen.people, seen.people.protected[0]
    say(
        f"{len(seen.corpus):,} records about {len(people.members):,} people. Of them, "
        f"{len(people.regulars)} are regulars, whose records come {seen.sizes.repeats} times, and "
        f"{len(people.protected)} of those are protected. The job of this one is {someone.job}:"
    )
    return pd.DataFrame({"record": texts_of(datasets.records([someone]))})


def summary(seen: Measurements, *names: str, also: Sequence[str] = ()) -> pd.DataFrame:
    shown = {name: seen.results[name] for name in names if name in seen.results}
    return table(shown, *seen.chance, *also, *evaluation.UTILITIES)


def versions(seen: Measurements) -> pd.DataFrame:
    texts = texts_of(datasets.records(seen.people.protected[:2]))
    made = {name: [its.get(text, text) for text in texts] for name, its in seen.versions.items()}
    return pd.DataFrame({"record": texts} | made).replace("", "(dropped)")


def samples(seen: Measurements, *names: str) -> pd.DataFrame:
    return pd.DataFrame({it: seen.found[it]["samples"][:6] for it in names if it in seen.found})


def token_targets(seen: Measurements) -> pd.DataFrame:
    """For one protected record, in the undefended model."""
    llm, someone = seen.llm, seen.people.protected[0]
    example = llm.example(llm.bos, someone.statements[0].record.text)
    with Defence(seen.weights["undefended"]).on(llm):
        now = lm.log_probs(llm, [example])[0]
        wanted = loss_matching.targets(llm, [someone], seen.people.validation)[0]
    losses = {"loss now": now.abs().tolist(), "its target": wanted.abs().tolist()}
    tokens = [llm.tokenizer.decode(token) for token in example.response]
    return pd.DataFrame(losses, index=tokens).T.round(1)


def costs(seen: Measurements) -> pd.DataFrame:
    seconds = [round(its["seconds"].value) for its in seen.results.values()]
    return table(seen.results, "perplexity", "non_pii_perplexity").assign(seconds=seconds)
