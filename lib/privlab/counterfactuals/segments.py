"""A feature's permitted values, cut into segments over each of which the model is simple.

Over a segment a tree ensemble is constant, and a linear model's score is a straight line.
"""

from dataclasses import dataclass

import numpy as np

from privlab.counterfactuals.batching import Batch, Task
from privlab.counterfactuals.feature_space import Array, changed
from privlab.counterfactuals.white_box import WhiteBox

FINE = 1e-7  # of a MAD: the step of a derived column that is not rounded


@dataclass(frozen=True)
class Line:
    """What all the queries share about one numeric feature. Its values are origin + n × step."""

    origin: float
    step: float
    cuts: Array  # each n that starts a new segment
    slope: Array | None  # of a linear model's score, (outputs,) per step, if it has just one

    def count(self, values: Array) -> Array:
        return np.round((values - self.origin) / self.step, 4)

    def value(self, counts: Array) -> Array:
        return self.origin + counts * self.step


def line_of(model: WhiteBox, batch: Batch, j: int) -> Line:
    space, own = batch.space, np.flatnonzero(model.owner == j)
    line = Line(space.origin[j], space.step[j], np.empty(0), None)
    if j in batch.dependencies.derived:
        places = batch.dependencies.places(j)
        line = Line(0, FINE * space.mad[j] if places is None else 10.0**-places, line.cuts, None)
    if j in space.listed:
        return line
    boxes = [task.outcomes or task.box for task in batch.tasks]
    ends = np.array([[box.low[j], box.high[j]] for box in boxes if box.movable[j]]).ravel()
    counts = np.unique(np.rint(line.count(np.append(model.knots(j), ends))))

    def inputs(counts: Array) -> Array:
        return model.varied(space.train[0], j, tidy(line.value(counts), batch, j))[:, own]

    if model.trees is None:
        # With few knots, a curve might meet a straight line at every one.
        counts = np.union1d(counts, np.linspace(counts[0], counts[-1], 50).round())
        scores = inputs(counts) @ model.weights[own]  # (counts, outputs)
        slope = (scores[-1] - scores[0]) / max(counts[-1] - counts[0], 1)
        misses = scores - scores[0] - np.outer(counts - counts[0], slope)
        is_straight = np.abs(misses).max() <= 1e-6 * max(np.abs(scores).max(), 1)
        return Line(line.origin, line.step, line.cuts, slope if is_straight else None)

    nodes = model.trees.nodes
    tests = [(nodes.left >= 0) & (nodes.input == i) for i in own]
    thresholds = [np.unique(nodes.threshold[it]) for it in tests]
    by_level = [(model.trees.level_row[it] >= 0).any() for it in tests]

    def cells(counts: Array) -> Array:
        found = inputs(counts)
        for i, column in enumerate(found.T):
            found[:, i] = (
                column if by_level[i] else np.searchsorted(thresholds[i], column) + 0 * column
            )
        return found

    # Bisect between neighbours in different cells. Preprocessing is taken to be monotone there.
    known = cells(counts)
    while True:
        differ = changed(known[1:], known[:-1]).any(axis=1)
        wide = np.flatnonzero(differ & (np.diff(counts) > 1))
        if not len(wide):
            return Line(line.origin, line.step, counts[1:][differ], None)
        middles = np.floor((counts[wide] + counts[wide + 1]) / 2)
        counts, known = (
            np.insert(counts, wide + 1, middles),
            np.insert(known, wide + 1, cells(middles), axis=0),
        )


def tidy(values: Array, batch: Batch, j: int) -> Array:
    """Without the error of the arithmetic that made them."""
    if j not in batch.dependencies.derived:
        return batch.space.snap(values, j)
    places = batch.dependencies.places(j)
    return values if places is None else values.round(places)


def segments(
    task: Task, batch: Batch, j: int, line: Line | None, most: float, pieces: int
) -> Array:
    """(segments, 2): the first and last value of each, in order, that `most` could pay for.

    The query's own value, if it may stay, is a segment by itself. Between them the others are cut
    into at least so many `pieces`, as far as there are values.
    """
    follows = j in batch.dependencies.followers
    box = (task.outcomes or task.box) if follows else task.box
    own, found = box.query[j], [np.empty((0, 2))]
    low, high = (-np.inf, np.inf) if follows else task.costs.within_reach(j, own, most)
    if box.movable[j] and (line is None or j in box.choices):
        found.append(box.values(j, low, high).repeat(2).reshape(-1, 2))
    elif box.movable[j] and line is not None:
        runs = box.runs(j)
        found.append(runs[runs[:, 0] == runs[:, 1]])  # special codes, which need not be on the line
        for first, last in np.clip(runs[runs[:, 0] < runs[:, 1]], low, high):
            start, stop = np.ceil(line.count(first)), np.floor(line.count(last)) + 1
            at = line.count(own)
            cuts = np.r_[
                line.cuts,
                np.ceil(at),
                np.floor(at) + 1,
                np.linspace(start, stop, min(pieces, int(max(stop - start, 0))) + 1).round(),
            ]
            cuts = np.unique(cuts[(cuts >= start) & (cuts <= stop)])
            found.append(tidy(line.value(np.column_stack([cuts[:-1], cuts[1:] - 1])), batch, j))
            # The ends of a run may be real values that lie off the steps.
            found.append(
                np.array(
                    [[it, it] for it in (first, last) if it in runs and line.count(it) % 1]
                ).reshape(-1, 2)
            )
    every = np.vstack(found)
    every = every[changed(every, own).any(axis=1)]
    if not box.forced[j]:
        every = np.vstack([every, [own, own]])
    return every[np.argsort(every[:, 0], kind="stable")]
