"""The figures of notebook 05, each with its caption."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from privlab import stats
from privlab.studies.counterfactuals import experiments
from privlab.studies.counterfactuals.measurements import Measurements
from privlab.studies.counterfactuals.toy import APPLICANT, Lender, Problem
from privlab.suite import viz

Captioned = tuple[Figure, str]
ABLATIONS = (
    *("wachter", "dice_published", "dice_published@no_posthoc", *experiments.BASELINES),
    "dice@boundary",
    "random_rows",
)


def outline() -> Captioned:
    steps = {
        "Decide": "a forest and\na network refuse\nsome people",
        "Build": "Wachter's descent\nand DiCE's loss\nreverse each refusal",
        "Constrain": "keep to what\nthe person\ncan really do",
        "Evaluate": "valid? near?\nvaried? lifelike?\nlasting?",
        "Judge": "each published\nclaim against\nour intervals",
    }
    return viz.flow_diagram(steps), "The plan of this notebook."


def _draw_plane(ax: Axes, people: pd.DataFrame, counterfactuals: pd.DataFrame, title: str) -> None:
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


def definition(
    people: pd.DataFrame, answers: Mapping[str, pd.DataFrame], mad: pd.Series
) -> Captioned:
    figure, axes = plt.subplots(1, len(answers), figsize=(10, 3), sharey=True)
    for ax, (title, rows) in zip(axes, answers.items(), strict=True):
        _draw_plane(ax, people, rows, title)
    nearest = next(iter(answers.values())).iloc[0][mad.index]
    radius = ((nearest - APPLICANT.iloc[0]).abs() / mad).sum()
    corners = np.array([[1, 0], [0, 1], [-1, 0], [0, -1], [1, 0]]) * mad.to_numpy()
    axes[0].plot(*(APPLICANT.to_numpy() + radius * corners).T, "--", color=viz.BLUE, lw=1)
    return figure, (
        "The black dot is the applicant, grey dots are other customers, and arrows end at "
        "counterfactuals. Every point on the dashed diamond is equally far from the applicant."
    )


def descent(people: pd.DataFrame, problem: Problem) -> Captioned:
    path = torch.stack(problem.path).reshape(len(problem.path), -1, 2)[:, 0]  # (steps, 2)
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3))
    _draw_plane(left, people, people.head(0), "The path")
    left.plot(*path.T, color=viz.colour("wachter"), lw=2)
    right.plot(probability := Lender()(path).sigmoid(), color=viz.colour("wachter"))
    distance = ((path - path[0]).abs() / path.new_tensor(problem.mad)).sum(dim=1)
    best = int(distance.where(probability > 0.5, torch.inf).argmin())
    for ax, point in ((left, path[best]), (right, (best, probability[best]))):
        ax.plot(*point, "*", color=viz.colour("wachter"), ms=13, mec=viz.INK)
    right.axhline(0.5, color=viz.INK, lw=0.8, ls=":")
    right.set(title="Its progress", xlabel="step", ylabel="probability of approval", ylim=(0, 1))
    return figure, (
        "One descent from the applicant. Above the dotted line, the lender approves. The star is "
        "the nearest valid point on the way."
    )


def ablations(seen: Measurements) -> Captioned:
    panels = {"usable": "usable ↑", "diversity": "diversity ↑"}
    panels |= {"features_changed": "changes ↓", "distance": "distance ↓", "cost": "cost ↓"}
    figure, _ = viz.interval_panels(
        {it: seen.results[it] for it in seen.run.chosen(ABLATIONS)}, panels
    )
    return figure, (
        f"Gradient methods on the network: means over {len(seen.queries['network'])} queries with "
        f"95% intervals, k = {seen.k}. Arrows show which direction is better."
    )


def set_size(seen: Measurements) -> Captioned:
    figure, ax = plt.subplots(figsize=(6, 3))
    sizes = seen.sizes.set_sizes
    for name in seen.run.chosen(["dice_published", *experiments.BASELINES]):
        usable = [seen.results[f"{name}@k{k}"]["usable"] for k in sizes]
        viz.interval_line(ax, sizes, usable, viz.colour(name), name)
    ax.set(xlabel="counterfactuals asked for (k)", ylabel="usable ↑", ylim=(0, 1.05), xticks=sizes)
    ax.legend()
    return figure, "The share of distinct, valid rows as k grows. At k = 1 there is no DPP term."


def robustness(seen: Measurements) -> Captioned:
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6))
    lines = [
        (left, "survives_retraining", viz.SKY, "another seed"),
        (left, "survives_bootstrap", viz.BLUE, "a bootstrap sample"),
        (left, "survives_noise", viz.GREEN, "loosely followed"),
        (left, "convinces_network", viz.ORANGE, "the network decides"),
        (right, "cost", viz.BLUE, ""),
    ]
    margins, aim = experiments.MARGINS, seen.status["search"]["aim"].max()
    for ax, measure, shade, label in lines:
        found = [seen.results[name][measure] for name in margins.values()]
        viz.interval_line(ax, list(margins), found, shade, label)
        ax.plot(aim, seen.results["search"][measure].value, "*", color=shade, ms=12, mec=viz.INK)
    real = seen.results["real_rows"]["survives_bootstrap"].value
    left.axhline(real, color=viz.BLUE, ls=":", label="real people, bootstrap")
    left.set(ylabel="share still accepted ↑", title="What a margin buys", ylim=(0, 1.05))
    right.set(ylabel="cost ↓", title="What it costs", ylim=0)
    for ax in (left, right):
        ax.set_xlabel("probability demanded")
    figure.legend(*left.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure, (
        "The forest's counterfactuals, when it is retrained in two ways, when each number is "
        "missed by about half a MAD, and when the network decides. Stars mark the default aim."
    )


def hardness(seen: Measurements) -> Captioned:
    figure, ax = plt.subplots(figsize=(6, 2.8))
    widths = experiments.WIDTHS
    solved = [seen.results[f"search@sat{width}"]["solved"] for width in widths]
    viz.interval_line(ax, widths, solved, viz.BLUE, "")
    ax.set(xlabel="yes-or-no features", ylabel="share solved ↑", ylim=(-0.03, 1.03), xticks=widths)
    return figure, f"Search with its budget of 5,000 rows, on {solved[0].n} formulas of each size."


def attributions(weights: pd.DataFrame, importance: pd.Series) -> Captioned:
    """A panel for each column of `weights`, showing the features that matter most to SHAP."""
    weights = weights.loc[weights["SHAP"].abs().nlargest(12).index[::-1]]
    figure, axes = plt.subplots(1, 3, figsize=(10, 1.2 + 0.25 * len(weights)), sharey=True)
    for ax, (name, values) in zip(axes, weights.items(), strict=False):
        ax.barh(weights.index, values, color=[viz.GREEN if v > 0 else viz.RED for v in values])
        ax.axvline(0, color=viz.INK, lw=0.8)
        ax.set(title=name, xlabel="effect on the probability")
        ax.locator_params(axis="x", nbins=5)
    axes[2].barh(weights.index, importance.reindex(weights.index), color=viz.colour("search"))
    axes[2].set(title="Counterfactuals", xlabel="share of rows that change it", xlim=(0, 1))
    return figure, (
        "Our applicant and the network. LIME: the effect of one more standard deviation of a "
        "number, or of having this level rather than another. SHAP: each feature's share of the "
        "gap between this prediction and the average one. Right: the local importance."
    )


def boundary(f1: pd.DataFrame) -> Captioned:
    figure, ax = plt.subplots(figsize=(7.5, 3))
    radii = experiments.RADII
    for name in experiments.GUESSERS:
        means = [stats.mean(f1[name][f1["radius"] == radius]) for radius in radii]
        viz.interval_line(ax, radii, means, viz.colour(name), name)
    ax.set(xlabel="radius of the neighbourhood (MADs)", ylabel="F1 ↑", ylim=(0, 1), xticks=radii)
    figure.legend(loc="outside right center")
    return figure, "How well each explanation predicts which nearby rows the network accepts."


def digits(
    rows: Mapping[str, Tensor], read_as: Mapping[str, list[int]], targets: list[int]
) -> Captioned:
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
    return (
        figure,
        "Ten queries. Under each image is the judge's reading, green if it is the target.",
    )


def causes() -> Captioned:
    """Who causes what in the generated hiring world."""
    places = {"group (A)": (0, 1.0), "ability (U)": (0, 0.0), "hired": (2, 0.5)}
    places |= {"test": (1, 1.0), "interview": (1, 0.0)}
    edges = {("group (A)", score): {"color": viz.RED} for score in ("test", "interview")}
    edges |= {("ability (U)", score): {} for score in ("test", "interview")}
    edges |= {(score, "hired"): {} for score in ("test", "interview")}
    figure, ax = plt.subplots(figsize=(5.5, 1.8))
    viz.graph(ax, places, edges)
    return figure, "Both groups are equally able, but group 1 scores higher on both (orange)."
