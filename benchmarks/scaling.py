"""Time and peak memory with a study's usual data, and with ten times as much.

Each measurement has a process of its own, since a process never forgets its peak.
"""

import multiprocessing
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks.timing import timed
from privlab import lm
from privlab.counterfactuals import Explainer
from privlab.dp import fine_tuning
from privlab.patch import Task
from privlab.studies.counterfactuals import classifiers, datasets
from privlab.studies.patch import datasets as courts
from privlab.studies.patch import evaluation, ioi
from privlab.studies.patch import settings as patch
from privlab.suite import environment, parameters, studies

Workload = tuple[str, Callable[[], Any]]  # its size, and the work


def court(times: int) -> tuple[Any, list[Any]]:
    """Records of other people each time, or they would share their tokens."""
    corpora = [courts.invented(patch.LAPTOP.invented, seed) for seed in range(times)]
    values = parameters.resolve(studies.find("patch").notebook, {"device": "cpu"})
    return patch.load_model(values, corpora[0]), [r.text for each in corpora for r in each.train]


def plain_fine_tuning(times: int) -> Workload:
    (llm, records), epoch = court(times), replace(patch.LAPTOP.tuning, epochs=1)
    work = partial(lm.fine_tune, llm, llm.weights(), records, epoch, 0)
    return f"an epoch of {len(records)} records", work


def private_fine_tuning(times: int) -> Workload:
    (llm, records), epoch = court(times), replace(patch.LAPTOP.private, epochs=1)
    given = llm, llm.weights(), records, fine_tuning.stage_for(len(records), epoch, 1.0)
    work = partial(fine_tuning.dp_fine_tune, *given, lr=epoch.lr, rank=patch.LAPTOP.rank, seed=0)
    return f"an epoch of {len(records)} records", work


def sampling(times: int) -> Workload:
    count, length = times * patch.LAPTOP.samples, patch.LAPTOP.max_new_tokens
    return f"{count} samples", partial(evaluation.sample, court(1)[0], count, length, 0)


def attribution(times: int) -> Workload:
    llm = court(1)[0]
    pairs = ioi.pairs(llm, times * patch.LAPTOP.pairs, 0)
    Task(llm.network, llm.tokenizer, pairs[:1]).eap()  # this imports TransformerLens
    return f"{len(pairs)} pairs", Task(llm.network, llm.tokenizer, pairs).eap


def counterfactuals(times: int) -> Workload:
    adult = datasets.adult()
    train, test, labels, _ = datasets.split(adult, len(adult.labels), 0)
    forest = classifiers.fit_forest(train, labels, 100, False, 0)
    queries = classifiers.rejected(forest, test, ">50K", times * 200)
    return f"{len(queries)} queries", partial(Explainer(forest, train).explain, queries, ">50K", 4)


def measure(workload: Callable[[int], Workload], times: int) -> str:
    size, work = workload(times)
    return f"{size:<28}{timed(work)[0]:>7.1f} s{environment.peak_memory_mb():>7} MB"


def main(rounds: int) -> None:
    print("\nThe usual data, and ten times as much; one run each")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for workload in (
            plain_fine_tuning,
            private_fine_tuning,
            sampling,
            attribution,
            counterfactuals,
        ):
            for times in (1, 10):
                print(
                    f"  {workload.__name__:<21}{pool.apply(measure, (workload, times))}", flush=True
                )
