"""`Run`: what a notebook uses to cache its stages and to record what it measures."""

import ast
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import matplotlib.pyplot as plt
import safetensors.torch
import torch
from IPython.display import HTML, display
from matplotlib.figure import Figure

from privlab import folders, stats, viz
from privlab.errors import unknown
from privlab.suite import cache, environment, pages, parameters, results, studies
from privlab.suite.fingerprint import fingerprint
from privlab.suite.teaching import say

T = TypeVar("T")

# On a CPU, torch and oneDNN each keep a routine for the last 1,024 shapes that they multiplied.
# Unpadded batches seldom repeat a shape, so that many only fill memory.
SHAPES_KEPT = {"LRU_CACHE_CAPACITY": "64", "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64"}


def _injected_names(namespace: Mapping[str, Any]) -> list[str]:
    """The names that Papermill set, going by the cell that it adds after the parameters."""
    cells = [cell for cell in namespace.get("In", []) if cell.startswith("# Parameters\n")]
    nodes = [node for cell in cells[-1:] for node in ast.parse(cell).body]
    return [ast.unparse(node.targets[0]) for node in nodes if isinstance(node, ast.Assign)]


class Run:
    """One execution of a study's notebook, given the notebook's `globals()`.

    Files are written only if `$PRIVLAB_OUT` names a folder, as it does under `privlab run`.
    """

    def __init__(self, study: str, namespace: Mapping[str, Any]) -> None:
        self.study = studies.find(study)
        known = parameters.declared(self.study.notebook)
        for name in _injected_names(namespace):
            if name not in known:
                raise unknown("parameter", name, known)
        given = {name: namespace[name] for name in known if name in namespace}
        self.parameters = parameters.resolve(self.study.notebook, given)
        self.environment = environment.describe()
        self.folder = Path(out) if (out := os.environ.get("PRIVLAB_OUT")) else None
        self.series: dict[str, Any] = {"figures": {}}
        # Keyed, so that running a cell again replaces what it recorded.
        self.stages: dict[str, dict[str, Any]] = {}
        self.metrics: dict[tuple[str, str], stats.Estimate] = {}
        self.claims: dict[int, dict[str, str]] = {}
        self._computed: set[str] = set()  # the keys of stages that this run did itself
        self._started = time.perf_counter()
        viz.use_style()
        for variable, count in SHAPES_KEPT.items():  # they are read at the first product
            os.environ.setdefault(variable, count)

    def stage(self, name: str, function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        """`function(*args, **kwargs)`, from the cache unless its code or inputs have changed."""
        key = fingerprint(function, args, kwargs)
        print(f"{name}…", flush=True, end="\r")
        with folders.stage_lock(key):  # if another run is computing it, wait and use theirs
            try:
                if os.environ.get("PRIVLAB_FRESH") and key not in self._computed:
                    raise KeyError(key)
                (value, seconds), cached = cache.load(key), True
            except KeyError:
                cached = False
            if not cached:
                started = time.perf_counter()
                cache.store(key, (function(*args, **kwargs), time.perf_counter() - started))
                value, seconds = cache.load(key)  # so that a first run and a cached one agree
                self._computed.add(key)
        inherited = key not in self._computed
        self.stages[name] = {"name": name, "seconds": round(seconds, 2), "cached": inherited}
        print(f"{name}: {seconds:.1f} s{' (cached)' if cached else ''}", flush=True)
        return value

    def record(self, method: str, **estimates: stats.Estimate) -> None:
        for metric, estimate in estimates.items():
            self.metrics[method, metric] = estimate

    def claim(
        self, number: int, statement: str, paper: str, rule: str, measured: str, verdict: str
    ) -> None:
        """Record a claim. For "not tested", `rule` gives the reason."""
        if self.parameters["profile"] == "smoke":
            verdict, rule = stats.NOT_TESTED, "The smoke profile is too small to test a claim."
        self.claims[number] = {
            "id": f"{self.study.name}-{number}",
            "statement": statement,
            "paper": paper,
            "measured": measured,
            "verdict": verdict,
            "rule": rule,
        }

    def _claims_in_order(self) -> list[dict[str, str]]:
        return [self.claims[number] for number in sorted(self.claims)]

    def show_claims(self) -> None:
        table = pages.render("claims.html", claims=self._claims_in_order())
        plain = "\n".join(f"{c['id']}: {c['verdict']}" for c in self._claims_in_order())
        display({"text/html": HTML(table).data, "text/plain": plain}, raw=True)

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        """Show a figure above its caption, and keep it for the report."""
        self.series["figures"][name] = caption
        if self.folder:
            (self.folder / "figures").mkdir(parents=True, exist_ok=True)
            figure.savefig(self.folder / "figures" / f"{name}.png", dpi=130)
        display(figure, metadata={"image/png": {"alt": caption}})
        plt.close(figure)
        say(caption, quiet=True)

    def save_weights(self, name: str, weights: dict[str, torch.Tensor]) -> None:
        if self.folder:
            (self.folder / "models").mkdir(parents=True, exist_ok=True)
            safetensors.torch.save_file(weights, self.folder / "models" / f"{name}.safetensors")

    def save_model(self, name: str, save: Callable[[Path], None]) -> None:
        if self.folder:
            save(self.folder / "models" / name)

    def reference_extras(self, switch: str = "extras") -> results.Results | None:
        """The committed run with this parameter's slow sections on, for those who skip them."""
        folder = results.reference_run({"profile": "laptop", "data": "builtin", switch: True})
        found = (folder / self.study.name / results.FILE).exists()
        return results.read(folder / self.study.name) if found else None

    @staticmethod
    def estimates_in(stored: results.Results) -> dict[str, dict[str, stats.Estimate]]:
        found: dict[str, dict[str, stats.Estimate]] = {}
        for m in stored["metrics"]:
            value, low, high = (
                float("nan") if m[k] is None else m[k] for k in ("value", "low", "high")
            )
            found.setdefault(m["method"], {})[m["metric"]] = stats.Estimate(
                value, low, high, m["n"]
            )
        return found

    def finish(self) -> None:
        seconds, memory = time.perf_counter() - self._started, environment.peak_memory_mb()
        if self.folder:
            metrics = [
                {"method": method, "metric": metric, **asdict(estimate)}
                for (method, metric), estimate in self.metrics.items()
            ]
            results.write(
                self.folder,
                {
                    "study": self.study.name,
                    "profile": self.parameters["profile"],
                    "parameters": self.parameters,
                    "environment": self.environment,
                    "seconds": round(seconds, 1),
                    "peak_memory_mb": memory,
                    "stages": list(self.stages.values()),
                    "metrics": metrics,
                    "claims": self._claims_in_order(),
                    "series": self.series,
                },
            )
        saved = sum(stage["seconds"] for stage in self.stages.values() if stage["cached"])
        say(
            f"Recorded {len(self.metrics)} metrics and {len(self.claims)} claims in "
            f"{(seconds + saved) / 60:.1f} minutes{', counting cached stages' if saved else ''}."
        )
