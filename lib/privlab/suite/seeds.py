"""What the reference runs on several seeds say about how far a result can move by chance."""

import statistics
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from privlab import folders
from privlab.suite import parameters, results
from privlab.suite.results import Results


class Spread(NamedTuple):
    seeds: list[int]
    deviations: dict[tuple[str, str], float]  # by method and metric
    verdicts: dict[str, Counter[str]]  # by claim


def _setting(run: Results) -> dict[str, Any]:
    return parameters.completed(run) | {"seed": None}


def references(run: Results) -> list[Results]:
    """Those that differ from `run` in their seed alone, or not at all."""
    paths = (folders.project() / "papermill_runs").glob(f"reference*/{run['study']}/{results.FILE}")
    stored = (results.read(path.parent) for path in paths)
    return [it for it in stored if _setting(it) == _setting(run)]


def spread(run: Results) -> Spread | None:
    if len(alike := references(run)) < 2:
        return None
    values, verdicts = defaultdict(list), defaultdict[str, Counter[str]](Counter)
    for each in alike:
        for metric in each["metrics"]:
            if metric["value"] is not None:
                values[metric["method"], metric["metric"]].append(metric["value"])
        for claim in each["claims"]:
            verdicts[claim["id"]][claim["verdict"]] += 1
    deviations = {key: statistics.stdev(some) for key, some in values.items() if len(some) > 1}
    return Spread(sorted(each["parameters"]["seed"] for each in alike), deviations, dict(verdicts))
