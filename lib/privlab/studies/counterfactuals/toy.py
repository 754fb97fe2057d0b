"""An invented lender with two features, so that its whole decision rule fits in a picture."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

APPLICANT = pd.DataFrame({"income": [55.0], "savings": [12.0]}, index=["Applicant"])
HIGHEST = (120, 60)


class Lender(nn.Module):
    """Log-odds of approval: positive outside an ellipse, so that either feature can win it."""

    def __init__(self) -> None:
        super().__init__()
        self.enough = nn.Parameter(torch.tensor([80.0, 40.0]).double(), requires_grad=False)

    def forward(self, income_and_savings: Tensor) -> Tensor:
        return 4 * ((income_and_savings / self.enough).square().sum(dim=-1) - 1)


@dataclass
class Problem:
    """The lender as `wachter_descent` sees a model. A point, (…, 2), is a change in MADs."""

    applicant: tuple[float, float]
    mad: tuple[float, float]
    path: list[Tensor] = field(default_factory=list, repr=False)  # the rows asked about

    def rows(self, points: Tensor) -> Tensor:
        return points.new_tensor(self.applicant) + points * points.new_tensor(self.mad)

    def logit(self, points: Tensor) -> Tensor:
        return Lender()(self.rows(points))

    def distance(self, points: Tensor) -> Tensor:
        return points.abs().sum(dim=-1)

    def project(self, points: Tensor) -> Tensor:
        start, mad = points.new_tensor(self.applicant), points.new_tensor(self.mad)
        return points.clamp(-start / mad, (points.new_tensor(HIGHEST) - start) / mad)

    def is_valid(self, points: Tensor) -> Tensor:
        self.path.append(self.rows(points.detach()))
        return self.logit(points) > 0


def customers(seed: int) -> pd.DataFrame:
    """Generated incomes and savings, in thousands. People who earn more tend to save more."""
    rng = np.random.default_rng(seed)
    income = rng.normal(60, 22, 400)
    savings = 0.25 * income + rng.normal(6, 10, 400)
    table = pd.DataFrame({"income": income, "savings": savings}).round(1)
    return table[table["income"].between(5, 115) & table["savings"].between(0, 55)]
