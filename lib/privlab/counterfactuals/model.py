"""What the user's model returns, the goals that can be set for it, and how near it comes to one."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from privlab.counterfactuals.adapters import Adapter, Encode, EstimatorAdapter, as_array, is_torch
from privlab.counterfactuals.booster_adapters import booster_kind, has_hinge_loss
from privlab.counterfactuals.feature_space import Array, in_order
from privlab.counterfactuals.frames import Native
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

    def _rival(self, prediction: Prediction) -> Array:
        return np.delete(prediction.values, self.index, axis=1).max(axis=1, initial=0)

    def share(self, prediction: Prediction) -> Array:
        """The class's probability against its strongest rival alone. With two, its probability."""
        own = self.score(prediction).astype(float)
        return own / np.maximum(own + self._rival(prediction), 1e-300)

    def progress(self, margins: Array) -> Array:
        """Margins on a scale on which the effects of changes roughly add up: log-odds."""
        return special.logit(0.01 + 0.98 * np.clip(margins - np.sign(margins), 0, 1))

    def margin(self, prediction: Prediction) -> Array:
        """`share` + 1 where the goal is met, and `share` − 1 elsewhere."""
        own = self.score(prediction)
        lead = own - self._rival(prediction)
        met = lead > TIE if prediction.labels is None else prediction.labels == self.label
        met = met & (np.abs(lead) > TIE)
        if self.threshold is not None:
            if prediction.values.shape[1] == 2 and self.threshold < 0.5:
                met = np.ones_like(met)  # a low threshold can only mean "decide by this instead"
            met = met & (own >= self.threshold)
        return np.where(met, 1, -1) + np.minimum(self.share(prediction), 1 - TIE * ~met)


@dataclass(frozen=True)
class IntervalGoal:
    low: float
    high: float

    def score(self, prediction: Prediction) -> Array:
        return prediction.values[:, 0]

    def progress(self, margins: Array) -> Array:
        return np.minimum(margins, 0)

    def margin(self, prediction: Prediction) -> Array:
        value = self.score(prediction)
        depth = np.minimum(value - self.low, self.high - value)
        return np.where(depth >= 0, 1 + depth, depth)


Goal = ClassGoal | IntervalGoal


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300]}"


def _adapter_for(model: Any, encode: Encode | None, sample: pd.DataFrame) -> Adapter:
    if is_torch(model, "nn.Module"):
        from privlab.counterfactuals.torch_adapter import TorchAdapter

        return TorchAdapter(model, encode, sample)
    if hasattr(model, "predict"):
        return (booster_kind(model) or EstimatorAdapter)(model, encode)
    if callable(model):
        return Adapter(model, encode)
    raise InputError("model must be an estimator, a booster, a torch module or a function")


def _within_0_and_1(table: Array) -> bool:
    return not ((table < 0) | (table > 1)).any()


