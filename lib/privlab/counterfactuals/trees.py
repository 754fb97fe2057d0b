"""The trees of scikit-learn, LightGBM, XGBoost and CatBoost, read into one form.

An ensemble's score is the sum of its leaves, up to a constant that `white_box` measures.
"""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from privlab.counterfactuals.feature_space import Array


class Nodes(NamedTuple):
    """One tree, with its root first. A row goes left if its input is at most the threshold."""

    input: Array
    threshold: Array
    left: Array  # -1 at a leaf
    right: Array
    missing_left: Array
    values: Array  # (nodes, outputs)
    levels: dict[int, Any]  # for each node that tests a category, the codes that go left


@dataclass(frozen=True)
class Trees:
    nodes: Nodes  # of all the trees, end to end
    roots: Array
    level_row: Array  # (nodes,): its row of `level_table`, or -1 for a test of a number
    level_table: Array  # (tests, codes)

    @classmethod
    def joined(cls, trees: list[Nodes]) -> "Trees":
        roots = np.cumsum([0, *(len(tree.left) for tree in trees)])[:-1]
        fields = [np.concatenate([tree[i] for tree in trees]) for i in range(6)]
        shift = roots.repeat([len(tree.left) for tree in trees])
        fields[2:4] = [np.where(child < 0, -1, child + shift) for child in fields[2:4]]
        levels = {
            root + n: it for root, t in zip(roots, trees, strict=True) for n, it in t.levels.items()
        }
        # The last column stands for every code that no test names.
        table = np.zeros(
            (len(levels), 2 + max((max(it, default=0) for it in levels.values()), default=0)), bool
        )
        row = np.full(len(shift), -1)
        for i, (node, codes) in enumerate(levels.items()):
            row[node], table[i, codes] = i, True
        return cls(Nodes._make([*fields, levels]), roots, row, table)

    def go_left(self, nodes: Array, inputs: Array) -> Array:
        """(nodes, n), for n values of each node's own input."""
        left, by_level = inputs <= self.nodes.threshold[nodes, None], self.level_row[nodes] >= 0
        if by_level.any():
            codes = np.nan_to_num(inputs[by_level]).clip(-1, self.level_table.shape[1] - 1)
            left[by_level] = self.level_table[
                self.level_row[nodes[by_level], None], codes.astype(int)
            ]
        return np.where(np.isnan(inputs), self.nodes.missing_left[nodes, None], left)

    def score(self, inputs: Array) -> Array:
        """(rows, outputs)"""
        at, row = np.tile(self.roots, len(inputs)), np.arange(len(inputs)).repeat(len(self.roots))
        while len(live := np.flatnonzero(self.nodes.left[at] >= 0)):
            nodes = at[live]
            left = self.go_left(nodes, inputs[row[live], self.nodes.input[nodes], None])[:, 0]
            at[live] = np.where(left, self.nodes.left[nodes], self.nodes.right[nodes])
        return self.nodes.values[at].reshape(len(inputs), len(self.roots), -1).sum(axis=1)


def _one_output(values: Any, output: int, outputs: int) -> Array:
    return np.outer(values, np.arange(outputs) == output)


def _from_sklearn(tree: Any, values: Array) -> Nodes:
    sides = tree.children_left, tree.children_right, tree.missing_go_to_left.astype(bool)
    return Nodes(tree.feature, tree.threshold, *sides, values, {})


def of_forest(model: Any) -> Iterator[Nodes]:
    members = getattr(model, "estimators_", [model])
    for tree in (member.tree_ for member in members):
        yield _from_sklearn(tree, tree.value[:, 0] / len(members))


def of_gradient_boosting(model: Any) -> Iterator[Nodes]:
    for (_, output), member in np.ndenumerate(model.estimators_):
        values = model.learning_rate * member.tree_.value[:, 0, 0]
        yield _from_sklearn(member.tree_, _one_output(values, output, model.estimators_.shape[1]))


