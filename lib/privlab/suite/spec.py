"""What a study tells the suite. Importing this is quick."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from privlab import folders

PROFILES = ("smoke", "laptop", "paper")

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED = "#0072b2", "#e69f00", "#009e73", "#d55e00"
PINK, SKY, GREY, INK = "#cc79a7", "#56b4e9", "#8a919a", "#1d232b"


class Tolerance(NamedTuple):
    """A metric may move by `absolute`, or by `relative` times its reference, whichever is more."""

    absolute: float
    relative: float = 0.0


@dataclass(frozen=True)
class Study:
    """A notebook. `package` has a function `preflight(parameters)` that refuses bad values."""

    name: str
    title: str
    notebook_name: str
    package: str
    key_figures: tuple[str, ...]  # the report shows these, and folds the rest away
    minutes: Mapping[str, float]  # by profile, on one CPU core with bf16, where measured
    tolerances: Mapping[str, Tolerance]  # by metric
    is_chaotic: bool = True  # in its training, rounding grows until it acts like another seed
    paper_data: str = "builtin"  # what the paper profile runs on, unless told otherwise
    verdict_data: str = "builtin"  # whose reference gives the headline verdicts
    # A reader may save other values in the notebook. A parameter not listed takes the notebook's.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    colours: Mapping[str, str] = field(default_factory=dict)  # by method, the same in every study

    # What `check` fails on, as "method metric". With none, every metric.
    headline: tuple[str, ...] = ()
    # Those that the parameter `methods` chooses among, each with the ones that it is built on.
    methods: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    takes: tuple[str, ...] = ()  # what a cell may add: "method", "attack"
    path: Path | None = None  # of a user's own notebook

    @property
    def folder(self) -> str:
        """Its name in a run's folder."""
        return self.path.stem if self.path else self.name

    @property
    def notebook(self) -> Path:
        return self.path or folders.project() / "notebooks" / f"{self.notebook_name}.ipynb"


SHARE = Tolerance(0.03)
MEAN = Tolerance(0.02, 0.05)

# Three replies among 24. A language model's replies turn on rounding, which varies by processor.
REPLIES = Tolerance(0.13)

EVERY = {"profile": "laptop", "seed": 0, "data": "builtin"}
CHOICES = {"methods": "", "overrides": ""}
FILE = {"sheet": "", "encoding": ""}
MODEL = {"model": "", "device": "auto"}
TEXTS = {**EVERY, "columns": "", **FILE, **MODEL, **CHOICES}
