"""The stored references, as the templates see them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from privlab import folders
from privlab.suite import results

SEEDS = (0, 21, 22)


class Reference:
    """`it("cipo retain")` is that method's value of that metric."""

    def __init__(self, folder: Path) -> None:
        run = results.read(folder)
        self.study, self.parameters = run["study"], run["parameters"]
        self.minutes = round(run["seconds"] / 60)
        self.gb = f"{run['peak_memory_mb'] / 1000:.1f}"
        self.metrics = {f"{it['method']} {it['metric']}": it for it in run["metrics"]}
        self.verdicts = {it["id"].rpartition("-")[2]: it["verdict"] for it in run["claims"]}

    def __call__(self, name: str) -> float:
        return float(self.metrics[name]["value"])

    def get(self, name: str) -> float | None:
        return self.metrics.get(name, {}).get("value")

    def n(self, name: str) -> int:
        return self.metrics[name]["n"]

    def count(self, name: str) -> int:
        """Of the items that make up a share."""
        return round(self(name) * self.n(name))

    def interval(self, name: str) -> str:
        return "{value:.2f} [{low:.2f}, {high:.2f}]".format(**self.metrics[name])

    def judges(self, verdict: str, claims: str) -> bool:
        return all(self.verdicts[claim] == verdict for claim in claims.split())


@cache
def reference(study: str, data: str = "builtin", **parameters: Any) -> Reference:
    folder = results.reference_run({"profile": "laptop", "data": data, **parameters})
    return Reference(folder / study)


def on_seeds(study: str, data: str = "builtin", seeds: Sequence[int] = SEEDS) -> list[Reference]:
    return [reference(study, data, seed=seed) for seed in seeds]


def every(study: str) -> list[Reference]:
    """At the profile `laptop` and seed 0, the lesson first."""
    paths = (folders.project() / "papermill_runs").glob(f"reference*/{study}/{results.FILE}")
    found = (Reference(path.parent) for path in sorted(paths))
    return [
        it for it in found if it.parameters["profile"] == "laptop" and not it.parameters["seed"]
    ]


def verdicts(study: str) -> dict[str, list[str]]:
    """The lesson's claims, by the verdict that every seed gave, or under "varies"."""
    runs, claims = on_seeds(study), defaultdict(list)
    for claim in runs[0].verdicts:
        given = {run.verdicts[claim] for run in runs}
        claims[given.pop() if len(given) == 1 else "varies"].append(claim)
    return claims
