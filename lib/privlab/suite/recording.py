"""`Run`: what a notebook uses to cache its stages and to record what it measures."""

import ast
import os
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

import matplotlib.pyplot as plt
import safetensors.torch
import torch
from IPython.display import HTML, display
from matplotlib.figure import Figure

from privlab import stats
from privlab.errors import unknown
from privlab.lm import revisions
from privlab.lm.fast import precision
from privlab.suite import cache, environment, pages, parameters, provenance, results, studies, viz
from privlab.suite.teaching import say

T = TypeVar("T")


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
        self._namespace = namespace
        self._given = {name: namespace[name] for name in known if name in namespace}
        self._values = parameters.resolve(self.study.notebook, self._given)
        self.environment = environment.describe()
        self.folder = Path(out) if (out := os.environ.get("PRIVLAB_OUT")) else None
        if self.folder and parameters.are_private(self._values):  # under plain Papermill too
            os.umask(0o077)
            self.folder.mkdir(parents=True, exist_ok=True)
            self.folder.chmod(0o700)
        self.series: dict[str, Any] = {"figures": {}}
        # Keyed, so that running a cell again replaces what it recorded.
        self.stages: dict[str, dict[str, Any]] = {}
        self.metrics: dict[tuple[str, str], stats.Estimate] = {}
        self.claims: dict[int, dict[str, str]] = {}
        self._asked: Counter[str] = Counter()
        self._started = time.perf_counter()
        viz.use_style()
        precision.keep_few_shapes()

    @property
    def parameters(self) -> dict[str, Any]:
        """As they stand now, since a reader may run the parameters cell again with other values."""
        now = {name: self._namespace.get(name) for name in self._given}
        # A notebook may go on to use a name such as `data` for something else.
        now = {name: it for name, it in now.items() if isinstance(it, str | Real | os.PathLike)}
        if (given := self._given | now) != self._given:
            self._values = parameters.resolve(self.study.notebook, given)
            self._given = given
        return self._values

    def stage(self, name: str, function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        """`function(*args, **kwargs)`, from the cache if the same code has led to this call."""
        if provenance.sources() is None:
            print("A source file was saved, so nothing is cached until you restart the kernel.")
        print(f"{name}…", flush=True, end="\r")
        call, data = partial(function, *args, **kwargs), self.environment.get("data_checksum")
        value, seconds, cached = cache.through(call, data, self._asked)
        self.stages[name] = {"name": name, "seconds": round(seconds, 2), "cached": cached}
        print(f"{name}: {seconds:.1f} s{' (cached)' if cached else ''}", flush=True)
        return value

    def record(self, method: str, **estimates: stats.Estimate) -> None:
        for metric, estimate in estimates.items():
            self.metrics[method, metric] = estimate

    def claim(
        self, number: int, statement: str, paper: str, rule: str, measured: str, verdict: str
    ) -> None:
        """Record a claim. For "not tested", `rule` gives the reason."""
        if self._values["profile"] == "smoke":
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
            self.environment["model_revisions"] |= {
                name: revision
                for name, revision in revisions.used.items()
                # A notebook may load what it has just saved in a temporary folder.
                if name in self._values.values() or not Path(name).is_absolute()
            }
            metrics = [
                {"method": method, "metric": metric, **asdict(estimate)}
                for (method, metric), estimate in self.metrics.items()
            ]
            results.write(
                self.folder,
                {
                    "study": self.study.name,
                    "profile": self._values["profile"],
                    "parameters": self._values,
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