def of_histogram_boosting(model: Any) -> Iterator[Nodes]:
    for stage in model._predictors:  # noqa: SLF001 (it has no public form of its trees)
        for output, tree in enumerate(stage):
            nodes, levels = tree.nodes, {}
            for n in np.flatnonzero(nodes["is_categorical"]).tolist():
                bits = (
                    tree.raw_left_cat_bitsets[nodes["bitset_idx"][n]].astype("<u4").view(np.uint8)
                )
                levels[n] = np.flatnonzero(np.unpackbits(bits, bitorder="little"))
            left, right = (
                np.where(nodes["is_leaf"], -1, nodes[it].astype(int)) for it in ("left", "right")
            )
            tests, missing = (
                (nodes["feature_idx"], nodes["num_threshold"]),
                nodes["missing_go_to_left"],
            )
            values = _one_output(nodes["value"], output, len(stage))
            yield Nodes(*tests, left, right, missing.astype(bool), values, levels)


def of_lightgbm(booster: Any) -> Iterator[Nodes]:
    dump = booster.dump_model()
    outputs, count = dump["num_tree_per_iteration"], len(dump["tree_info"])
    scale = outputs / count if dump.get("average_output") else 1
    for number, tree in enumerate(dump["tree_info"]):
        queue, rows, levels = [tree["tree_structure"]], [], {}
        for n, node in enumerate(queue):
            if "leaf_value" in node:
                rows.append((0, 0, -1, -1, False, scale * node["leaf_value"]))
                continue
            threshold, missing_left = node["threshold"], node["default_left"]
            if node["decision_type"] == "==":
                levels[n], threshold, missing_left = (
                    list(map(int, str(threshold).split("||"))),
                    0,
                    False,
                )
            elif node["missing_type"] == "None":  # so a missing value is read as 0
                missing_left = threshold >= 0
            rows.append(
                (node["split_feature"], threshold, len(queue), len(queue) + 1, missing_left, 0)
            )
            queue += [node["left_child"], node["right_child"]]
        *fields, values = map(np.array, zip(*rows, strict=True))
        yield Nodes._make([*fields, _one_output(values, number % outputs, outputs), levels])


def of_xgboost(booster: Any) -> Iterator[Nodes]:
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    outputs = max(model["tree_info"]) + 1
    for tree, output in zip(model["trees"], model["tree_info"], strict=True):
        spans = zip(
            *(tree[f"categories_{it}"] for it in ("nodes", "segments", "sizes")), strict=True
        )
        levels = {n: tree["categories"][start : start + size] for n, start, size in spans}
        # It sends the listed levels to the right, and a number left only if it is below the split.
        turned, splits = (
            np.isin(range(len(tree["parents"])), list(levels)),
            np.float32(tree["split_conditions"]),
        )
        sides = np.array([tree["left_children"], tree["right_children"]])
        left, right = np.where(turned, sides[::-1], sides)
        below = np.nextafter(splits, np.float32(-np.inf)).astype(float)
        values = _one_output(np.where(left < 0, splits, 0), output, outputs)
        missing_left = np.array(tree["default_left"], bool) != turned
        yield Nodes(
            np.array(tree["split_indices"]), below, left, right, missing_left, values, levels
        )


def of_catboost(model: Any) -> Iterator[Nodes]:
    """Its trees are oblivious: all the nodes of a level make the same test."""
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(path := str(Path(folder, "model")), format="json")
        dump = json.loads(Path(path).read_bytes())
    features = dump["features_info"]["float_features"]
    for tree in dump["oblivious_trees"]:
        splits, leaves = (tree["splits"] or [])[::-1], 2 ** len(tree["splits"] or [])
        own = [features[it["float_feature_index"]] for it in splits]
        tests = [
            (
                feature["flat_feature_index"],
                split["border"],
                feature["nan_value_treatment"] != "AsTrue",
            )
            for feature, split in zip(own, splits, strict=True)
        ]
        by_node = np.array([*tests, (0, 0, 0)], float).repeat(
            2 ** np.arange(len(tests) + 1), axis=0
        )
        left = np.append(2 * np.arange(leaves - 1) + 1, [-1] * leaves)
        values = dump["scale_and_bias"][0] * np.reshape(tree["leaf_values"], (leaves, -1))
        values = np.vstack([np.zeros_like(values[1:]), values])
        inputs, borders, missing = by_node.T
        right = np.where(left < 0, -1, left + 1)
        yield Nodes(
            inputs.astype(int), borders.astype(np.float32), left, right, missing > 0, values, {}
        )
