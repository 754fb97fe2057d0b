"""How a function or a scikit-learn estimator is called on a frame of raw columns."""

import inspect
import sys
from collections.abc import Callable, Hashable, Mapping
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from privlab.counterfactuals.feature_space import Array
from privlab.counterfactuals.frames import Native

Encode = Callable[[pd.DataFrame], Any]


def is_torch(thing: Any, kind: str) -> bool:
    """Whether it is a "Tensor" or an "nn.Module". Importing torch to ask would take seconds."""
    return "torch" in sys.modules and isinstance(thing, attrgetter(kind)(sys.modules["torch"]))


def as_array(output: Any) -> Array:
    """A model's output, with whole numbers left whole: they are labels, not scores."""
    if is_torch(output, "Tensor"):
        output = output.detach().cpu()
        return (output.double() if output.is_floating_point() else output).numpy()
    return np.asarray(output)


def all_numbers(frame: pd.DataFrame) -> bool:
    return all(dtype.kind in "biuf" for dtype in frame.dtypes)


def numbers_in(frame: pd.DataFrame) -> Array:
    """In the columns' common dtype, as scikit-learn read them when it was fitted."""
    if all(isinstance(dtype, np.dtype) for dtype in frame.dtypes):
        return frame.to_numpy(np.result_type(*frame.dtypes))
    return frame.to_numpy(dtype=float, na_value=np.nan)


class Adapter:
    """Calls a function. The subclasses call the other kinds of model."""

    output: str | None = None  # what `scores` returns, if the model says so
    classes: list[Any] | None = None
    decides = False  # whether `decisions` can be asked apart from `scores`

    def __init__(self, model: Any, encode: Encode | None) -> None:
        self.model, self.encode = model, encode
        self.native: Native = lambda frame: frame  # for columns that reach the model unencoded

    def inputs(self, frame: pd.DataFrame) -> Any:
        return frame if self.encode is None else self.encode(frame)

    def given(self, frame: pd.DataFrame) -> Any:
        """`inputs`, as the kind of frame that the model was trained on."""
        inputs = self.inputs(frame)
        return self.native(inputs) if isinstance(inputs, pd.DataFrame) else inputs

    def scores(self, frame: pd.DataFrame) -> Any:
        inputs = self.given(frame)
        if isinstance(inputs, tuple | Mapping) and not _takes_one_argument(self.model):
            return self.model(*inputs) if isinstance(inputs, tuple) else self.model(**inputs)
        return self.model(inputs)

    def decisions(self, frame: pd.DataFrame) -> Array:
        raise NotImplementedError

    def categorical(self, frame: pd.DataFrame) -> list[Hashable]:
        """The columns that the model is known to treat as categories."""
        return []


def _takes_one_argument(function: Any) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    return True


def core(estimator: Any) -> Any:
    """The estimator that first sees the columns, inside pipelines, searches and other wrappers."""
    if isinstance(estimator, Pipeline):
        return core(estimator.steps[0][1])
    if isinstance(estimator, FrozenEstimator):
        return core(estimator.estimator)
    if hasattr(estimator, "get_support") or hasattr(estimator, "estimators_features_"):
        return estimator  # what it wraps sees only some of the columns
    if hasattr(estimator, "calibrated_classifiers_"):
        return core(estimator.calibrated_classifiers_[0].estimator)
    if isinstance(members := getattr(estimator, "estimators_", None), list) and members:
        return core(members[0])
    for name in ("best_estimator_", "estimator_", "regressor_"):
        if hasattr(estimator, name):
            return core(getattr(estimator, name))
    return estimator


def unwrapped(estimator: Any) -> tuple[list[Any], Any]:
    """The steps that transform the columns, and the estimator that decides on the result."""
    if isinstance(estimator, Pipeline):
        steps, final = unwrapped(estimator[-1])
        own = [step for _, step in estimator.steps[:-1] if hasattr(step, "transform")]
        return own + steps, final
    if isinstance(estimator, FrozenEstimator):
        return unwrapped(estimator.estimator)
    return (
        unwrapped(estimator.best_estimator_)
        if hasattr(estimator, "best_estimator_")
        else ([], estimator)
    )


class EstimatorAdapter(Adapter):
    """Calls anything that has `predict`."""

    def __init__(self, model: Any, encode: Encode | None) -> None:
        super().__init__(model, encode)
        self.core = core(model)
        names = getattr(model, "feature_names_in_", None)
        self.names = None if names is None else list(names)  # the training columns, in order
        self.classes = np.asarray(getattr(model, "classes_", [])).tolist() or None
        self.decides = hasattr(model, "predict_proba")
        self.output = "probabilities" if self.decides else "labels" if self.classes else None

    def columns_by_name(self, frame: pd.DataFrame) -> dict[str, Hashable]:
        """The frame's columns by the names that models store. LightGBM's have no spaces."""
        spaceless = {str(column).replace(" ", "_"): column for column in frame.columns}
        return spaceless | {str(column): column for column in frame.columns}

    def arranged(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The model's own columns in its own order, since some models go by position alone."""
        own = self.columns_by_name(frame)
        if self.names is None or not set(self.names) <= set(own):
            return frame
        return frame[[own[name] for name in self.names]]

    def inputs(self, frame: pd.DataFrame) -> Any:
        inputs = super().inputs(frame)
        if not isinstance(inputs, pd.DataFrame):
            return inputs
        unnamed = self.names is None and hasattr(self.model, "n_features_in_")
        if unnamed and self.encode is None and all_numbers(inputs):
            return numbers_in(inputs)
        return self.arranged(inputs)

    def scores(self, frame: pd.DataFrame) -> Any:
        ask = self.model.predict_proba if self.decides else self.model.predict
        return ask(self.given(frame))

    def decisions(self, frame: pd.DataFrame) -> Array:
        return as_array(self.model.predict(self.given(frame))).reshape(len(frame))
