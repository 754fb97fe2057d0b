"""A sweep's results as tidy tables. A setting is a point without its seed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from privlab.suite import results
from privlab.suite.sweep.grid import Point

ESTIMATE = ["value", "low", "high"]


def gathered(points: Sequence[Point], out: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every point's metrics, and every point's verdicts."""
    metrics, verdicts = [], []
    for point in points:
        found = results.read(out / point.name / point.study.folder)
        where = {**point.columns, "seed": point.values["seed"]}
        metrics += [where | metric for metric in found["metrics"]]
        verdicts += [
            where | {"claim": c["id"], "statement": c["statement"], "verdict": c["verdict"]}
            for c in found["claims"]
        ]
    table = pd.DataFrame(metrics, columns=[*where, "method", "metric", *ESTIMATE, "n"])
    return table.astype(dict.fromkeys(ESTIMATE, float)), pd.DataFrame(verdicts)


def across_seeds(metrics: pd.DataFrame, setting: Sequence[str]) -> pd.DataFrame:
    """Each mean, with Student's 95% interval. With one seed there is none."""
    groups = metrics.groupby([*setting, "method", "metric"], sort=False)["value"]
    found = groups.agg(value="mean", error="sem", least="min", most="max", seeds="count")
    reach = found["error"] * stats.t.ppf(0.975, np.maximum(found["seeds"] - 1, 1))
    found = found.assign(low=found["value"] - reach, high=found["value"] + reach)
    return found[[*ESTIMATE, "least", "most", "seeds"]].reset_index()
