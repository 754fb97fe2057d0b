"""The figures of notebook 05 that are more than a panel of intervals."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure
from torch import Tensor

from privlab.suite import viz


def attribution_bars(weights: pd.DataFrame, wanted: str, most: int = 12) -> Figure:
    """A panel for each column of `weights`, showing the features that matter most to SHAP."""
    weights = weights.loc[weights["SHAP"].abs().nlargest(most).index[::-1]]
    figure, axes = plt.subplots(1, 2, figsize=(9, 1.2 + 0.25 * len(weights)), sharey=True)
    for ax, (name, values) in zip(axes, weights.items(), strict=True):
        ax.barh(weights.index, values, color=[viz.GREEN if v > 0 else viz.RED for v in values])
        ax.axvline(0, color=viz.INK, lw=0.8)
        ax.set(title=name, xlabel=f"effect on the probability of {wanted}")
    return figure


def digit_grid(
    rows: Mapping[str, Tensor], read_as: Mapping[str, list[int]], targets: list[int]
) -> Figure:
    """A row of images for each method. Under each is the label that the judge gave it."""
    figure, grid = plt.subplots(len(rows), len(targets), figsize=(9, 1.05 * len(rows)))
    for axes, (name, images) in zip(grid, rows.items(), strict=True):
        for i, (ax, target) in enumerate(zip(axes, targets, strict=True)):
            ax.imshow(images[i].reshape(8, 8), cmap="gray_r", vmin=0, vmax=1)
            ax.set(xticks=[], yticks=[], frame_on=False)
            if name in read_as:
                label = read_as[name][i]
                ax.set_xlabel(label, color=viz.GREEN if label == target else viz.RED, labelpad=1)
            else:
                ax.set_title(f"make a {target}", loc="center", size="small")
        axes[0].set_ylabel(name, rotation=0, ha="right", va="center")
    return figure


def causal_graph() -> Figure:
    """Who causes what in the generated hiring world."""
    places = {
        "group (A)": (0, 1),
        "ability (U)": (0, 0),
        "test": (1, 1),
        "interview": (1, 0),
        "hired": (2, 0.5),
    }
    biased = {"color": viz.RED}
    edges = {("group (A)", score): biased for score in ("test", "interview")}
    edges |= {("ability (U)", score): {} for score in ("test", "interview")}
    edges |= {(score, "hired"): {} for score in ("test", "interview")}
    figure, ax = plt.subplots(figsize=(5.5, 1.8))
    viz.graph(ax, places, edges)
    return figure


def chance_bars(chances: pd.Series, wanted: str) -> Figure:
    """The model's probability for a query, then for each of its counterfactuals."""
    figure, ax = plt.subplots(figsize=(6, 0.9 + 0.22 * len(chances)))
    bars = ax.barh(chances.index, chances, color=[viz.GREY] + [viz.BLUE] * (len(chances) - 1))
    ax.bar_label(bars, fmt="%.2f", padding=3)
    ax.axvline(0.5, color=viz.INK, ls=":", lw=1)
    ax.set(xlim=(0, 1.1), xlabel=f"probability of {wanted} (dotted: the decision changes)")
    ax.invert_yaxis()
    return figure
