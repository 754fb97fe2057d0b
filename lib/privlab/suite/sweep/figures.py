"""One figure for each metric of a sweep."""

from collections.abc import Sequence

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from privlab.suite import viz

MARKERS = "osD^v<>PX"
COLUMNS = 5


def label(row: pd.Series, setting: Sequence[str]) -> str:
    return ", ".join(f"{name} = {row[name]}" for name in setting)


def _curves(figure: Figure, means: pd.DataFrame, runs: pd.DataFrame, name: str) -> None:
    """A panel for each method: there can be thirty, and their bands would hide each other."""
    methods, values = means["method"].unique(), sorted(means[name].unique())
    rows = -(-len(methods) // COLUMNS)
    figure.set_size_inches(10, 0.5 + 1.6 * rows)
    axes = figure.subplots(rows, COLUMNS, sharey=True, squeeze=False).ravel()
    for ax, method in zip(axes, methods, strict=False):
        its, seeds = (table[table["method"] == method].sort_values(name) for table in (means, runs))
        colour = viz.colour(method)
        ax.plot(its[name], its["value"], "o-", color=colour)
        ax.fill_between(its[name], its["low"], its["high"], color=colour, alpha=0.15, lw=0)
        ax.plot(seeds[name], seeds["value"], ".", color=viz.INK, ms=3)
        if values[0] > 0 and values[-1] >= 10 * values[0]:
            ax.set_xscale("log")
            ax.minorticks_off()
        ax.set_xticks(values, [f"{value:g}" for value in values])
        ax.set_title(method, size="small", weight="normal")
    for ax in axes[len(methods) :]:
        ax.remove()


def _dots(ax: Axes, means: pd.DataFrame, runs: pd.DataFrame, setting: Sequence[str]) -> None:
    methods = {method: row for row, method in enumerate(means["method"].unique())}
    named = [table.apply(label, axis=1, args=(setting,)) for table in (means, runs)]
    names = named[0].unique()
    for i, (name, colour) in enumerate(
        zip(names, sns.color_palette(n_colors=len(names)), strict=True)
    ):
        its, seeds = means[named[0] == name], runs[named[1] == name]
        shift = 0.7 * ((i + 0.5) / len(names) - 0.5)
        rows = its["method"].map(methods) + shift
        ax.hlines(rows, its["low"], its["high"], color=colour, lw=1)
        ax.plot(its["value"], rows, MARKERS[i % len(MARKERS)], color=colour, ms=5, label=name)
        ax.plot(seeds["value"], seeds["method"].map(methods) + shift, "|", color=colour, ms=8)
    ax.set_yticks(list(methods.values()), list(methods))
    ax.set_ylim(len(methods) - 0.5, -0.5)


def metric(means: pd.DataFrame, runs: pd.DataFrame, setting: Sequence[str]) -> Figure:
    """Curves if one number was varied, and otherwise a row for each method."""
    figure, title = Figure(), means["metric"].iloc[0]
    if len(setting) == 1 and means[setting[0]].dtype.kind in "if":
        _curves(figure, means, runs, setting[0])
        title += f", against {setting[0]}"
    else:
        figure.set_size_inches(8, 1.1 + 0.15 * len(means) + 0.12 * means["method"].nunique())
        _dots(figure.subplots(), means, runs, setting)
        if setting:
            figure.legend(loc="outside right upper")
    figure.suptitle(title, x=0.01, ha="left", weight="bold")
    return figure
