"""The figures of notebook 06."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from privlab.studies.compare import evaluation
from privlab.studies.compare.evaluation import Results
from privlab.suite import viz

LINE_HEIGHT, LETTER_WIDTH = 0.045, 0.018  # as shares of a panel


def _title(attack: str) -> str:
    return attack.replace("_auc", "_AUC").replace("_", "\n", 1).replace("_", " ")


def _cells(ax: Axes, results: Results, shades: pd.DataFrame, palette: str) -> None:
    ax.imshow(shades, palette, vmin=0, vmax=1.15, aspect="auto")
    for (row, column), shade in np.ndenumerate(shades):
        found = results[shades.index[row]][shades.columns[column]]
        ink = "w" if shade > 0.68 else viz.INK
        ax.text(column, row - 0.1, f"{found.value:.2f}", color=ink, ha="center", va="center")
        interval = f"{found.low:.2f} to {found.high:.2f}"
        ax.text(column, row + 0.24, interval, color=ink, ha="center", va="center", size=7.5)
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)


def grid(
    results: Results, stages: Mapping[str, Sequence[str]], chance: Mapping[str, float]
) -> Figure:
    """Every defence against every attack, and the facts that it keeps. `stages` groups the rows."""
    names = [name for group in stages.values() for name in group]
    figure, (left, right) = plt.subplots(
        1, 2, figsize=(9.5, 1.1 + len(names) / 2), width_ratios=(len(chance), 1), sharey=True
    )
    _cells(left, results, evaluation.advantages(results, chance=chance).loc[names], "Oranges")
    left.set_xticks(range(len(chance)), [f"{_title(a)}\n(chance {chance[a]:.2g})" for a in chance])
    left.set_yticks(range(len(names)), names)
    kept = pd.DataFrame({"facts_kept": {n: results[n]["facts_kept"].value for n in names}})
    _cells(right, results, kept, "Blues")
    right.set_xticks([0], ["facts kept\nabout others"])
    top = -0.5
    for stage, group in stages.items():
        right.text(0.58, top + len(group) / 2, stage, va="center", color="#555c66")
        top += len(group)
        for ax in (left, right):
            ax.axhline(top, color="w", lw=4)
    return figure


def _label(ax: Axes, points: Mapping[str, tuple[float, float]], ends: Mapping[str, float]) -> None:
    """Name each point beyond the end of its bar, as little above or below as is clear."""
    to_panel = (ax.transScale + ax.transLimits).transform
    bars = {n: (*to_panel(at), to_panel((ends[n], at[1]))[0]) for n, at in points.items()}
    taken = list(bars.values())  # each is a left end, a height and a right end
    for name, (_, height, end) in sorted(bars.items(), key=lambda item: -item[1][1]):
        left, right = end + 0.025, end + 0.025 + LETTER_WIDTH * len(name)
        for shift in sorted(np.linspace(-0.3, 0.3, 61), key=abs):
            y = height + shift
            if not any(left < c and a < right and abs(y - b) < LINE_HEIGHT for a, b, c in taken):
                break
        taken.append((left, y, right))
        line = {"arrowstyle": "-", "color": "#c5cad1", "relpos": (0, 0.5), "shrinkB": 4}
        arrow = line if abs(shift) > 0.015 else None
        text = ax.annotate(
            name, points[name], (left, y), textcoords="axes fraction", va="center", arrowprops=arrow
        )
        text.set_bbox({"color": "w", "pad": 0.5})


def frontier(results: Results, risks: pd.Series) -> Figure:
    """Risk against each of two costs. A line joins the defences that only `retrained` may beat."""
    figure, axes = plt.subplots(1, 2, figsize=(10, 4.2), sharey=True)
    for ax, cost, better in zip(axes, ("facts_kept", "non_pii_perplexity"), (1, -1), strict=True):
        values = pd.Series({name: results[name][cost].value for name in results})
        best = evaluation.pareto_frontier(
            risks.drop("retrained"), better * values.drop("retrained")
        )
        ax.plot(values[best], risks[best], color=viz.GREY, ls="--", lw=1)
        for name, measured in results.items():
            ends = measured[cost].low, measured[cost].high
            ax.plot(ends, [risks[name]] * 2, color=viz.colour(name), lw=1.2)
            ax.plot(values[name], risks[name], "o", color=viz.colour(name), ms=7, mec="w")
        if better < 0:
            ax.set(xscale="log", xlim=(values.min() / 1.2, values.max() * 2))
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
            ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            ax.xaxis.set_minor_formatter(NullFormatter())
        else:
            ax.set(xlim=(-0.05, 1.3), xticks=np.linspace(0, 1, 6))
        ax.set_ylim(-0.08, 1.05)
        points = {name: (values[name], risks[name]) for name in results}
        _label(ax, points, {name: results[name][cost].high for name in results})
    axes[0].set(xlabel="facts kept about others ↑", ylabel="risk ↓", title="If the facts matter")
    axes[1].set(xlabel="perplexity on non-PII tokens ↓", title="If only the language matters")
    return figure
