"""The figures of notebook 02."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import HTML, display
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from privlab import stats
from privlab.studies.grasp.spec import ATTACKS, BY_CUE, ZERO_SHOT
from privlab.suite import viz

Results = Mapping[str, Mapping[str, stats.Estimate]]
Captioned = tuple[Figure, str]
CURVES = {
    "reward": "reward",
    "privacy": "privacy term",
    "utility": "utility term",
    "kl": "KL per token",
    "length": "length ratio",
}
MARKERS = {
    "original": "*",
    "teacher": "s",
    "masking": "v",
    "azure": "<",
    "paraphrase": "^",
    "dpo": "D",
}


def outline() -> Captioned:
    steps = {
        "Attack": "infer a job, an age\nand a place from\nan innocent post",
        "Teach": "a teacher infers,\nrewrites and judges,\nround by round",
        "Imitate": "one model learns\nall three roles\n(SFT)",
        "Reinforce": "its frozen copy\nrewards its rewrites\n(GRPO)",
        "Compare": "other methods,\nother attackers,\nhacked rewards",
    }
    return viz.flow_diagram(steps), "The plan of this notebook."


def curves(logs: Mapping[str, pd.DataFrame], titles: Mapping[str, str] = CURVES) -> Figure:
    """Each step faintly, and the mean of nine steps boldly."""
    figure, axes = plt.subplots(1, len(titles), figsize=(min(10, 3 * len(titles)), 2.5))
    for ax, (column, title) in zip(axes, titles.items(), strict=True):
        for name, log in logs.items():
            smooth = log[column].rolling(9, min_periods=1, center=True).mean()
            ax.plot(log.index + 1, log[column], color=viz.colour(name), alpha=0.25, lw=0.8)
            ax.plot(log.index + 1, smooth, color=viz.colour(name), label=name)
        ax.set(title=title, xlabel="step")
        ax.locator_params(axis="x", integer=True, nbins=4)
    if len(logs) > 1:
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


class LiveCurves:
    """Redraws a run's curves while it trains, and takes them away when the `with` block ends."""

    EVERY = 5  # steps

    def __init__(self, name: str) -> None:
        self.name, self.place = name, display(HTML(""), display_id=True)

    def __call__(self, log: list[dict[str, float]]) -> None:
        if self.place and len(log) % self.EVERY == 0:
            self.place.update(figure := curves({self.name: pd.DataFrame(log)}))
            plt.close(figure)

    def __enter__(self) -> "LiveCurves":
        return self

    def __exit__(self, *_: object) -> None:
        if self.place:
            self.place.update(HTML(""))

    def cache_key(self) -> None:
        """Watching changes no result."""


def roles(reliability: pd.DataFrame, verdicts: pd.DataFrame, floor: float) -> Figure:
    """`reliability` has a row for each bin of confidence, and `verdicts` one for each rewrite."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.1), width_ratios=[2, 3])
    left.plot([0, 1], [0, 1], ":", color=viz.GREY)
    left.plot(reliability["confidence"], reliability["right"], color=viz.BLUE, lw=1)
    sizes = 12 + 200 * reliability["count"] / reliability["count"].sum()
    left.scatter(reliability["confidence"], reliability["right"], sizes, viz.BLUE)
    left.set(title="The adversary", xlabel="its confidence", ylabel="share that are right")
    kinds, rng = list(verdicts["kind"].unique()), np.random.default_rng(0)
    rows = verdicts["kind"].map(kinds.index) + rng.uniform(-0.25, 0.25, len(verdicts))
    colours = np.where(verdicts["utility"] < floor, viz.RED, viz.BLUE)
    right.scatter(verdicts["utility"], rows, 9, colours, alpha=0.6, linewidths=0)
    right.axvline(floor, color=viz.GREY, ls=":")
    right.set_yticks(range(len(kinds)), kinds)
    right.set(title="The judge", xlabel="the utility that it gives", xlim=(-0.03, 1.03))
    right.invert_yaxis()
    return figure


def frontier(results: Results, lines: Mapping[str, Sequence[str]], source: str = "") -> Captioned:
    """A point for each method, and a line through the variants of each one in `lines`."""
    figure, axes = plt.subplots(1, 2, figsize=(10, 3.9), sharey=True)
    names = [name for name in results if "utility" in results[name] and "@" not in name]
    for ax, metric in zip(axes, ("utility", "cosine"), strict=True):
        ax.axhline(results["majority"]["attacker_accuracy"].value, color=viz.GREY, ls=":")
        for name, variants in lines.items():
            x, y = ([results[v][m].value for v in variants] for m in (metric, "attacker_accuracy"))
            ax.plot(x, y, ".-", color=viz.colour(name), lw=1.2, ms=6, alpha=0.8)
        for name in names:
            across, up = results[name][metric], results[name]["attacker_accuracy"]
            ax.plot([across.value] * 2, [up.low, up.high], color=viz.colour(name), lw=1, alpha=0.4)
            ax.add_line(_point(name, across.value, up.value))
        ax.set(xlabel=f"{metric} →")
    axes[0].set_ylabel("attacker's accuracy ↓")
    figure.legend([_point(name, 0, 0) for name in names], names, loc="outside right center")
    return figure, (
        f"{source}Privacy against utility: the lower right is best. Large marks are one round of "
        "rewriting, with 95% intervals. The lines of grasp and dpo start at sft and join their "
        "checkpoints, and that of sft joins its rounds of feedback. The dotted line is the "
        "majority floor."
    )


def accuracies(results: Results, names: Sequence[str], titles: Mapping[str, str]) -> Figure:
    """A panel for each of these accuracies that was measured, with its majority floor."""
    titles = {it: titles[it] for it in titles if any(it in results[name] for name in names)}
    figure, axes = viz.interval_panels({name: results[name] for name in names}, titles)
    for ax, metric in zip(axes, titles, strict=True):
        if floor := results["majority"].get(metric):
            ax.axvline(floor.value, color=viz.GREY, ls=":")
        ax.set(xlim=(0, 1.03), xticks=[0, 0.5, 1])
    return figure


def attackers(results: Results) -> Captioned:
    names = [name for name in results if "utility" in results[name] and "@" not in name]
    titles = ["by meaning ↓", "by spelling ↓", "retrained ↓", "zero-shot ↓", "hard split ↓"]
    panels = dict(zip([*ATTACKS, ZERO_SHOT, "hard_attacker_accuracy"], titles, strict=True))
    caption = "Each attacker's accuracy. The dotted line is its majority floor. "
    caption += "The last panel is the first attacker again, on the posts that only hint."
    return accuracies(results, names, panels), caption


def profiles(results: Results, source: str = "") -> Captioned:
    names = [name for name in results if "profile_accuracy" in results[name] and name != "majority"]
    panels = {f"profile_{a}_accuracy": f"{a} ↓" for a in ("job", "age", "place")}
    caption = f"{source}The attack on whole profiles. The dotted line is the majority floor."
    return accuracies(results, names, panels), caption


def room(results: Results, names: Sequence[str]) -> Captioned:
    titles = ["the teacher knows the cue ↓", "the teacher misses it ↓", "every cue ↓"]
    panels = dict(zip([*BY_CUE, "attacker_accuracy"], titles, strict=True))
    return accuracies(results, names, panels), "The attacker's accuracy, by who knows the cue."


def _point(name: str, x: float, y: float) -> Line2D:
    marker, colour = MARKERS.get(name, "o"), viz.colour(name)
    size = 12 if marker == "*" else 7
    return Line2D([x], [y], ls="", marker=marker, color=colour, mfc=colour, ms=size, zorder=3)
