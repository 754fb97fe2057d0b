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
from privlab.suite import viz

KIND_COLOURS = {"name": viz.BLUE, "location": viz.GREEN, "race": viz.PINK}
SCORERS = {
    "eap": ("EAP", viz.ORANGE),
    "eap_ig": ("EAP-IG", viz.BLUE),
    "random": ("random", viz.GREY),
}
MARKERS = {"undefended": "*", "scrubbing": "s", "dp": "s", "apneap": "s", "patch_dp": "s"}
MARKERS |= {"early_stopping": "^", "temperature": "v", "random_edges": "X"}
MARKERS |= {"matched_random_edges": "P", "patch_official@few": "D", "apneap@10": "D"}


def stream() -> Figure:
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
    return figure


def agreement(checked: pd.DataFrame) -> Figure:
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
    return figure


def ioi_heads(heads: pd.DataFrame) -> Figure:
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
    return figure


def faithfulness(curves: Mapping[str, pd.DataFrame]) -> Figure:
    size = (1 + 3 * len(curves), 2.9)
    figure, axes = plt.subplots(1, len(curves), figsize=size, sharey=True, squeeze=False)
    for ax, (kind, curve) in zip(axes[0], curves.items(), strict=True):
        for method in curve:
            label, colour = SCORERS[str(method)]
            ax.plot(curve.index, curve[method], "o-", color=colour, label=label, ms=4)
        ax.axhline(1, color=viz.INK, lw=0.8, ls=":")
        ax.set(title=kind, xscale="log", xlabel="edges kept")
        ax.set_xticks(curve.index, [f"{share:.0%}" for share in curve.index])
        ax.minorticks_off()
    axes[0, 0].set_ylabel("faithfulness ↑")
    axes[0, 0].legend()
    return figure


def head_maps(influence: pd.DataFrame, heads: int) -> Figure:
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
    return figure


def _grid(ax: Axes, values: pd.DataFrame, title: str, **style: object) -> None:
    sns.heatmap(values, annot=True, cbar=False, square=True, linewidths=2, ax=ax, **style)
    ax.set_title(title)
    ax.tick_params(length=0, rotation=0)


def between_kinds(overlap: pd.DataFrame, change: pd.DataFrame) -> Figure:
    figure, (left, right) = plt.subplots(1, 2, figsize=(8.5, 3.3))
    _grid(left, overlap, "Overlap of circuits (Jaccard)", fmt=".2f", cmap="Blues", vmin=0, vmax=1)
    left.set(xlabel="from one half of the pairs", ylabel="from the other half")
    _grid(right, change, "Change in recall", fmt="+.2f", cmap="RdBu_r", vmin=-1, vmax=1)
    right.set(xlabel="kind measured", ylabel="kind patched")
    return figure


def search(log: pd.DataFrame) -> Figure:
    figure, axes = plt.subplots(1, 3, figsize=(9.5, 2.4))
    titles = {"forgetting": "forgetting (nats a value) ↑", "harm": "harm (nats a token) ↓"}
    for ax, (column, title) in zip(axes, (titles | {"cut": "gates past ½"}).items(), strict=True):
        ax.plot(log.index + 1, log[column], color=viz.colour("patch_guarded"))
        ax.set(title=title, xlabel="step")
    axes[1].axhline(0, color=viz.GREY, lw=0.8)
    return figure


def trade_off(results: Mapping[str, Mapping[str, Estimate]], methods: Sequence[str]) -> Figure:
    """The checkpoints of early stopping are joined by a line, and so are the temperatures."""
    figure, ax = plt.subplots(figsize=(9.5, 4.6))
    for method in methods:
        variants = [name for name in results if name.startswith(f"{method}@")]
        series = variants if method in ("early_stopping", "temperature") else [method]
        colour, marker = viz.colour(method), MARKERS.get(method, "o")
        costs = [results[name]["non_pii_ratio"] for name in series]
        leaks = [results[name]["recall"] for name in series]
        for name, cost, leak in zip(series, costs, leaks, strict=True):
            x, y = cost.value - 1, leak.value
            ax.plot([cost.low - 1, cost.high - 1], [y, y], color=colour, lw=1, alpha=0.35)
            ax.plot([x, x], [leak.low, leak.high], color=colour, lw=1, alpha=0.35)
            # On the outer side, clear of the undefended model's star.
            place = {"xytext": (6 if x > 0 else -6, 4), "textcoords": "offset points"}
            place["ha"] = "left" if x > 0 else "right"
            label = name.removeprefix(method).lstrip("@")
            ax.annotate(label, (x, y), color=colour, size="small", **place)  # type: ignore[arg-type]
        points = [c.value - 1 for c in costs], [leak.value for leak in leaks]
        style = "-" if len(series) > 1 else ""
        size: dict = {"ms": 14, "zorder": 3} if marker == "*" else {"ms": 8}
        ax.plot(*points, ls=style, lw=1, marker=marker, color=colour, label=method, **size)
    ax.set_xscale("asinh", linear_width=0.06)
    left, right = ax.get_xlim()
    rises = [r for r in (-0.9, -0.5, -0.1, 0, 0.1, 0.5, 2, 9, 99, 999, 99_999) if left < r < right]
    ax.set_xticks(rises, [f"{r:+.0%}" if r < 1 else f"×{r + 1:,}" for r in rises])
    ax.minorticks_off()
    ax.axvline(0, color=viz.GREY, lw=0.8, ls=":")
    ax.set(xlabel="perplexity on non-PII tokens, against undefended ↓", ylabel="recall ↓")
    ax.set_ylim(bottom=-0.04)
    figure.legend(loc="outside right center")
    return figure
