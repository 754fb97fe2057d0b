"""One look for every figure: the style, each method's colour, and intervals as bars."""

import math
from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from IPython.display import display
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import BoxStyle

from privlab.stats import Estimate
from privlab.suite.spec import BLUE, GREEN, GREY, INK, ORANGE, PINK, RED, SKY
from privlab.suite.studies import STUDIES

# For the letters of users' column names that matplotlib's own font lacks: Linux, macOS, Windows.
CJK_FONTS = ("Noto Sans CJK JP", "NanumGothic", "Apple SD Gothic Neo", "Malgun Gothic")
_added: dict[str, str] = {}  # the colours of a user's own methods


def give_colour(method: str) -> None:
    _added.setdefault(method, ("#e7298a", "#66a61e", "#1b9e9e", "#a6761d")[len(_added) % 4])


def colour(method: str) -> str:
    """A variant such as `search@network` has its method's colour. Controls are grey."""
    colours = {name: it for study in STUDIES for name, it in study.colours.items()} | _added
    return colours.get(method) or colours.get(method.partition("@")[0], GREY)


def use_style() -> None:
    installed = font_manager.get_font_names()
    sns.set_theme(
        style="ticks",
        palette=[BLUE, ORANGE, GREEN, RED, PINK, SKY],
        font=["DejaVu Sans", *(name for name in CJK_FONTS if name in installed)],
        font_scale=0.85,
        rc={
            "figure.dpi": 100,
            "figure.constrained_layout.use": True,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlelocation": "left",
            "axes.titleweight": "bold",
            "legend.frameon": False,
            "text.parse_math": False,  # a dollar sign in a user's column name is just that
        },
    )
    pd.set_option("display.html.use_mathjax", False)
    pd.set_option("display.max_colwidth", 120)


def interval_panels(
    estimates: Mapping[str, Mapping[str, Estimate]], titles: Mapping[str, str]
) -> tuple[Figure, list[Axes]]:
    """A panel for each metric in `titles`, with a dot and a 95% interval for each method."""
    size = (min(10, 1.5 + 2.4 * len(titles)), 1.1 + 0.3 * len(estimates))
    figure, grid = plt.subplots(1, len(titles), figsize=size, sharey=True, squeeze=False)
    axes = list(grid[0])
    for ax, (metric, title) in zip(axes, titles.items(), strict=True):
        for row, (method, measured) in enumerate(estimates.items()):
            if metric in measured:
                estimate = measured[metric]
                ax.plot([estimate.low, estimate.high], [row, row], color=colour(method), lw=2)
                ax.plot(estimate.value, row, "o", color=colour(method))
        if all(math.isnan(each[metric].value) for each in estimates.values() if metric in each):
            ax.text(0.5, 0.5, "no case to measure", ha="center", transform=ax.transAxes)
            ax.set_xticks([])
        ax.set_title(title)
        ax.grid(axis="y", color="#eceef1")
    axes[0].set_yticks(range(len(estimates)), list(estimates))
    axes[0].set_ylim(len(estimates) - 0.5, -0.5)
    return figure, axes


def interval_line(
    ax: Axes, x: Sequence[float], y: Sequence[Estimate], colour: str, label: str
) -> None:
    ax.plot(x, [estimate.value for estimate in y], "o-", color=colour, label=label, ms=4)
    ax.fill_between(x, [e.low for e in y], [e.high for e in y], color=colour, alpha=0.18, lw=0)


def show(figure: Figure) -> None:
    display(figure)
    plt.close(figure)


def graph(
    ax: Axes,
    places: Mapping[str, tuple[float, float]],
    edges: Mapping[tuple[str, str], Mapping[str, str]],
    labels: Mapping[tuple[str, str], str] | None = None,
) -> None:
    """Named boxes, and an arrow for each (cause, effect), in the style that `edges` gives it."""
    box = {"boxstyle": "round", "fc": "w", "ec": INK}
    nodes = {n: ax.text(*xy, n, ha="center", va="center", bbox=box) for n, xy in places.items()}
    for (cause, effect), style in edges.items():
        ends = {"patchA": nodes[cause].get_bbox_patch(), "patchB": nodes[effect].get_bbox_patch()}
        arrow = {"arrowstyle": "->", "color": INK, **ends, **style}
        ax.annotate("", places[effect], places[cause], arrowprops=arrow)
        if label := (labels or {}).get((cause, effect)):
            x, y = np.mean([places[cause], places[effect]], axis=0)
            ax.text(x, y, label, ha="center", va="center", bbox={"fc": "w", "ec": "none", "pad": 1})
    ax.update_datalim(list(places.values()))
    ax.margins(0.17)
    ax.set_axis_off()


def flow_diagram(steps: Mapping[str, str]) -> Figure:
    """Boxes from left to right, each with a title and a few words."""
    figure, ax = plt.subplots(figsize=(10, 1.3))
    box = {"boxstyle": BoxStyle("round", pad=0.6), "facecolor": "#eaf3fa", "edgecolor": BLUE}
    for i, (title, words) in enumerate(steps.items()):
        ax.text(i, 0.9, title, ha="center", va="center", weight="bold")
        ax.text(i, 0.35, words, ha="center", va="center", bbox=box, size="small")
        if i:
            arrow = {"arrowstyle": "->", "color": INK}
            ax.annotate("", (i - 0.42, 0.35), (i - 0.58, 0.35), arrowprops=arrow)
    ax.set(xlim=(-0.5, len(steps) - 0.5), ylim=(0, 1))
    ax.set_axis_off()
    return figure


def where_methods_act(stages: Mapping[str, Mapping[str, str]]) -> Figure:
    """A model's life from left to right. Under each stage, its methods, each with a few words."""
    deepest = max(map(len, stages.values()))
    figure, ax = plt.subplots(figsize=(10, 0.9 + 0.8 * deepest))
    box = {"boxstyle": BoxStyle("round", pad=0.7), "facecolor": "#eaf3fa", "edgecolor": BLUE}
    for i, (stage, methods) in enumerate(stages.items()):
        ax.text(i, 0, stage, ha="center", va="center", weight="bold", bbox=box, size="large")
        ax.annotate("", (i, 0.3), (i, 0.68), arrowprops={"arrowstyle": "-|>", "color": RED})
        if i:
            arrow = {"arrowstyle": "->", "color": INK, "lw": 1.5}
            ax.annotate("", (i - 0.38, 0), (i - 0.62, 0), arrowprops=arrow)
        for row, (method, words) in enumerate(methods.items()):
            ax.text(i, row + 0.75, method, ha="center", va="top", weight="bold")
            ax.text(i, row + 1, words, ha="center", va="top", size="small")
    ax.set(xlim=(-0.5, len(stages) - 0.5), ylim=(deepest + 0.55, -0.4))
    ax.set_axis_off()
    return figure
