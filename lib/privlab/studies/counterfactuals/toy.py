"""An invented lender with two features, so that its whole decision rule fits in a picture."""

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from torch import Tensor, nn

from privlab.suite import viz

APPLICANT = pd.DataFrame({"income": [55.0], "savings": [12.0]}, index=["Applicant"])


class Lender(nn.Module):
    """Log-odds of approval: positive outside an ellipse, so that either feature can win it."""

    def __init__(self) -> None:
        super().__init__()
        self.enough = nn.Parameter(torch.tensor([80.0, 40.0]).double(), requires_grad=False)

    def forward(self, income_and_savings: Tensor) -> Tensor:
        return 4 * ((income_and_savings / self.enough).square().sum(dim=-1) - 1)


def customers(seed: int) -> pd.DataFrame:
    """Generated incomes and savings, in thousands. People who earn more tend to save more."""
    rng = np.random.default_rng(seed)
    income = rng.normal(60, 22, 400)
    savings = 0.25 * income + rng.normal(6, 10, 400)
    table = pd.DataFrame({"income": income, "savings": savings}).round(1)
    return table[table["income"].between(5, 115) & table["savings"].between(0, 55)]


def draw_plane(ax: Axes, people: pd.DataFrame, counterfactuals: pd.DataFrame, title: str) -> None:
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


def draw_equal_distance(ax: Axes, mad: np.ndarray, radius: float) -> None:
    """The diamond of points whose changes add up to `radius` MADs."""
    corners = np.array([[1, 0], [0, 1], [-1, 0], [0, -1], [1, 0]])
    ax.plot(*(APPLICANT.to_numpy() + radius * mad * corners).T, "--", color=viz.BLUE, lw=1)
