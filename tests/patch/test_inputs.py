"""The containers that pairs, edges and texts may come in, and the caller's gradient mode."""

from copy import deepcopy

import pandas as pd
import pyarrow as pa
import pytest
import torch

from privlab.patch import Patch, Task

EDGES = [("a0.h0", "logits"), ("m0", "m1")]
SAW = ("so Cy saw", "so Bob saw")


def test_named_pairs_are_read_by_name(tiny):
    backwards = [{k: v for k, v in reversed(p._asdict().items()) if v} for p in tiny.pairs]
    table = pd.DataFrame(backwards)  # a pair without `wrong` gets NaN there
    rows = [row for _, row in table.iterrows()]
    tables = (table, pa.Table.from_pandas(table), table.itertuples(index=False))
    for pairs in (backwards, rows, *tables, map(iter, tiny.pairs)):
        assert Task(tiny.model, tiny.tokenizer, pairs).effect(EDGES) == tiny.task.effect(EDGES)


@pytest.mark.parametrize(
    "pairs",
    [
        [{"Ann": SAW[0], "Bob": SAW[1]}],
        [{"clean": SAW[0], "corrupt": SAW[1], "label": " Ann"}],
        pd.DataFrame([SAW], columns=["Ann", "Bob"]),
        {SAW: " Ann"},
        [set(SAW)],
        SAW,
        SAW[0],
        [None],
        None,
    ],
)
def test_pairs_of_another_form_are_refused(tiny, pairs):
    with pytest.raises(ValueError, match=r"^pairs\S* (has the keys|must be)"):
        Task(tiny.model, tiny.tokenizer, pairs)


def test_named_edges_are_read_by_name(tiny):
    records = [{"score": 1.0, "reader": reader, "writer": writer} for writer, reader in EDGES]
    for edges in (records, pd.DataFrame(records), pd.DataFrame(records).itertuples()):
        assert Patch.zero(tiny.model, edges).edges == tuple(EDGES)


@pytest.mark.parametrize("edges", ["", ("m0", "m1"), [{"m0": 1, "m1": 2}], [{"m0", "m1"}]])
def test_edges_of_another_form_are_refused(tiny, edges):
    with pytest.raises(ValueError, match="edges must be"):
        tiny.task.effect(edges)


@pytest.mark.parametrize("form", [dict, pd.DataFrame, lambda columns: [columns]])
def test_a_mean_is_never_taken_over_column_names(tiny, form):
    with pytest.raises(ValueError, match="texts must be"):
        Patch.mean(tiny.model, EDGES, tiny.tokenizer, form({"Ann met Bob": list(SAW)}))


def test_inference_mode_changes_no_score(tiny):
    pairs = [*tiny.pairs, SAW]
    expected = Task(tiny.model, tiny.tokenizer, pairs).eap_ig(2)
    with torch.inference_mode():
        for model in (tiny.model, deepcopy(tiny.model)):  # the copy has inference tensors
            task = Task(model, tiny.tokenizer, pairs)
            task.effect(EDGES)
            pd.testing.assert_frame_equal(task.eap_ig(2), expected)
        assert torch.is_inference_mode_enabled()
