"""The figures of notebook 05 that are more than a panel of intervals."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from privlab.studies.counterfactuals.toy import APPLICANT, Lender
from privlab.suite import viz


def draw_plane(ax: Axes, people: pd.DataFrame, counterfactuals: pd.DataFrame, title: str) -> None:
    """The lender's two regions, the applicant, and an arrow to each counterfactual."""
    income, savings = np.meshgrid(np.linspace(0, 120, 121), np.linspace(0, 60, 121))
    logit = Lender()(torch.tensor(np.stack([income, savings], axis=-1))).numpy()
    ax.contourf(income, savings, logit, [-99, 0, 99], colors=["#fbeee6", "#e3f3ec"])
    ax.contour(income, savings, logit, [0], colors=viz.INK, linewidths=1)
    ax.scatter(people["income"], people["savings"], s=4, color=viz.GREY, alpha=0.45, lw=0)
    start = tuple(APPLICANT.iloc[0])
    arrow = {"arrowstyle": "->", "color": viz.BLUE, "lw": 1.6}
    for end in counterfactuals[["income", "savings"]].itertuples(index=False):
        ax.annotate("", end, start, arrowprops=arrow)
        ax.plot(*end, "o", color=viz.BLUE, ms=5)
    ax.plot(*start, "o", color=viz.INK)
    ax.text(3, 3, "refused", color=viz.RED)
    ax.text(117, 55, "approved", color=viz.GREEN, ha="right")
    ax.set(title=title, xlabel="income (thousands)", ylabel="savings (thousands)")
    ax.set(xlim=(0, 120), ylim=(0, 60))


def draw_equal_distance(ax: Axes, mad: np.ndarray, radius: float) -> None:
    """The diamond of points whose changes add up to `radius` MADs."""
    corners = np.array([[1, 0], [0, 1], [-1, 0], [0, -1], [1, 0]])
    ax.plot(*(APPLICANT.to_numpy() + radius * mad * corners).T, "--", color=viz.BLUE, lw=1)


def attribution_bars(weights: pd.DataFrame, wanted: str, top: int = 12) -> Figure:
    """A panel for each column of `weights`, showing the features that matter most to SHAP."""
    weights = weights.loc[weights["SHAP"].abs().nlargest(top).index[::-1]]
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
    places = {"group (A)": (0, 1.0), "ability (U)": (0, 0.0), "hired": (2, 0.5)}
    places |= {"test": (1, 1.0), "interview": (1, 0.0)}
    edges = {("group (A)", score): {"color": viz.RED} for score in ("test", "interview")}
    edges |= {("ability (U)", score): {} for score in ("test", "interview")}
    edges |= {(score, "hired"): {} for score in ("test", "interview")}
    figure, ax = plt.subplots(figsize=(5.5, 1.8))
    viz.graph(ax, places, edges)
    return figure
