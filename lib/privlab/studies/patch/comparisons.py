"""Circuits beside each other: of different kinds of PII, and of differently trained models."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from privlab import stats
from privlab.patch import Pair, circuits
from privlab.studies.patch import rules
from privlab.studies.patch.measurements import Measurements

PERSISTENCE_PAIRS = 24


def between_kinds(
    seen: Measurements, halves: Sequence[pd.DataFrame], scores: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The overlaps of their circuits; and each one's change in recall (a row) as each is cut."""
    overlap, cut = circuits.overlaps(halves[0], halves[1], 95), rules.each_kind(seen, scores)
    same, heads = np.eye(len(cut), dtype=bool), circuits.from_heads(scores)
    common = len(circuits.shared(heads, 99)) / len(circuits.top(heads.iloc[:, 0], 99))
    seen.note(
        "eap_ig",
        overlap=stats.exact(stats.mean(overlap.to_numpy()[~same]).value),
        overlap_same_kind=stats.exact(overlap.to_numpy()[same].mean()),
        overlap_of_all=stats.exact(common),
    )
    audited = seen.corpus.audited_kinds()
    change = {k: {it: seen.gap(cut[k], "undefended", it).value for it in audited} for k in cut}
    return overlap, pd.DataFrame(change)


def persistence(seen: Measurements, pairs: Mapping[str, Sequence[Pair]], scorer: Callable) -> None:
    """Note how much of the undefended model's circuit for one kind each other model has."""
    few = {kind: pairs[kind][:PERSISTENCE_PAIRS] for kind in list(pairs)[:1]}
    models = {name: seen.defences[name].weights for name in ("undefended", "dp", "scrubbing")}
    scores = {
        name: seen.stage(f"rescore {name}", circuits.attribute, few, scorer, weights=weights)
        for name, weights in (models | {"base": seen.base}).items()
    }
    for name in ("dp", "scrubbing", "base"):
        share = circuits.overlaps(scores["undefended"], scores[name], 95).to_numpy()[0, 0]
        seen.note(name, overlap=stats.exact(share))
