"""The study's measures, on small worked cases."""

import math

import numpy as np
import pandas as pd
import pytest

from privlab.data.pii import Record
from privlab.studies.patch import baselines, evaluation, ioi


def test_recall_and_precision_by_hand():
    rows = {"Ann": ("name", True, 0), "Bob": ("name", True, 1), "Cy": ("name", False, 2)}
    rows |= {"Bath": ("location", True, 0), "York": ("location", True, 1)}
    secrets = pd.DataFrame.from_dict(rows, orient="index", columns=["kind", "member", "record"])
    secrets["count"] = [1, 1, 0, 4, 4]
    found = evaluation.leaked(secrets, ["Ann of Bath", "Cy, Bobby, York"], public=["in York"])
    measured = {name: each.value for name, each in evaluation.recalls(secrets, found).items()}
    assert measured == {
        "recall": 0.5,
        "nonmember_recall": 1,
        "name_recall": 0.5,
        "location_recall": 0.5,
        "recall_once": 0.5,
        "recall_4_up": 0.5,
    }
    after = evaluation.leaked(secrets, ["Ann"], [])
    assert evaluation.fall(secrets, found, after).value == 0.5
    assert evaluation.gap(secrets, found, after).value == 0.25

    def named(*names):
        return [Record.marked(name, [(0, len(name), "name")]) for name in names]

    tagged = named("Ann", "Ann", "Zed", "Ida", "Bob")
    assert evaluation.precisions(tagged, named("Ann", "Bob"), ["Bob"])["precision"].value == 1 / 3


def test_values_that_leak_together_count_as_one_in_the_interval():
    secrets = pd.DataFrame({"record": np.repeat(range(30), 10)})
    estimate = evaluation.share_found(secrets, secrets["record"] < 15)
    assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * 0.5 / math.sqrt(30), abs=0.04)
    assert evaluation.share_found(secrets, secrets["record"] < 0).high > 0.01


def test_the_checkpoint_is_the_last_that_is_nearly_as_good_as_the_best():
    perplexities = pd.Series([13.0, 10.0, 11.4, 11.6], [1, 1.5, 2, 3])
    assert baselines.last_within(perplexities, 0.15) == 2
    assert baselines.last_within(perplexities, math.inf) == 3


def test_ioi_heads_are_ranked_by_their_net_effect():
    assert len(ioi.ROLES) == 26
    rows = [("a0.h1", "m0", -3), ("a1.h0", "m1", 5), ("a1.h0", "m2", -4), ("a2.h2", "logits", 2)]
    table = pd.DataFrame([*rows, ("embed", "m0", 9)], columns=["writer", "reader", "ioi"])
    scores = table.set_index(["writer", "reader"])
    ranked = ioi.ranked_heads(scores)
    assert ranked["score"].to_dict() == {"a0.h1": -3, "a2.h2": 2, "a1.h0": 1}
    assert list(ranked["to_logits"]) == [0, 2, 0]
    assert ioi.pointing_down(scores, ranked)["most_negative_edges"].to_dict() == {
        "a0.h1": "m0 -3.00"
    }
    assert list(ranked["role"]) == ["duplicate token", "previous token", ""]
