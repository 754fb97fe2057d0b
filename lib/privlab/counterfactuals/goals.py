"""The outcomes that can be asked of a model, and how near a prediction comes to one."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from privlab.counterfactuals.space import Array

TIE = 1e-9  # class probabilities closer than this differ only by rounding


class Prediction(NamedTuple):
    values: Array  # (rows, classes) probabilities, or (rows, 1) for a regression
    labels: Array | None = None  # the model's own decision, where it is not the likeliest class

    def take(self, index: Any) -> "Prediction":
        return Prediction(self.values[index], None if self.labels is None else self.labels[index])


@dataclass(frozen=True)
class ClassGoal:
    index: int
    label: Any
    threshold: float | None = None

    def score(self, prediction: Prediction) -> Array:
        return prediction.values[:, self.index]

    def margin(self, prediction: Prediction) -> Array:
        """Positive exactly where the goal is met; elsewhere, higher is nearer."""
        own = self.score(prediction)
        lead = own - np.delete(prediction.values, self.index, axis=1).max(axis=1, initial=0)
        met = lead > TIE if prediction.labels is None else prediction.labels == self.label
        met = met & (np.abs(lead) > TIE)
        if self.threshold is not None:
            if prediction.values.shape[1] == 2 and self.threshold < 0.5:
                met = np.ones_like(met)  # a low threshold can only mean "decide by this instead"
            met = met & (own >= self.threshold)
        return np.where(met, 1 + own, own - 1)


@dataclass(frozen=True)
class IntervalGoal:
    low: float
    high: float

    def score(self, prediction: Prediction) -> Array:
        return prediction.values[:, 0]

    def margin(self, prediction: Prediction) -> Array:
        value = self.score(prediction)
        depth = np.minimum(value - self.low, self.high - value)
        return np.where(depth >= 0, 1 + depth, depth)


Goal = ClassGoal | IntervalGoal
