"""The figures of notebook 04."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import NullFormatter
from sklearn.metrics import roc_curve

from privlab import stats
from privlab.attacks.membership import CLASSIC
from privlab.studies.privmedchat.twins import COPIES
from privlab.suite import viz

Estimates = Mapping[str, Mapping[str, stats.Estimate]]
Attacks = Mapping[str, tuple[Sequence[bool], pd.DataFrame]]  # who was a member, and six scores
SHOWN = ("overfit", "twin", "twin@dp", "privmedchat")


def outline() -> tuple[Figure, str]:
    steps = {
        "Twins": "one model leaks;\nits twin, with\nDP-SGD, does not",
        "SFT": "DP-SFT learns\nthe doctors'\nanswers",
        "Reward": "a DP reward model\nlearns which\nanswer is better",
        "PPO": "DP-PPO improves\nthe answers by\nthat reward",
        "Check": "compose ε, hunt\nbugs, attack,\nmeasure quality",
    }
    return viz.flow_diagram(steps), "The plan of this notebook."


def _losses(ax: Axes, included: Sequence[bool], found: pd.DataFrame) -> None:
    loss, member = -found["loss"].to_numpy(), np.array(included)
    bins = np.linspace(loss.min(), loss.max(), 32).tolist()
    ax.hist(loss[member], bins, color=viz.PINK, alpha=0.8, label="members")
    ax.hist(loss[~member], bins, color=viz.INK, histtype="step", lw=1.5, label="outsiders")
    ax.set(xlabel="loss per token", ylabel="records")


def threat(included: Sequence[bool], found: pd.DataFrame) -> tuple[Figure, str]:
    figure, ax = plt.subplots(figsize=(8, 2.3))
    _losses(ax, included, found)
    ax.legend()
    return figure, (
        "The twin's loss on each audited record. Where the two groups part, a threshold tells who "
        "was a patient."
    )


def _roc(ax: Axes, attacks: Attacks, attack: str) -> None:
    least = 1 / max(len(found) for _, found in attacks.values())
    ax.plot([least, 1], [least, 1], ":", color=viz.INK, lw=1, label="chance")
    for name, (included, found) in attacks.items():
        fpr, tpr, _ = roc_curve(included, found[attack])
        ax.plot(fpr, tpr, color=viz.colour(name), label=name)
    ax.set(xscale="log", yscale="log", xlim=(2 * least, 1), ylim=(2 * least, 1.15))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())


def twins(attacks: Attacks) -> tuple[Figure, str]:
    figure, axes = plt.subplots(1, 3, figsize=(10, 2.9))
    for ax, name in zip(axes, ("twin", "twin@dp"), strict=False):
        _losses(ax, *attacks[name])
        ax.set_title(name)
    _roc(axes[2], {name: it for name, it in attacks.items() if name.startswith("twin")}, "loss")
    axes[2].set(title="The loss attack", xlabel="false-positive rate", ylabel="true-positive rate")
    axes[2].legend(loc="center left", bbox_to_anchor=(1, 0.5))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower left", ncols=2)
    return figure, (
        "The same records and epochs, without DP and with it. Right: for each threshold on the "
        "loss, the share of members found against the share of outsiders accused."
    )


def canaries(measured: Estimates) -> tuple[Figure, str]:
    titles = {"extracted": "Share recited exactly ↓", "loss": "Loss on the secret ↑"}
    figure, axes = plt.subplots(1, 2, figsize=(8, 2.6))
    copies = [it for it in (0, *sorted(set(COPIES))) if f"canary_loss_x{it}" in measured["twin"]]
    for ax, (metric, title) in zip(axes, titles.items(), strict=True):
        for name in ("twin", "twin@dp"):
            points = [measured[name][f"canary_{metric}_x{it}"] for it in copies]
            viz.interval_line(ax, range(len(copies)), points, viz.colour(name), name)
        ax.set_xticks(range(len(copies)), list(map(str, copies)))
        ax.set(title=title, xlabel="copies in the training records")
    axes[1].legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure, "Canaries by how often they were planted. Those with no copy show chance."


def rarity(measured: Estimates) -> tuple[Figure, str]:
    titles = {"entity_f1": "Entity F1 ↑", "perplexity": "Perplexity ↓"}
    figure, axes = plt.subplots(1, 2, figsize=(8, 2.6))
    for ax, (metric, title) in zip(axes, titles.items(), strict=True):
        for name in ("twin", "twin@dp"):
            points = [measured[name][f"{metric}_{group}"] for group in ("common", "rare")]
            viz.interval_line(ax, [0, 1], points, viz.colour(name), name)
        ax.set_xticks([0, 1], [f"common (n = {points[0].n})", f"rare (n = {points[1].n})"])
        ax.set(title=title, xlim=(-0.4, 1.4))
    axes[1].legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure, (
        "Held-out patients, with 95% intervals. A patient's condition counts as rare if fewer "
        "training records name it than name the average patient's."
    )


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
        separately.items(), (viz.SKY, viz.ORANGE, viz.PINK, viz.GREEN), strict=False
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


def rocs(attacks: Attacks) -> tuple[Figure, str]:
    figure, axes = plt.subplots(2, 3, figsize=(10, 5.6), sharex=True, sharey=True)
    for ax, attack in zip(axes.flat, CLASSIC, strict=True):
        _roc(ax, {name: it for name, it in attacks.items() if name in SHOWN} or attacks, attack)
        ax.set_title(attack)
    figure.supxlabel("false-positive rate: outsiders accused", size="medium")
    figure.supylabel("true-positive rate: members found", size="medium")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right center")
    return figure, (
        "ROC curves, on logarithmic axes. An attack is dangerous if its curve is high at the "
        "left, where it accuses few outsiders."
    )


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


def quality(measured: Estimates, names: Sequence[str]) -> tuple[Figure, str]:
    panels = {"entity_f1": "entity F1 ↑", "hallucination": "hallucination ↓"}
    panels |= {"escalation": "escalation ↑", "false_alarm": "false alarm ↓"}
    figure, _ = viz.interval_panels({it: measured[it] for it in names if it in measured}, panels)
    return figure, "Greedy answers to the held-out patients, with 95% intervals."


def equal_budgets(measured: Estimates, names: Sequence[str], source: str) -> tuple[Figure, str]:
    panels = {"entity_f1": "entity F1 ↑", "perplexity": "perplexity ↓"}
    panels["hallucination"] = "hallucination ↓"
    figure, axes = viz.interval_panels({n: measured[n] for n in names if n in measured}, panels)
    for ax, metric in zip(axes, panels, strict=True):
        ax.axvline(measured["dp_sft"][metric].value, color=viz.INK, ls=":", lw=1)
    return figure, (
        f"{source} Each row goes on from dp_sft, the dotted line, and spends the rest of the same "
        "budget. The bars are 95% intervals."
    )


def sweep(measured: Estimates, budgets: Sequence[float], source: str) -> tuple[Figure, str]:
    titles = {"entity_f1": "Entity F1 ↑", "perplexity": "Perplexity ↓"}
    figure, axes = plt.subplots(1, 2, figsize=(8, 3))
    for ax, (metric, title) in zip(axes, titles.items(), strict=True):
        for name in ("dp_sft", "privmedchat", "dp_sft_full_budget"):
            points = [measured[f"{name}@eps{budget:g}"][metric] for budget in budgets]
            viz.interval_line(ax, budgets, points, viz.colour(name), name)
        if "rlhf" in measured:
            ax.axhline(measured["rlhf"][metric].value, color=viz.ORANGE, ls="--", label="rlhf")
        ax.set(title=title, xlabel="ε of the whole pipeline", xticks=budgets)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure, (
        f"{source} The price of privacy. Each point is one training run, and the dashed line is "
        "the pipeline without noise."
    )
