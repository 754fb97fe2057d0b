"""The figures of notebook 06."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from privlab.attacks.membership import ATTACKS
from privlab.studies.compare import evaluation
from privlab.studies.compare.evaluation import Results
from privlab.studies.compare.measurements import Measurements
from privlab.suite import viz

Captioned = tuple[Figure, str]
STAGES = {
    "the bounds": ("undefended", "retrained"),
    "before\ntraining": ("scrubbing", "grasp"),
    "during": ("early_stopping", "dp"),
    "combined": ("scrubbing_dp",),
    "after": evaluation.AFTERWARDS,
}
LINE_HEIGHT, LETTER_WIDTH = 0.045, 0.013  # as shares of a panel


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


def outline() -> Captioned:
    steps = {
        "Train": "one model, on\nrecords about\ninvented people",
        "Attack": "in five ways,\nwith and without\nthose people",
        "Defend": "before, during\nand after\ntraining",
        "Compare": "every defence,\nevery attack,\nand the costs",
        "Choose": "for the threats\nthat matter\nto you",
    }
    return viz.flow_diagram(steps), "The plan of this notebook."


def membership(seen: Measurements, names: Sequence[str]) -> Captioned:
    figure, ax = plt.subplots(figsize=(8, 3.6))
    for shift, name in zip(np.linspace(-0.25, 0.25, len(names)), names, strict=True):
        found = evaluation.aucs(seen.found[name]["membership"], len(seen.people.protected))
        values = np.array([(it.value, it.low, it.high) for it in found.values()])
        rows = np.arange(len(found)) + shift
        ax.hlines(rows, values[:, 1], values[:, 2], color=viz.colour(name), lw=1, alpha=0.6)
        ax.plot(values[:, 0], rows, "o", color=viz.colour(name), ms=4, label=name)
    ax.axvline(0.5, color=viz.INK, ls=":", lw=1)
    ax.set_yticks(range(len(found)), [ATTACKS[it].title for it in found])
    ax.set(xlabel="AUC (0.5 is safest)", xlim=(-0.02, 1.02), ylim=(len(found) - 0.5, -0.5))
    figure.legend(loc="outside right center")
    return figure, (
        "Each of the nine membership attacks, with its 95% interval. One that lay far to the left "
        "of the dotted line would work in reverse."
    )


def grid(seen: Measurements) -> Captioned:
    """Every defence against every attack, and what it keeps."""
    results, chance, utilities = seen.results, seen.chance, evaluation.UTILITIES
    stages = {stage: [n for n in group if n in results] for stage, group in STAGES.items()}
    stages["yours"] = [n for n in results if not any(n in group for group in STAGES.values())]
    stages = {stage: group for stage, group in stages.items() if group}
    names = [name for group in stages.values() for name in group]
    figure, (left, right) = plt.subplots(
        1, 2, figsize=(10, 1.1 + len(names) / 2), width_ratios=(len(chance), 2), sharey=True
    )
    _cells(left, results, evaluation.advantages(results, chance=chance).loc[names], "Oranges")
    left.set_xticks(range(len(chance)), [f"{_title(a)}\n(chance {chance[a]:.2g})" for a in chance])
    left.set_yticks(range(len(names)), names)
    kept = pd.DataFrame({it: {n: results[n][it].value for n in names} for it in utilities})
    _cells(right, results, kept, "Blues")
    right.set_xticks([0, 1], ["facts kept\nabout others", "population\naccuracy"])
    top = -0.5
    for stage, group in stages.items():
        right.text(1.58, top + len(group) / 2, stage, va="center", color="#555c66")
        top += len(group)
        for ax in (left, right):
            ax.axhline(top, color="w", lw=4)
    return figure, (
        "Each attack's score against each defence, with its 95% interval. Darker orange is a "
        "larger advantage for the attacker. Darker blue is a more useful model."
    )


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


def frontier(results: Results, risks: pd.Series) -> Captioned:
    figure, ax = plt.subplots(figsize=(7.5, 4.6))
    kept = pd.Series({name: its["facts_kept"].value for name, its in results.items()})
    best = evaluation.pareto_frontier(risks.drop("retrained"), kept.drop("retrained"))
    ax.plot(kept[best], risks[best], color=viz.GREY, ls="--", lw=1)
    for name, measured in results.items():
        ends = measured["facts_kept"].low, measured["facts_kept"].high
        ax.plot(ends, [risks[name]] * 2, color=viz.colour(name), lw=1.2)
        ax.plot(kept[name], risks[name], "o", color=viz.colour(name), ms=7, mec="w")
    ax.set(xlim=(-0.05, 1.3), xticks=np.linspace(0, 1, 6), ylim=(-0.12, 1.05))
    ax.set(xlabel="facts kept about others ↑", ylabel="risk ↓")
    points = {name: (kept[name], risks[name]) for name in results}
    _label(ax, points, {name: its["facts_kept"].high for name, its in results.items()})
    return figure, (
        "Risk against the facts kept, with 95% intervals for those. The dashed line joins the "
        "defences on the Pareto frontier, with retrained left out. If only the pattern matters, "
        "read the heights alone."
    )
