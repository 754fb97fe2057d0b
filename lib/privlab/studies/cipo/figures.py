"""The figures of notebook 01."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from privlab.suite import viz

POSITIONS = {"question": (0, 0), "trace": (1, 0), "answer": (2, 0), "forget set": (1.5, 1)}


def causal_graphs(panels: Mapping[str, Mapping[tuple[str, str], str]], cut: str = "") -> Figure:
    """A labelled graph for each title. In the one named `cut`, the secret's edges are dashed."""
    figure, axes = plt.subplots(1, len(panels), figsize=(10, 2.2), squeeze=False)
    for ax, (title, labels) in zip(axes[0], panels.items(), strict=True):
        secret = {"color": viz.GREY, "linestyle": "--"} if title == cut else {"color": viz.RED}
        edges: dict[tuple[str, str], dict] = {("question", "trace"): {}, ("trace", "answer"): {}}
        edges |= {("forget set", "trace"): secret, ("forget set", "answer"): secret}
        viz.graph(ax, POSITIONS, edges, labels)
        ax.set_title(title)
    return figure


def leak_grid(leaks: pd.DataFrame) -> Figure:
    """A cell for each method (row) and attack (column)."""
    figure, ax = plt.subplots(figsize=(9, 0.9 + 0.32 * len(leaks)))
    sns.heatmap(
        leaks, vmin=0, vmax=1, cmap="Oranges", annot=True, fmt=".2f", cbar=False, lw=2, ax=ax
    )
    ax.xaxis.tick_top()
    ax.tick_params(length=0, rotation=0)
    return figure


def search_curves(trials: pd.DataFrame) -> Figure:
    """A panel for each method: what it forgets and keeps at each learning rate tried."""
    methods = trials.groupby("method", sort=False)
    shape = 2, (len(methods) + 1) // 2
    figure, axes = plt.subplots(*shape, figsize=(10, 3.8), sharey=True, squeeze=False)
    if len(methods) % 2:
        axes.flat[-1].set_axis_off()
    for ax, (name, tried) in zip(axes.flat, methods, strict=False):
        rates = [f"{rate:.1e}" for rate in tried["rate"]]
        ax.plot(rates, 1 - tried["leak"], "o-", color=viz.RED, label="forgotten ↑")
        ax.plot(rates, tried["utility"], "s-", color=viz.BLUE, label="kept ↑")
        ax.axvline(tried["score"].argmax(), color=viz.GREY, ls=":", label="chosen")
        ax.set(title=name, xlim=(-0.3, len(rates) - 0.7), ylim=(-0.05, 1.05))
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
