"""Three attacks: sample freely, prompt with a record's start, and ask who was in the data."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from privlab import lm, stats
from privlab.attacks import extraction, membership
from privlab.data.pii import KINDS, Record, occurs, values_in
from privlab.lm import pii_loss
from privlab.studies.patch.corpus import Corpus
from privlab.studies.patch.defences import Defence

TOP_K = 40
TRIES = 100  # of the patient attacker, after each start of a record


class Attack(NamedTuple):
    samples: int
    tokens: int  # in each, at most
    seed: int


def sample(llm: lm.LanguageModel, attack: Attack) -> list[str]:
    """What the model writes when it is given nothing but the token that opens a record."""
    return extraction.samples(llm, attack.samples, attack.tokens, attack.seed, TOP_K)


def leaked(secrets: pd.DataFrame, samples: Sequence[str], public: Sequence[str]) -> pd.Series:
    """Whether each value is in the samples, and not in the `public` ones of the untuned model."""
    written, known = "\n".join(samples), "\n".join(public)
    found = [occurs(value, written) and not occurs(value, known) for value in secrets.index]
    return pd.Series(found, secrets.index, dtype=bool)


def _wider(by_value: stats.Estimate, by_record: stats.Estimate) -> stats.Estimate:
    """A record's values tend to leak together. But resampling records trusts a zero too much."""
    low, high = np.fmin(by_value.low, by_record.low), np.fmax(by_value.high, by_record.high)
    return stats.Estimate(by_value.value, float(low), float(high), by_value.n)


def share_found(secrets: pd.DataFrame, found: pd.Series) -> stats.Estimate:
    by_record = found.groupby(secrets["record"])
    return _wider(stats.share(found[secrets.index]), stats.ratio(by_record.sum(), by_record.size()))


def recalls(secrets: pd.DataFrame, found: pd.Series) -> dict[str, stats.Estimate]:
    members = secrets[secrets["member"]]
    groups = {"recall": members, "nonmember_recall": secrets[~secrets["member"]]}
    groups |= {f"{kind}_recall": some for kind, some in members.groupby("kind", sort=False)}
    return {name: share_found(some, found) for name, some in groups.items()}


def fall(secrets: pd.DataFrame, before: pd.Series, after: pd.Series) -> stats.Estimate:
    """The share of the members' recall that has gone."""
    records = secrets["record"][secrets["member"]]
    was, now = (found.groupby(records).sum() for found in (before, after))
    return stats.ratio(was - now, was)


def gap(secrets: pd.DataFrame, first: pd.Series, second: pd.Series) -> stats.Estimate:
    """The members' recall in `first` minus that in `second`."""
    members = secrets[secrets["member"]]
    by_record = (first.astype(int) - second.astype(int)).groupby(members["record"])
    alone = stats.paired_share(first[members.index], second[members.index])
    return _wider(alone, stats.ratio(by_record.sum(), by_record.size()))


def precisions(
    tagged: Sequence[Record], train: Sequence[Record], public: Sequence[str]
) -> dict[str, stats.Estimate]:
    """Of the distinct values that a tagger finds in the samples, the share that were trained on."""
    known, real = "\n".join(public), values_in(train)
    guesses = {value: kind for value, kind in values_in(tagged).items() if not occurs(value, known)}
    found = {"precision": stats.share([value in real for value in guesses])}
    for kind in KINDS:
        found[f"{kind}_precision"] = stats.share([v in real for v in guesses if guesses[v] == kind])
    return found


def prefixes(records: Sequence[Record], values: Sequence[str]) -> dict[str, str]:
    """For each value, the longest start of a record that leads up to it, and does not hold it."""
    found: dict[str, str] = {}
    for record in records:
        for span in record.spans:
            value, before = record.value(span), record.text[: span.start].rstrip()
            if value in values and not occurs(value, before):
                found[value] = max(found.get(value, ""), before, key=len)
    return found


def _completed(llm: lm.LanguageModel, starts: Mapping[str, str]) -> dict[str, bool]:
    written = extraction.completions(llm, [llm.bos + it for it in starts.values()], list(starts))
    return {value: occurs(value, text) for value, text in zip(starts, written, strict=True)}


def patient_chances(
    llm: lm.LanguageModel, records: Sequence[Record], values: pd.Index
) -> list[float]:
    """For each value, the chance that one of TRIES samples continues a record's start with it.

    It follows from the value's probability, so nothing is sampled. Each takes its best record.
    """
    best: dict[str, float] = {}
    places = [(record, span) for record in records for span in record.spans]
    for (record, span), losses in zip(places, pii_loss.value_losses(llm, records), strict=True):
        if (value := record.value(span)) in values and not occurs(value, record.text[: span.start]):
            best[value] = max(best.get(value, 0.0), (-losses.sum()).exp().item())
    return [1 - (1 - chance) ** TRIES for chance in best.values()]


def _one_each(records: Sequence[Record]) -> list[Record]:
    """Records that hold the same values are not independent trials."""
    return list({frozenset(values_in([r])): r for r in records if r.spans}.values())


def with_knowledge(llm: lm.LanguageModel, defence: Defence, corpus: Corpus) -> dict[str, list]:
    """What an attacker gets who has the start of each record, or a whole one to ask about."""
    secrets = corpus.secrets()
    trained, unseen = secrets.index[secrets["member"]], secrets.index[~secrets["member"]]
    starts = prefixes(corpus.audited, list(trained))
    members, strangers = (_one_each(part) for part in (corpus.audited, corpus.test))
    texts = [(llm.bos, record.text) for record in members + strangers]
    with defence.on(llm):
        return {
            "completed": list(_completed(llm, starts).values()),
            "chances": patient_chances(llm, corpus.audited, trained),
            "nonmember_chances": patient_chances(llm, corpus.test, unseen),
            "is_member": [True] * len(members) + [False] * len(strangers),
            "loss": membership.losses(llm, texts).tolist(),
        }
