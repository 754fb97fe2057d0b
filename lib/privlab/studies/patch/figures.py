"""The figures of notebook 03, other than the explorer's."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from privlab.stats import Estimate
from privlab.studies.patch import ioi
from privlab.studies.patch.evaluation import TRIES, cost
from privlab.suite import viz

SCORERS = {
    "eap": ("EAP", viz.ORANGE),
    "eap_ig": ("EAP-IG", viz.BLUE),
    "random": ("random", viz.GREY),
    "yours": ("yours", viz.GREEN),
}
MARKERS = dict.fromkeys(["scrubbing", "dp", "apneap", "patch_dp"], "s")
MARKERS |= {"early_stopping": "^", "temperature": "v", "matched_random_edges": "P"}
ATTACKS = {
    "recall": "recall, unprompted ↓",
    "prompted_recall": "prompted, one guess ↓",
    "patient_recall": f"prompted, {TRIES} tries ↓",
    "membership_auc": "membership AUC",
}
WRECKED = 10  # times the perplexity; anything worse is drawn there
Captioned = tuple[Figure, str]
Results = Mapping[str, Mapping[str, Estimate]]


def outline() -> Captioned:
    steps = {
        "Leak": "tune a model, and\nsample names\nout of it",
        "Build": "activation patching,\nthen EAP-IG, and\ncheck the scores",
        "Cut": "as the paper says,\nas its code does,\nand with a guard",
        "Compare": "other defences,\ncheap tricks,\nbetter attacks",
        "Judge": "the paper's claims,\non real\njudgments",
    }
    return viz.flow_diagram(steps), "The plan of this notebook."


def stream() -> Captioned:
    """One block, as a stream and as a graph."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 2.5))
    line = {"embed": (0, 0), "+": (1.4, 0), " + ": (2.8, 0), "logits": (3.8, 0)}
    positions = line | {"head 0": (0.7, 1), "head 1": (0.7, -1), "MLP": (2.1, 1)}
    steps = [("embed", "head 0"), ("embed", "head 1"), ("head 0", "+"), ("head 1", "+")]
    flow = {step: {} for step in [*steps, ("+", "MLP"), ("MLP", " + ")]}  # type: ignore[var-annotated]
    thick = {"linewidth": "3", "color": viz.GREY}
    flow |= dict.fromkeys([("embed", "+"), ("+", " + "), (" + ", "logits")], thick)
    viz.graph(left, positions, flow)
    left.set_title("As it is computed: each part adds to one stream")

    nodes = {"embed": (0, 0), "head 0": (1.1, 1), "head 1": (1.1, -1), "MLP": (2.6, 1)}
    nodes["logits"] = (3.8, 0)
    order = list(nodes)
    edges: dict[tuple[str, str], dict[str, str]] = {
        (u, v): {} for i, u in enumerate(order) for v in order[i + 1 :] if u[:4] != v[:4]
    }
    edges["head 1", "MLP"] = {"color": viz.RED, "linewidth": "2.5"}
    viz.graph(right, nodes, edges)
    right.set_title("The same, with each sum written out as edges")
    return figure, (
        "One block with two heads. To patch the orange edge is to change what the MLP hears from "
        "head 1, while the logits still hear it truly."
    )


def agreement(checked: pd.DataFrame) -> Captioned:
    figure, axes = plt.subplots(1, 2, figsize=(8, 3.7), sharex=True, sharey=True)
    for ax, method in zip(axes, ("eap", "eap_ig"), strict=True):
        title, colour = SCORERS[method]
        ends = checked["exact"].agg(["min", "max"])
        ax.plot(ends, ends, color=viz.GREY, lw=1, ls="--")
        ax.plot(checked["exact"], checked[method], "o", color=colour, alpha=0.75, ms=5)
        ax.set_xscale("symlog", linthresh=0.01)
        ax.set_yscale("symlog", linthresh=0.01)
        ax.xaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_major_formatter("{x:g}")
        rank = checked["exact"].corr(checked[method], method="spearman")
        ax.set(title=f"{title}: rank correlation {rank:.2f}", xlabel="exact rise in loss (nats)")
    axes[0].set_ylabel("estimate")
    return figure, (
        f"{len(checked)} edges. A perfect estimate lies on the dashes. The scales are logarithmic "
        "beyond ±0.01."
    )


def ioi_heads(heads: pd.DataFrame) -> Captioned:
    figure, ax = plt.subplots(figsize=(9, 3.2))
    shades = [viz.BLUE, viz.SKY, viz.RED, viz.GREEN, viz.ORANGE, viz.PINK, "#7a5195", viz.GREY]
    colours = dict(zip([*ioi.CIRCUIT, ""], shades, strict=True))
    names = [head[1:].replace("h", "") for head in heads.index]
    ax.bar(names, heads["score"], color=[colours[role] for role in heads["role"]])
    ax.axhline(0, color=viz.INK, lw=0.8)
    keys = [Patch(color=c, label=role or "not in the circuit") for role, c in colours.items()]
    ax.legend(handles=keys, ncols=3, loc="upper right", fontsize="small")
    ax.set(xlabel="layer.head", ylabel="effect on the logit difference")
    ax.tick_params("x", rotation=45)
    return figure, (
        f"{(heads['role'] != '').sum()} of our top {len(heads)} heads are in the published "
        "circuit. The colours are its roles; the heights are our scores."
    )


