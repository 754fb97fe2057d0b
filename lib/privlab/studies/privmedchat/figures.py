"""The figures of notebook 04."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from sklearn.metrics import roc_curve

from privlab import stats
from privlab.attacks.membership import CLASSIC
from privlab.suite import viz

Estimates = Mapping[str, Mapping[str, stats.Estimate]]


def losses(loss: np.ndarray, included: Sequence[bool]) -> Figure:
    figure, ax = plt.subplots(figsize=(8, 2.3))
    member, bins = np.array(included), np.linspace(0, loss.max(), 40).tolist()
    ax.hist(loss[member], bins, color=viz.RED, alpha=0.75, label="members")
    ax.hist(loss[~member], bins, color=viz.BLUE, alpha=0.6, label="outsiders")
    ax.set(xlabel="loss per token", ylabel="records")
    ax.legend()
    return figure


def one_step(gradients: np.ndarray, clipped: np.ndarray, noise: np.ndarray) -> Figure:
    """The last of the gradients is the unusual patient's."""
    figure, axes = plt.subplots(1, 3, figsize=(10, 3.3))
    colours = [viz.BLUE] * (len(gradients) - 1) + [viz.RED]
    for ax, rows, title in [(axes[0], gradients, "Gradients"), (axes[1], clipped, "Clipped")]:
        origin = np.zeros(len(rows))
        ax.quiver(origin, origin, *rows.T, color=colours, angles="xy", scale_units="xy", scale=1)
        ax.add_patch(Circle((0, 0), 1, fill=False, ls=":", color=viz.INK))
        reach = 1.15 * max(np.abs(rows).max(), 1)
        ax.set(title=title, xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    for rows, draws, colour, label in zip(
        (clipped[:-1], clipped),
        np.split(noise, 2),
        (viz.BLUE, viz.RED),
        ("without the orange record", "with it"),
        strict=True,
    ):
        axes[2].scatter(*(rows.sum(axis=0) + draws).T, s=6, color=colour, alpha=0.5, label=label)
    axes[2].set(title="Summed, with noise")
    axes[2].set_aspect("equal", adjustable="datalim")
    figure.legend(loc="outside lower right", ncols=2, handletextpad=0)
    return figure


def zones() -> Figure:
    figure, ax = plt.subplots(figsize=(10, 3.4))
    bands = {
        "PRIVATE\nrecords, and all\nmade from them": (2, "#fdeee4"),
        "RELEASABLE\npublic, or paid\nfor with ε": (1, "#e6f4ee"),
        "EVALUATION\nno guarantee,\nno way back": (0, "#eef0f3"),
    }
    for label, (y, colour) in bands.items():
        ax.axhspan(y - 0.46, y + 0.46, color=colour, lw=0)
        ax.text(-1.4, y, label, va="center", size="small", weight="bold")
    places: dict[str, tuple[float, float]] = {
        "answers": (1, 2),
        "pairs": (2.1, 2),
        "rollouts": (3.2, 2),
        "public model,\npublic prompts": (0, 1),
        "tuned model": (1, 1),
        "reward model": (2.1, 1),
        "final model": (3.2, 1),
        "tests, attacks, curves": (3.2, 0),
    }
    noisy = [
        ("answers", "tuned model"),
        ("pairs", "reward model"),
        ("rollouts", "final model"),
    ]
    chain = list(places)[3:]
    edges: dict[tuple[str, str], dict] = {edge: {} for edge in pairwise(chain)}
    edges |= {edge: {"color": viz.RED, "lw": 2} for edge in noisy}
    viz.graph(ax, places, edges)
    for source, _ in noisy:
        ax.text(places[source][0] + 0.05, 1.5, "clip + noise", color=viz.RED, va="center")
    ax.set(xlim=(-1.5, 3.9), ylim=(-0.5, 2.5))
    return figure


def spending(separately: Mapping[str, float], composed: float) -> Figure:
    figure, ax = plt.subplots(figsize=(8, 1.9))
    left = 0.0
    for (name, own), colour in zip(
        separately.items(), (viz.SKY, viz.ORANGE, viz.PINK), strict=False
    ):
        ax.barh("added up", own, left=left, color=colour, label=f"{name}: {own:.2f}")
        left += own
    ax.barh("composed", composed, color=viz.BLUE)
    for row, total in enumerate((left, composed)):
        ax.text(total, row, f" {total:.2f}", va="center", weight="bold")
    ax.set(xlabel="ε (lower is more private)", xlim=(0, 1.1 * max(left, composed, 0.01)))
    ax.invert_yaxis()
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def influences(moved: Mapping[str, Sequence[float]], sound: Sequence[str]) -> Figure:
    figure, ax = plt.subplots(figsize=(8, 3))
    for row, (name, values) in enumerate(moved.items()):
        colour = viz.BLUE if name in sound else viz.RED
        ax.plot(values, [row] * len(values), "o", color=colour, alpha=0.6)
    ax.axvline(1, color=viz.INK, ls=":")
    ax.set_yticks(range(len(moved)), list(moved))
    ax.set(xlabel="distance that one record moves the sum, in units of C", xlim=(0, None))
    ax.set_ylim(len(moved) - 0.5, -0.5)
    return figure


def rocs(attacks: Mapping[str, tuple[Sequence[bool], pd.DataFrame]]) -> Figure:
    """A panel for each attack, and a curve for each model: (who was a member, their scores)."""
    figure, axes = plt.subplots(2, 3, figsize=(10, 5.6), sharex=True, sharey=True)
    for ax, attack in zip(axes.flat, CLASSIC, strict=True):
        ax.plot([0, 1], [0, 1], ":", color=viz.INK, lw=1, label="chance")
        for name, (included, found) in attacks.items():
            fpr, tpr, _ = roc_curve(included, found[attack])
            ax.plot(fpr, tpr, color=viz.colour(name), label=name)
        ax.set_title(attack)
    figure.supxlabel("false-positive rate: outsiders accused", size="medium")
    figure.supylabel("true-positive rate: members found", size="medium")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right center")
    return figure


def _curve(ax: Axes, replay: pd.DataFrame, measure: str, name: str) -> None:
    by_step = replay.groupby("done")[measure]
    means = [stats.mean(values) for _, values in by_step]
    viz.interval_line(ax, sorted(set(replay["done"])), means, viz.colour(name), name)


def ppo_curves(replays: Mapping[str, pd.DataFrame]) -> Figure:
    titles = {
        "reward": "Its own reward",
        "kl": "KL from the start, nats",
        "entity_f1": "Entity F1 ↑",
    }
    figure, axes = plt.subplots(1, 3, figsize=(10, 2.7))
    for ax, (measure, title) in zip(axes, titles.items(), strict=True):
        for name, replay in replays.items():
            _curve(ax, replay, measure, name)
        ax.set(title=title, xlabel="% of PPO's steps")
    axes[1].legend()
    return figure


def sweep(measured: Estimates, budgets: Sequence[float]) -> Figure:
    titles = {"entity_f1": "Entity F1 ↑", "perplexity": "Perplexity ↓"}
    titles["membership_auc"] = "Strongest attack's AUC ↓"
    figure, axes = plt.subplots(1, 3, figsize=(10, 3))
    for ax, (metric, title) in zip(axes, titles.items(), strict=True):
        for name in ("dp_sft", "privmedchat", "dp_sft_full_budget"):
            points = [measured[f"{name}@eps{budget:g}"].get(metric) for budget in budgets]
            if found := [point for point in points if point]:
                viz.interval_line(ax, budgets, found, viz.colour(name), name)
        ax.axhline(measured["rlhf"][metric].value, color=viz.colour("rlhf"), ls="--", label="rlhf")
        ax.set(title=title, xlabel="ε of the whole pipeline", xticks=budgets)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure
