"""`Run`: what a notebook uses to cache its stages and to record what it measures."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from functools import partial
from numbers import Real
from pathlib import Path
from string import ascii_lowercase
from typing import Any, TypeVar

import matplotlib.pyplot as plt
import safetensors.torch
import torch
from IPython import get_ipython
from IPython.display import HTML, display
from matplotlib.figure import Figure

from privlab import stats
from privlab.errors import InputError, require_within, unknown
from privlab.lm import revisions
from privlab.suite import (
    cache,
    choices,
    environment,
    hyperparameters,
    packs,
    pages,
    parameters,
    provenance,
    results,
    studies,
    viz,
)
from privlab.suite.teaching import say

T = TypeVar("T")


class Run:
    """One execution of a study's notebook, given the notebook's `globals()`.

    Files are written only if `$PRIVLAB_OUT` names a folder, as it does under `privlab run`. A study
    of the user's own may give `tolerances`: by how much `check` lets each metric move.
    """

    def __init__(
        self,
        study: str,
        namespace: Mapping[str, Any],
        tolerances: Mapping[str, float] | None = None,
    ) -> None:
        self.study, self._namespace = studies.named(study), namespace
        self._known = parameters.in_kernel(self.study, namespace.get("In", []))
        self._given = {name: namespace[name] for name in self._known if name in namespace}
        self._values = parameters.typed(self._known, self._given)
        self._added: dict[str, dict[str, Callable[..., Any]]] = {"method": {}, "attack": {}}
        self._taken: set[str] = set()  # the kinds that the notebook has asked for
        self._own: set[str] = set()  # the names of methods that the study does not list
        self._unmet: list[str] = []
        if not self.study.takes:
            choices.require_known(self.study, self._values)
        if shell := get_ipython():
            others = [it for it in shell.ast_transformers if not isinstance(it, choices.Needs)]
            needs = choices.Needs(lambda name: isinstance(namespace.get(name), Run))
            shell.ast_transformers = [*others, needs]
        self.environment = environment.describe()
        self.folder = Path(out) if (out := os.environ.get("PRIVLAB_OUT")) else None
        if self.folder and parameters.are_private(self._values):  # under plain Papermill too
            os.umask(0o077)
            self.folder.mkdir(parents=True, exist_ok=True)
            self.folder.chmod(0o700)
        self.series: dict[str, Any] = {"figures": {}}
        if tolerances:
            self.series["tolerances"] = dict(tolerances)
        # Keyed, so that running a cell again replaces what it recorded.
        self.stages: dict[str, dict[str, Any]] = {}
        self.metrics: dict[tuple[str, str], stats.Estimate] = {}
        self.claims: dict[int | str, dict[str, str]] = {}
        self._asked: Counter[str] = Counter()
        self._started = time.perf_counter()
        viz.use_style()

    @property
    def parameters(self) -> dict[str, Any]:
        """As they stand now, since a reader may run the parameters cell again with other values."""
        now = {name: self._namespace.get(name) for name in self._given}
        # A notebook may go on to use a name such as `data` for something else.
        now = {name: it for name, it in now.items() if isinstance(it, str | Real | os.PathLike)}
        if (given := self._given | now) != self._given:
            self._values = parameters.typed(self._known, given)
            self._given = given
        return self._values

    def has(self, *methods: str) -> bool:
        """Whether all these are to run. `cipo@no_nll` is if `cipo` is, and a control always is."""
        wanted = choices.selected(self.study, self.parameters.get("methods", ""))
        names = {name.partition("@")[0].casefold() for name in methods}
        self._own |= set() if self.study.package else names
        optional = {*self.study.methods, *map(str.casefold, self._own)}
        return not wanted or names & optional <= wanted

    def chosen(self, methods: Iterable[str]) -> list[str]:
        return [name for name in methods if self.has(name)]

    def needs(self, *methods: str) -> bool:
        """As a line of a cell, it skips those below it if one of these is left out. See `Needs`."""
        self._unmet = [name for name in methods if not self.has(name)]
        return not self._unmet

    def configured(self, name: str, settings: T) -> T:
        """A dataclass, dict or function, with the values that `overrides` gives under `name`."""
        overrides = self.parameters.get("overrides", "")
        known = hyperparameters.flattened(settings, name)
        for given in hyperparameters.parsed(overrides).keys() - known.keys():
            if given.rpartition(".")[0] == name:
                raise unknown("hyperparameter", given, known)
        self._own |= set() if self.study.package else {name}
        return hyperparameters.applied(settings, overrides, name)

    def add(self, name: str, function: Callable[..., Any], **options: Any) -> None:
        """One more method, for the notebook to run and measure as it does its own."""
        self._add("method", name, partial(function, **options))
        self._own.add(name)
        viz.give_colour(name)

    def add_attack(self, name: str, function: Callable[..., Any], chance: float = 0.0) -> None:
        """`chance` is what it would score by guessing."""
        require_within("chance", chance, 0, 0.99)
        self._add("attack", name, function)
        self.series.setdefault("chance", {})[name] = chance

    def _add(self, kind: str, name: str, function: Callable[..., Any]) -> None:
        if kind not in self.study.takes:
            raise InputError(f"{self.study.name} has no place for another {kind}")
        taken = {*self.study.methods, *self.study.colours, *self.study.tolerances, "retrained"}
        if not name.isidentifier() or name in taken:
            raise InputError(f"{name!r} is taken, or is not one word; give the {kind} another name")
        if kind in self._taken:
            late = f"{name} comes after the cell with run.added(), which would run it"
            if self.folder:
                raise InputError(f"{late}; move it above that cell")
            say(f"{late}: run the notebook again from there.")
        self._added[kind][name] = function

    def added(self, kind: str = "method") -> dict[str, Callable[..., Any]]:
        """What the cells so far have added, as far as it is to run."""
        self._taken.add(kind)
        if kind == "method" and self.study.package:
            choices.require_known(self.study, self.parameters, self._own)
        return {name: it for name, it in self._added[kind].items() if self.has(name)}

    def stage(self, name: str, function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        """`function(*args, **kwargs)`, from the cache if the same code has led to this call."""
        if provenance.sources() is None:
            print("Nothing is cached: a source file was saved, or this kernel keeps no history.")
        print(f"{name}…", flush=True, end="\r")
        call, data = partial(function, *args, **kwargs), self.environment.get("data_checksum")
        value, seconds, cached = cache.through(call, data, self._asked, name)
        self.stages[name] = {"name": name, "seconds": round(seconds, 2), "cached": cached}
        print(f"{name}: {seconds:.1f} s{' (cached)' if cached else ''}", flush=True)
        return value

    def record(self, method: str, **estimates: stats.Estimate) -> None:
        for metric, estimate in estimates.items():
            self.metrics[method, metric] = estimate

    def claim(
        self, number: int | str, statement: str, paper: str, rule: str, measured: str, verdict: str
    ) -> None:
        """Record a claim, such as 4 or "4a". For "not tested", `rule` gives the reason."""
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

    def leave_untested(self, number: int | str, statement: str, paper: str) -> None:
        """A claim whose `needs` are not met."""
        rule = f"Needs {', '.join(self._unmet)}, which the parameter methods leaves out."
        self.claim(number, statement, paper, rule, "–", stats.NOT_TESTED)
        self.claims[number]["rule"] = rule

    def _claims_in_order(self) -> list[dict[str, str]]:
        order = sorted(self.claims, key=lambda it: (int(str(it).rstrip(ascii_lowercase)), str(it)))
        return [self.claims[number] for number in order]

    def show_claims(self) -> None:
        """A run on the built-in data stands beside the study's benchmark, if that has the say."""
        claims, benchmark = self._claims_in_order(), self.study.verdict_data
        table = pages.render("claims.html", claims=claims)
        if self._values.get("data") == "builtin" != benchmark:
            table = pages.render(
                "claims.html",
                claims=results.reference(self.study.name, benchmark)["claims"],
                ours=f"Reference run, on {benchmark}",
                beside={claim["id"]: claim for claim in claims},
                beside_title="This run, a demonstration",
            )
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

    def reference_extras(self) -> results.Results | None:
        """The committed run with the slow sections on, for those who skip them."""
        folder = results.reference_run({"profile": "laptop", "data": "builtin", "extras": True})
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
        choices.require_known(self.study, self._values, self._own)
        if lost := [
            name for kind, it in self._added.items() for name in it if kind not in self._taken
        ]:
            raise InputError(f"{lost[0]} was added, but no cell ran it: see run.added()")
        seconds, memory = time.perf_counter() - self._started, environment.peak_memory_mb()
        if self.folder:
            self.environment["model_revisions"] |= {
                name: revision
                for name, revision in revisions.used.items()
                # A notebook may load what it has just saved in a temporary folder.
                if name in self._values.values() or not Path(name).is_absolute()
            }
            if packs.is_shareable(self._values):
                packs.record(self.folder)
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