def faithfulness(curves: pd.DataFrame) -> Captioned:
    figure, ax = plt.subplots(figsize=(6, 2.9))
    for method in curves:
        label, colour = SCORERS[str(method)]
        ax.plot(curves.index, curves[method], "o-", color=colour, label=label, ms=4)
    ax.axhline(1, color=viz.INK, lw=0.8, ls=":")
    ax.set(xscale="log", xlabel="edges kept", ylabel="faithfulness ↑")
    ax.set_xticks(curves.index, [f"{share:.0%}" for share in curves.index])
    ax.minorticks_off()
    figure.legend(loc="outside right center")
    return (
        figure,
        "The sooner a curve reaches the dotted line, the better its ranking of the edges.",
    )


def head_maps(influence: pd.DataFrame, heads: int) -> Captioned:
    layers, limit = len(influence) // heads, influence.abs().max().max()
    size = (1.2 + 3 * influence.shape[1], min(1 + 0.25 * layers, 6))
    figure, axes = plt.subplots(1, influence.shape[1], figsize=size, sharey=True, squeeze=False)
    for ax, kind in zip(axes[0], influence, strict=True):
        grid = influence[kind].to_numpy().reshape(layers, heads)
        image = ax.imshow(grid, "RdBu_r", vmin=-limit, vmax=limit, origin="lower", aspect="auto")
        ax.set(title=kind, xlabel="head")
        ax.locator_params(integer=True)
    axes[0, 0].set_ylabel("layer")
    figure.colorbar(image, ax=axes[0], label="nats")
    return (
        figure,
        "Each head's outgoing scores, summed. Red heads help recall; blue ones hinder it.",
    )


def _grid(ax: Axes, values: pd.DataFrame, title: str, **style: object) -> None:
    sns.heatmap(values, annot=True, cbar=False, square=True, linewidths=2, ax=ax, **style)
    ax.set_title(title)
    ax.tick_params(length=0, rotation=0)


def between_kinds(overlap: pd.DataFrame, change: pd.DataFrame) -> Captioned:
    figure, (left, right) = plt.subplots(1, 2, figsize=(8.5, 3.3))
    _grid(left, overlap, "Overlap of circuits (Jaccard)", fmt=".2f", cmap="Blues", vmin=0, vmax=1)
    left.set(xlabel="from one half of the pairs", ylabel="from the other half")
    _grid(right, change, "Change in recall", fmt="+.2f", cmap="RdBu_r", vmin=-1, vmax=1)
    right.set(xlabel="kind patched", ylabel="kind measured")
    return figure, (
        "Left: the share of edges that two top-5% circuits have in common. The diagonal is what "
        "two halves of one kind share. Right: zero ablation of one kind's top 1% of head edges."
    )


def search(log: pd.DataFrame) -> Captioned:
    figure, axes = plt.subplots(1, 3, figsize=(9.5, 2.4))
    titles = {"forgetting": "forgetting (nats a value) ↑", "harm": "harm (nats a token) ↓"}
    for ax, (column, title) in zip(axes, (titles | {"cut": "gates past ½"}).items(), strict=True):
        ax.plot(log.index + 1, log[column], color=viz.colour("patch_guarded"))
        ax.set(title=title, xlabel="step")
    axes[1].axhline(0, color=viz.GREY, lw=0.8)
    return figure, "The guarded search. Each step sees a few records, so the curves are noisy."


def trade_off(results: Results, curves: Mapping[str, Sequence[str]], source: str = "") -> Captioned:
    def rise(ratio: float) -> float:
        return min(ratio, WRECKED) - 1

    figure, ax = plt.subplots(figsize=(9.5, 5))
    for method in sorted(curves, key=lambda name: (not name.startswith("patch"), name)):
        style: dict = {"color": viz.colour(method), "marker": MARKERS.get(method, "o")}
        costs = [rise(cost(results[name]).value) for name in curves[method]]
        leaks = [results[name]["recall"].value for name in curves[method]]
        line = "-" if method.startswith("patch") else "--"
        ax.plot(costs, leaks, ls=line, lw=1.3, ms=5, label=method, **style)
        # `matched_random_edges` alone is the guarded patch's control, and is not on that curve.
        if method in results and method != "matched_random_edges":
            paid, leak = cost(results[method]), results[method]["recall"]
            x, faint = rise(paid.value), {"color": style["color"], "lw": 1, "alpha": 0.4}
            ax.plot([rise(paid.low), rise(paid.high)], [leak.value] * 2, **faint)
            ax.plot([x, x], [leak.low, leak.high], **faint)
            ax.plot(x, leak.value, ms=10, mec="white", zorder=3, **style)
    start = results["undefended"]["recall"].value
    ax.plot(0, start, "*", ms=15, color=viz.INK, zorder=4, label="undefended")
    ax.set_xscale("asinh", linear_width=0.15)
    left, right = ax.get_xlim()
    ticks = {r: f"{r:+.0%}" for r in (-0.5, -0.25, -0.1, 0, 0.1, 0.25, 0.5)}
    ticks |= {1: "×2", 3: "×4", WRECKED - 1: f"×{WRECKED} or more"}
    shown = [r for r in ticks if left < r < right]
    ax.set_xticks(shown, [ticks[r] for r in shown])
    ax.minorticks_off()
    ax.axvline(0, color=viz.GREY, lw=0.8, ls=":")
    ax.set(xlabel="perplexity against undefended: overall or non-PII, whichever is worse ↓")
    ax.set(ylabel="recall ↓", ylim=(-0.04 * max(start, 0.01), None))
    figure.legend(loc="outside right center")
    return figure, (
        f"{source}Leakage against cost: the lower left is best. Each curve joins one method's "
        "settings. A large mark is the setting that the tables use, with its 95% intervals."
    )


def attacks(results: Results) -> Captioned:
    figure, axes = viz.interval_panels(results, ATTACKS)
    axes[3].axvline(0.5, color=viz.GREY, ls=":")
    return figure, "Four attacks, with 95% intervals. The dotted line is chance."
