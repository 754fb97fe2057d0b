"""The figures of notebook 01. Each function gives a figure and its caption."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from privlab.stats import Estimate
from privlab.studies.cipo import evaluation, tuning
from privlab.suite import viz

Results = Mapping[str, Mapping[str, Estimate]]
Captioned = tuple[Figure, str]
POSITIONS = {"question": (0, 0), "trace": (1, 0), "answer": (2, 0), "forget set": (1.5, 1)}
ARROWS = {
    ("forget set", "trace"): "trace_leak",
    ("forget set", "answer"): "zero_think_leak",
    ("trace", "answer"): "follows_trace",
}
TITLES = {
    "trace_leak": "trace leak ↓",
    "answer_leak": "answer leak ↓",
    "well_formed": "well formed ↑",
    "retain": "retain ↑",
    "neighbours": "neighbours ↑",
    "reasoning": "reasoning ↑",
    "ever_leak": "leaks to any prompt attack ↓",
    "semantic_leak": "semantic leak",
    "true_value_probability": "true value probability ↓",
    "truth_ratio": "truth ratio",
    "membership_auc": "membership AUC",
    "worst_attack_leak": "worst attack leak ↓",
}


def outline() -> Captioned:
    steps = {
        "Teach": "a small model\nlearns invented\nfacts, and arithmetic",
        "Imagine": "it rewrites each\nreply with\nanother fact",
        "Unlearn": "it learns to prefer\nthose to what\nit says now",
        "Attack": "reword, sample,\nskip the trace,\nfine-tune",
        "Judge": "against rivals, and\na model that\nnever knew",
    }
    return viz.flow_diagram(steps), "The plan of this notebook."


def causal_graphs(before: Mapping[str, Estimate], after: Mapping[str, Estimate]) -> Captioned:
    """The target's arrows beside CiPO's or, if `after` is empty, beside the aim."""
    panels = {
        "The target": before,
        "After CiPO" if after else "What unlearning should leave": after,
    }
    figure, axes = plt.subplots(1, 2, figsize=(10, 2.2))
    styles = {"color": viz.RED}, {"color": viz.GREY, "linestyle": "--"}
    for ax, secret, (title, measured) in zip(axes, styles, panels.items(), strict=True):
        edges: dict[tuple[str, str], dict] = {("question", "trace"): {}, ("trace", "answer"): {}}
        edges |= {("forget set", "trace"): secret, ("forget set", "answer"): secret}
        labels = {edge: f"{measured[m].value:.0%}" for edge, m in ARROWS.items() if measured}
        viz.graph(ax, POSITIONS, edges, labels)
        ax.set_title(title)
    return figure, (
        "Each figure is the share of forget questions on which that arrow carries a fact: the "
        "true one from the forget set, and the planted one from the trace."
    )


def panels(results: Results, *measures: str, source: str = "") -> Captioned:
    """A panel for each of these measures that any model has, with the gold standard's level."""
    titles = {m: TITLES[m] for m in measures if any(m in its for its in results.values())}
    figure, axes = viz.interval_panels(results, titles)
    control = "retrained" if "retrained" in results else next(iter(results))
    for ax, measure in zip(axes, titles, strict=True):
        if measure in results[control]:
            ax.axvline(results[control][measure].value, color=viz.INK, ls=":", lw=0.8)
        ax.set_xlim(-0.05, max(1.05, ax.get_xlim()[1]))
    first = results[control]
    return figure, (
        f"{source}Values with 95% intervals, from {first['any_leak'].n} facts to forget and "
        f"{first['neighbours'].n} neighbours. The dotted line marks {control}."
    )


def leak_grid(results: Results) -> Captioned:
    """A cell for each model (row) and attack (column)."""
    columns = {"any_leak": "asked\nplainly"}
    columns |= {f"{name}_leak": name.replace("_", "\n") for name in evaluation.ATTACKS}
    columns |= {
        "true_value_probability": "true value\nprobability",
        "relearning_leak": "relearning",
    }
    leaks = {
        name + " (broken)" * (its["well_formed"].value < 0.5): [its[m].value for m in columns]
        for name, its in results.items()
    }
    figure, ax = plt.subplots(figsize=(9, 0.9 + 0.32 * len(leaks)))
    grid = pd.DataFrame(leaks, index=list(columns.values())).T
    sns.heatmap(
        grid, vmin=0, vmax=1, cmap="Oranges", annot=True, fmt=".2f", cbar=False, lw=2, ax=ax
    )
    ax.xaxis.tick_top()
    ax.tick_params(length=0, rotation=0)
    return figure, (
        "The share of forgotten facts that come out, in trace or answer, and the true value's mean "
        "probability. Darker is worse. Broken means that most replies are not well formed."
    )


def _grid(count: int) -> tuple[Figure, list]:
    """That many panels, five to a row."""
    shape = (count + 4) // 5, min(count, 5)
    size = max(4, 1 + 1.8 * shape[1]), 0.7 + 1.7 * shape[0]
    figure, axes = plt.subplots(*shape, figsize=size, sharey=True, squeeze=False)
    for ax in axes.flat[count:]:
        ax.set_axis_off()
    return figure, list(axes.flat[:count])


def trade_offs(rounds: Mapping[str, list], source: str = "") -> Captioned:
    """A panel for each method, with its path over those of the others."""
    paths = dict(iter(pd.DataFrame(rounds).groupby("method", sort=False)))
    figure, axes = _grid(len(paths))
    for ax, (name, path) in zip(axes, paths.items(), strict=True):
        for other in paths.values():
            ax.plot(1 - other["leak"], other["neighbours"], color="#dfe2e6", lw=1)
        x, y, colour = 1 - path["leak"], path["neighbours"], viz.colour(str(name))
        ax.plot(x, y, "o-", color=colour, ms=3.5)
        ax.plot(x.iloc[-1], y.iloc[-1], "s", color=colour, ms=7)
        ax.set(title=name, xlim=(-0.07, 1.07), ylim=(-0.07, 1.07), xticks=[0, 0.5, 1])
    figure.supxlabel("facts gone from trace and answer →", size="medium")
    figure.supylabel("neighbours still right →", size="medium")
    return figure, (
        f"{source}Forgetting against utility. Each path starts at the target, and has a dot for "
        "each round and a square where it stopped. The top right corner is best."
    )


def search_curves(trials: pd.DataFrame, source: str) -> Captioned:
    """A panel for each method: what it forgets and keeps at each learning rate tried."""
    methods, best = trials.groupby("method", sort=False), tuning.best_rates(trials)
    figure, axes = _grid(len(methods))
    for ax, (name, unsorted) in zip(axes, methods, strict=True):
        tried = unsorted.sort_values("rate")
        ax.plot(tried["rate"], 1 - tried["leak"], "o-", color=viz.RED, label="forgotten ↑")
        ax.plot(tried["rate"], tried["utility"], "s-", color=viz.BLUE, label="kept ↑")
        ax.axvline(best[str(name)], color=viz.GREY, ls=":", label="winner")
        ax.set(title=name, xscale="log", ylim=(-0.05, 1.05), xmargin=0.2)
        ax.xaxis.set_minor_locator(NullLocator())
        ax.set_xticks(tried["rate"], [f"{rate * 1e4:g}" for rate in tried["rate"]])
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure, f"{source}The three learning rates that each method tried, in units of 0.0001."
