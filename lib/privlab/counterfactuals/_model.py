"""One view of the user's model, whatever its kind, and the outcomes that can be asked of it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import sparse, special

from privlab.counterfactuals._space import Array
from privlab.errors import InputError, unknown

OUTPUTS = ("probabilities", "logits", "labels")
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


@contextmanager
def evaluating(module: torch.nn.Module) -> Iterator[None]:
    """Switch off dropout and batch statistics, and leave the module as it was found."""
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, training in modes:
            part.training = training


class Model:
    """Calls a scikit-learn estimator, a torch module or a function on frames of raw columns."""

    def __init__(
        self,
        model: Any,
        sample: pd.DataFrame,
        encode: Callable[[pd.DataFrame], Any] | None,
        classes: Iterable[Any] | None,
        output: str | None,
    ) -> None:
        if output is not None and output not in OUTPUTS:
            raise unknown("output", output, OUTPUTS)
        self.model, self.encode = model, encode
        self.is_module = isinstance(model, torch.nn.Module)
        self.is_estimator = not self.is_module and hasattr(model, "predict")
        if not self.is_estimator and not callable(model):
            raise InputError("model must be a scikit-learn estimator, a torch module or a function")
        all_numbers = all(dtype.kind in "biuf" for dtype in sample.dtypes)
        if self.is_module and encode is None and not all_numbers:
            raise InputError(
                "a torch module takes numbers, and some columns are not: "
                "pass encode=, the function that turned your training frame into its input"
            )
        unnamed = hasattr(model, "n_features_in_") and not hasattr(model, "feature_names_in_")
        self.takes_array = all_numbers and (self.is_module or unnamed)

        raw = self._raw(sample)
        if np.shape(raw)[:1] != (len(sample),):
            raise InputError("the model must give one output for each row, and have one target")
        self.output = output or self._infer_output(np.asarray(raw))
        self.lists_every_class = self.output != "labels" or classes is not None
        if self.is_estimator and hasattr(model, "classes_"):
            classes, self.lists_every_class = model.classes_.tolist(), True
        self.classes = self._infer_classes(raw) if classes is None else list(classes)
        width = max(2, np.asarray(raw).reshape(len(sample), -1).shape[1])
        if self.output in ("probabilities", "logits") and len(self.classes) != width:
            raise InputError(f"the model scores {width} classes, but they are {self.classes}")
        self.sample_output = np.asarray(raw).reshape(len(sample), -1)
        self.spelt = self._spelling() if self.output == "labels" else self.classes
        # Most classifiers predict their likeliest class, and asking twice would double the time.
        self.has_own_rule = False
        if self.is_estimator and self.output == "probabilities":
            likeliest = np.array(self.classes, dtype=object)[np.argmax(raw, axis=1)]
            self.has_own_rule = bool((model.predict(self.inputs(sample)) != likeliest).any())

    def _spelling(self) -> list[Any]:
        """How a model that gives labels writes each class: as itself, or as its position."""
        seen = set(self.sample_output.ravel().tolist())
        for spelling in (self.classes, list(range(len(self.classes)))):
            if seen <= set(spelling):
                return spelling
        raise InputError(f"the model gives {sorted(seen, key=str)}, but classes is {self.classes}")

    def inputs(self, frame: pd.DataFrame) -> Any:
        if self.encode is not None:
            return self.encode(frame)
        return frame.to_numpy(dtype=float, na_value=np.nan) if self.takes_array else frame

    def tensor(self, frame: pd.DataFrame) -> torch.Tensor:
        """A torch module's input, on its device and in its precision."""
        inputs = self.inputs(frame)
        if not torch.is_tensor(inputs):
            inputs = torch.tensor(
                inputs.toarray() if sparse.issparse(inputs) else np.array(inputs, float)
            )
        return inputs.to(next(self.model.parameters(), torch.empty(0)))

    def _raw(self, frame: pd.DataFrame) -> Any:
        if self.is_module:
            with torch.no_grad(), evaluating(self.model):
                return self.model(self.tensor(frame)).cpu().double().numpy()
        if self.is_estimator:
            return getattr(self.model, "predict_proba", self.model.predict)(self.inputs(frame))
        return self.model(self.inputs(frame))

    def _infer_output(self, raw: Array) -> str:
        if self.is_estimator:
            if hasattr(self.model, "predict_proba"):
                return "probabilities"
            return (
                "labels" if hasattr(self.model, "classes_") or raw.dtype.kind != "f" else "values"
            )
        if raw.dtype.kind != "f":
            return "labels"
        table = raw.reshape(len(raw), -1)
        table = table[np.isfinite(table).all(axis=1)]
        single = table.shape[1] == 1
        sums_to_one = single or np.allclose(table.sum(axis=1), 1, atol=1e-2)
        if sums_to_one and ((table >= 0) & (table <= 1)).all():
            return "probabilities"
        return "values" if single and not self.is_module else "logits"

    def _infer_classes(self, raw: Any) -> list[Any]:
        if self.output == "labels":
            seen = pd.Series(np.ravel(raw)).drop_duplicates().tolist()
            return [0, 1] if set(seen) <= {0, 1} else seen
        if isinstance(raw, pd.DataFrame) and raw.shape[1] > 1:
            return list(raw.columns)
        return list(range(max(2, np.asarray(raw).reshape(len(raw), -1).shape[1])))

    def predict(self, frame: pd.DataFrame, goal: Goal, own_rule: bool = False) -> Prediction:
        """What `goal` needs to judge the rows. `own_rule` always asks for the model's decision."""
        prediction = self.read(np.asarray(self._raw(frame)).reshape(len(frame), -1), goal)
        if self.is_estimator and self.output == "probabilities" and (own_rule or self.has_own_rule):
            return Prediction(prediction.values, np.asarray(self.model.predict(self.inputs(frame))))
        return prediction

    def read(self, raw: Array, goal: Goal) -> Prediction:
        if isinstance(goal, IntervalGoal):
            return Prediction(raw.astype(float))
        if self.output == "labels":
            # The extra column is for a label that no training row received.
            known = np.column_stack([raw[:, 0].astype(object) == c for c in self.spelt])
            other = ~known.any(axis=1)
            if goal.index == len(self.classes):
                other = raw[:, 0].astype(object) == goal.label
            return Prediction(np.column_stack([known, other]).astype(float))
        if raw.shape[1] == 1:
            positive = special.expit(raw) if self.output == "logits" else raw
            return Prediction(np.hstack([1 - positive, positive]))
        return Prediction(special.softmax(raw, axis=1) if self.output == "logits" else raw)

    def goals(self, target: Any, threshold: float | None) -> list[Goal]:
        """The goal that `target` names or, for "opposite", both classes' goals."""
        if isinstance(target, tuple | list):
            return [self._interval(target, threshold)]
        if self.output == "values":
            raise InputError(
                "the model returns plain numbers, so target must be an interval (low, high); "
                "if they are logits or labels, say so with Explainer(..., output=)"
            )
        if threshold is not None:
            if not isinstance(threshold, Real) or not 0 < float(threshold) <= 1:
                raise InputError(f"threshold must be above 0 and at most 1, not {threshold!r}")
            if self.output == "labels":
                raise InputError("threshold needs probabilities, and this model gives only labels")
        goals: list[Goal] = [ClassGoal(i, c, threshold) for i, c in enumerate(self.classes)]
        if target in self.classes:
            return [goals[self.classes.index(target)]]
        if target == "opposite":
            if len(goals) != 2:
                raise InputError(f"'opposite' needs two classes; name one of {self.classes}")
            return goals
        if self.lists_every_class:
            raise unknown("class", target, self.classes)
        return [ClassGoal(len(goals), target)]

    def doubt(self, goal: Goal) -> str:
        """A likely reason to find nothing: a label that may be misspelt, or merely rare."""
        if isinstance(goal, ClassGoal) and goal.index == len(self.classes):
            return f"the model gave training rows only {self.classes}, never {goal.label!r}"
        return ""

    def _interval(self, target: Sequence[Any], threshold: float | None) -> IntervalGoal:
        raw = self.sample_output
        if raw.shape[1] > 1 or raw.dtype.kind not in "iuf" or hasattr(self.model, "classes_"):
            raise InputError(f"an interval needs a regression; name one of {self.classes}")
        if threshold is not None:
            raise InputError("threshold is for classifiers; narrow the target interval instead")
        if len(target) != 2 or not all(end is None or isinstance(end, Real) for end in target):
            raise InputError(f"a target interval is two numbers (or None), not {target!r}")
        low = -math.inf if target[0] is None else float(target[0])
        high = math.inf if target[1] is None else float(target[1])
        if not low <= high:
            raise InputError(f"the target interval runs backwards: {target!r}")
        return IntervalGoal(low, high)
