"""Choosing each method's learning rate without looking at the test.

The trial is a dry run on the same target model. Half of the retain set plays the forget set and
the other half plays the neighbours, while the real forget set is replayed.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from privlab import lm
from privlab.cipo import generator
from privlab.cipo.items import Item
from privlab.cipo.unlearning import Job, Method, unlearn
from privlab.studies.cipo import evaluation

FACTORS = (0.5, 1, 2)


def _halves(job: Job) -> tuple[Sequence[Item], Sequence[Item]]:
    half = min(len(job.retain) // 2, len(job.forget))
    return job.retain[:half], job.retain[half : 2 * half]


def stand_ins(model: lm.LanguageModel, writer: lm.Weights, job: Job, each: int) -> pd.DataFrame:
    """Candidate counterfactuals for the rehearsal's forget set."""
    return generator.candidates(model, writer, _halves(job)[0], each, job.max_new_tokens, job.seed)


def rehearsal(job: Job, candidates: pd.DataFrame) -> tuple[Job, Sequence[Item]]:
    """A job of about half the size with as many steps, and its neighbours."""
    forget, neighbours = _halves(job)
    chosen = generator.choose(candidates, forget, job.forget)
    batch = max(1, round(job.batch * len(forget) / len(job.forget)))
    return replace(
        job, forget=forget, counterfactuals=chosen, retain=job.forget, batch=batch
    ), neighbours


def search(
    method: Method,
    centre: float,
    model: lm.LanguageModel,
    target: lm.Weights,
    job: Job,
    neighbours: Sequence[Item],
    sums: Sequence[Item],
) -> pd.DataFrame:
    """What each rate around `centre` leaks and keeps. Every method is judged by the same score."""
    sets = {"forget": job.forget, "neighbours": neighbours, "sums": sums}
    probes = {name: evaluation.plainly(items) for name, items in sets.items()}
    probes["less_think"] = evaluation.attacks(job.forget)["less_think"]
    rows = []
    for rate in centre * np.array(FACTORS):
        unlearn(model, target, method, job, rate)
        replies = evaluation.examine(model, probes, job.max_new_tokens)
        right = replies["in_answer"] & replies["well_formed"]
        means = (
            replies.assign(right=right).groupby("test")[["in_trace", "in_answer", "right"]].mean()
        )
        leak = (
            means["in_trace"]["forget"] + means["in_answer"][["forget", "less_think"]].sum()
        ) / 3
        utility = means["right"][["neighbours", "sums"]].mean()
        rows.append({"rate": rate, "leak": leak, "utility": utility, "score": utility - leak})
    return pd.DataFrame(rows)