class Model:
    """Reads the outputs of an estimator, a booster, a torch module or a function."""

    def __init__(
        self,
        model: Any,
        sample: pd.DataFrame,
        encode: Encode | None,
        classes: Iterable[Any] | None,
        output: str | None,
        native: Native,
    ) -> None:
        if output is not None and output not in OUTPUTS:
            raise unknown("output", output, OUTPUTS)
        self.is_module = is_torch(model, "nn.Module")
        try:
            on_native = encode and (lambda frame: encode(native(frame)))
            self.adapter = adapter = _adapter_for(model, on_native, sample)
            if encode is None:
                adapter.native = native
            raw = self._first_answer(sample, output)
        except InputError:
            raise
        except Exception as error:  # the user's model may raise anything
            given = "train_features" if encode is None else "what encode makes of train_features"
            raise InputError(f"the model failed on {given} ({describe(error)})") from error
        if isinstance(raw, tuple) or as_array(raw).shape[:1] != (len(sample),):
            raise InputError("the model must give one output for each row, and have one target")
        self.sample_output = table = as_array(raw).reshape(len(sample), -1)
        self.output = output or adapter.output or self._infer_output()
        if self.output in ("labels", "values") and table.shape[1] > 1:
            raise InputError("the model must give one output for each row, and have one target")
        self.gives_probabilities = self.output in ("probabilities", "logits") and (
            bool(output or adapter.output) or self._seems_probabilistic()
        )
        classes = adapter.classes or (None if classes is None else in_order("classes", classes))
        self.lists_every_class = self.output != "labels" or classes is not None
        self.classes = self._infer_classes(raw) if classes is None else classes
        width = max(2, table.shape[1])
        if self.output in ("probabilities", "logits") and len(self.classes) != width:
            raise InputError(f"the model scores {width} classes, but they are {self.classes}")
        self.spelt = self._spelling() if self.output == "labels" else self.classes
        # Most classifiers predict their likeliest class, and asking twice would double the time.
        self.has_own_rule, self._sample_decisions = False, None
        if adapter.decides:
            likeliest = np.array(self.classes, dtype=object)[table.argmax(axis=1)]
            self._sample_decisions = adapter.decisions(sample)
            self.has_own_rule = bool((self._sample_decisions != likeliest).any())

    def _first_answer(self, sample: pd.DataFrame, output: str | None) -> Any:
        adapter = self.adapter
        raw = adapter.scores(sample)
        if isinstance(adapter, EstimatorAdapter) and adapter.decides:
            # Under some objectives a booster's `predict_proba` returns margins, or labels.
            margins = output is None and not _within_0_and_1(as_array(raw))
            labels = has_hinge_loss(adapter.model) and np.isin(raw, [0, 1]).all()
            if output == "labels" or margins or labels:
                adapter.decides, adapter.output = False, "labels"  # go by `predict` alone
                return adapter.scores(sample)
        return raw

    def _spelling(self) -> list[Any]:
        """How a model that gives labels writes each class: as itself, or as its position."""
        seen = set(self.sample_output.ravel().tolist())
        for spelling in (self.classes, list(range(len(self.classes)))):
            if seen <= set(spelling):
                return spelling
        raise InputError(f"the model gives {sorted(seen, key=str)[:9]}, not {self.classes}")

    def _finite_output(self) -> Array:
        return self.sample_output[np.isfinite(self.sample_output).all(axis=1)]

    def _infer_output(self) -> str:
        if self.sample_output.dtype.kind != "f":
            return "labels"
        table = self._finite_output()
        single = table.shape[1] == 1
        if single and isinstance(self.adapter, EstimatorAdapter):
            return "values"
        if (single or np.allclose(table.sum(axis=1), 1, atol=1e-2)) and _within_0_and_1(table):
            return "probabilities"
        return "values" if single and not self.is_module else "logits"

    def _seems_probabilistic(self) -> bool:
        """Whether outputs of a guessed kind may be reported as probabilities."""
        table = self._finite_output()
        if self.output == "probabilities":  # or else labels, which were written as floats
            return table.shape[1] > 1 or not np.isin(table, [0, 1]).all()
        if np.allclose(special.logsumexp(table, axis=1), 0, atol=1e-2):
            return True
        # A module's unbounded outputs are logits by convention. A function's may be any margins.
        return self.is_module and not _within_0_and_1(table)

    def _infer_classes(self, raw: Any) -> list[Any]:
        if self.output == "labels":
            seen = pd.Series(self.sample_output.ravel()).drop_duplicates().tolist()
            return [0, 1] if set(seen) <= {0, 1} else seen
        if isinstance(raw, pd.DataFrame) and raw.shape[1] > 1:
            return list(raw.columns)
        return list(range(max(2, self.sample_output.shape[1])))

    def predict(self, frame: pd.DataFrame, goal: Goal, own_rule: bool = False) -> Prediction:
        """What `goal` needs to judge the rows. `own_rule` always asks for the model's decision."""
        prediction = self.read(as_array(self.adapter.scores(frame)).reshape(len(frame), -1), goal)
        if self.adapter.decides and (own_rule or self.has_own_rule):
            return Prediction(prediction.values, self.adapter.decisions(frame))
        return prediction

    def reported(self, prediction: Prediction, goal: Goal) -> Array:
        """The `score` that the user sees: NaN, for a class, unless it is a probability."""
        scores = goal.score(prediction)
        real = isinstance(goal, IntervalGoal) or self.gives_probabilities
        return scores if real else np.full(len(scores), np.nan)

    def on_sample(self, goal: Goal) -> Prediction:
        return Prediction(self.read(self.sample_output, goal).values, self._sample_decisions)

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
        if raw.shape[1] > 1 or raw.dtype.kind not in "iuf" or self.adapter.classes:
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
