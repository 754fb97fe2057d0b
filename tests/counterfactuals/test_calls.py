"""What a model is given, and what is made of its answer."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from torch import nn

from privlab.counterfactuals import Explainer

LINE = pd.DataFrame({"x": range(11)})
GRID = pd.DataFrame([(x / 2, kind) for x in range(21) for kind in range(3)], columns=["x", "kind"])


class Mixed(nn.Module):
    """Accepts when x, plus 0, 1 or 2 for the kind, exceeds 7.25."""

    def __init__(self):
        super().__init__()
        self.kinds = nn.Embedding.from_pretrained(torch.arange(3.0)[:, None])
        self.weight = nn.Parameter(torch.ones(1, 1))

    def forward(self, amounts, kinds):
        return amounts @ self.weight + self.kinds(kinds) - 7.25


class Packed(Mixed):
    def forward(self, batch):
        return {"logits": super().forward(batch["amounts"], batch["kinds"])}


def tensors(rows):
    return torch.tensor(rows[["x"]].to_numpy()), torch.tensor(rows["kind"].to_numpy())


def named(rows):
    return {"kinds": rows["kind"].to_numpy("int8"), "amounts": rows[["x"]]}


@pytest.mark.parametrize("solver", ["search", "dice"])
@pytest.mark.parametrize(
    ("kind", "encode"),
    [(Mixed, tensors), (Mixed, lambda rows: [*tensors(rows)]), (Mixed, named), (Packed, named)],
)
@pytest.mark.slow
def test_a_module_may_take_several_inputs_and_whole_numbers(kind, encode, solver):
    explainer = Explainer(kind(), GRID, encode=encode, categorical=["kind"])
    rows = explainer.explain(GRID.iloc[[1]], 1, 1, solver, frozen=["kind"], robust=False).rows
    assert rows[["x", "kind"]].to_numpy().tolist() == [[6.5, 1]]
    assert rows["score"][0] == pytest.approx(1 / (1 + np.exp(-0.25)))


def test_whole_numbers_reach_an_embedding_without_an_encoder():
    module = nn.Embedding.from_pretrained(torch.arange(11.0)[:, None] - 6.5)
    assert Explainer(module, LINE).explain(LINE.head(1), 1, k=1, robust=False).rows[
        "x"
    ].tolist() == [7]


def test_a_function_may_take_several_inputs_and_return_a_tensor():
    module = Mixed().double()
    explainer = Explainer(lambda x, kind: module(x, kind).sigmoid(), GRID, encode=tensors)
    assert explainer.explain(GRID.head(1), 1, 1, frozen="kind", robust=False).rows[
        "x"
    ].tolist() == [7.5]


def test_an_estimator_that_was_fitted_on_single_precision_gets_it():
    table = LINE.astype("float32")
    model = KMeans(2, init=np.array([[1], [9]], "float32"), n_init=1).fit(table.to_numpy())
    least = table["x"][model.labels_ == 1].min()
    assert Explainer(model, table).explain(table.head(1), 1, k=1).rows["x"].tolist() == [least]


def test_an_estimator_gets_its_columns_in_its_own_order():
    model = LogisticRegression().fit(GRID, GRID["x"] > 7)
    rows = Explainer(model, GRID[["kind", "x"]]).explain(GRID.head(1), True).rows
    assert model.predict(rows[["x", "kind"]]).tolist() == [True] * 4


@pytest.mark.parametrize("solver", ["search", "dice", "wachter"])
@pytest.mark.slow
def test_inference_mode_changes_no_row(solver):
    def rows(module):
        explainer = Explainer(module, GRID, encode=tensors, categorical=["kind"])
        return explainer.explain(GRID.head(2), 1, 2, solver, max_changes=1).rows

    module = Mixed()
    expected = rows(module)
    assert len(expected) >= 2
    with torch.inference_mode():
        for each in (module, deepcopy(module)):  # the copy has inference tensors
            pd.testing.assert_frame_equal(rows(each), expected)


class Decides(nn.Module):
    def forward(self, x):
        return (x[:, 0] > 6).long()


@pytest.mark.parametrize(
    "model",
    [
        RidgeClassifier().fit(LINE, (LINE["x"] > 6) * 1),
        lambda rows: rows["x"] > 6,
        lambda rows: (rows["x"] > 6).astype(float),
        lambda rows: np.column_stack([6.5 - rows["x"], rows["x"] - 6.5]),
        Decides(),
    ],
)
def test_a_model_without_probabilities_gets_no_score(model):
    rows = Explainer(model, LINE).explain(LINE.head(1), 1, k=1).rows
    assert rows["x"].tolist() == [7]
    assert rows["score"].isna().all()


def test_logits_that_are_declared_give_a_probability():
    explainer = Explainer(lambda rows: rows["x"] - 6.5, LINE, output="logits")
    score = explainer.explain(LINE.head(1), 1, k=1, robust=False).rows["score"][0]
    assert score == pytest.approx(1 / (1 + np.exp(-0.5)))


def test_predict_may_give_the_probabilities():
    class Net:
        def predict(self, rows):
            return np.column_stack([1 - rows["x"] / 10, rows["x"] / 10])

    rows = Explainer(Net(), LINE).explain(LINE.head(1), 1, k=1, robust=False).rows
    assert rows[["x", "score"]].to_numpy().tolist() == [[6, 0.6]]


def test_a_table_of_another_library_is_told_how_to_convert():
    table = pa.Table.from_pandas(LINE)
    with pytest.raises(ValueError, match=r"train_features must be a pandas .*\.to_pandas"):
        Explainer(Decides(), table)
    with pytest.raises(ValueError, match=r"queries must be a pandas .*\.to_pandas"):
        Explainer(Decides(), LINE).explain(table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": "ny"}, "classes must be a list"),
        ({"classes": {"no", "yes"}}, "classes must be a list"),
        ({"ordered": {"x": set(range(11))}}, "order of 'x' must be a list"),
        ({"ordered": ["x"]}, "ordered must be a dict"),
        ({"encode": lambda rows: {"x": ["a"] * len(rows)}}, "encode must return numbers"),
        ({"encode": lambda rows: (rows, rows)}, "failed on what encode makes"),
        ({"one_hot": ["x"]}, "list of lists"),
        ({"codes": {"x": ["none"]}}, "'x' is numeric"),
    ],
)
def test_an_option_of_the_wrong_form_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Explainer(Decides(), LINE, **options)
