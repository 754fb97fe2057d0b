import numpy as np
import pandas as pd
import pytest
import torch

from privlab.counterfactuals import Explainer

SCHOOL = ["none", "school", "college"]


class Bank(torch.nn.Module):
    """Approves when age / 10 + 2 × pay + (0, 1 or 3 for schooling) + (1 in town b) exceeds 9."""

    def forward(self, inputs):
        return inputs @ torch.tensor([0.1, 2, 1, 3, 1]).to(inputs) - 9.004

    @staticmethod
    def encode(rows):
        levels = [rows["school"] == "school", rows["school"] == "college", rows["town"] == "b"]
        return np.column_stack([rows["age"], rows["pay"], *levels]).astype(float)

    @staticmethod
    def approves(rows):
        """The same rule, written independently."""
        schooling = rows["school"].map({"none": 0, "school": 1, "college": 3}).astype(float)
        return rows["age"] / 10 + 2 * rows["pay"] + schooling + (rows["town"] == "b") > 9.004


@pytest.fixture(scope="session")
def people():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": rng.integers(20, 60, 600).astype("int16"),
            "school": rng.choice(SCHOOL, 600),
            "pay": rng.uniform(0, 4, 600).round(1),
            "town": pd.Categorical(rng.choice(["a", "b", "c"], 600)),
        }
    )


@pytest.fixture(scope="session")
def bank():
    return Bank()


@pytest.fixture(scope="session")
def explainer(bank, people):
    return Explainer(bank, people, encode=bank.encode, ordered={"school": SCHOOL})


@pytest.fixture(scope="session")
def refused(bank, people):
    rows = people[~bank.approves(people)].head(6)
    return rows.set_axis([f"person {i}" for i in range(6)])


SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in ("dice", "wachter", "exhaustive")]


@pytest.fixture(params=["search", "spheres", "nearest", *SLOW])
def method(request):
    return request.param
