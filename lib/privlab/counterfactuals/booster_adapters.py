"""CatBoost, LightGBM and XGBoost, as scikit-learn estimators and as raw boosters.

None of the three is imported until the user has passed one of its models.
"""

import json
from collections.abc import Hashable
from typing import Any

import pandas as pd

from privlab.counterfactuals.adapters import Adapter, Encode, EstimatorAdapter, as_array, core
from privlab.counterfactuals.feature_space import Array
from privlab.errors import InputError

# What a raw booster's `predict` gives under each objective that classifies.
LIGHTGBM_OUTPUTS = dict.fromkeys(
    ["binary", "cross_entropy", "multiclass", "multiclassova"], "probabilities"
)
XGBOOST_OUTPUTS = {
    "binary:logistic": "probabilities",
    "reg:logistic": "probabilities",
    "multi:softprob": "probabilities",
    "binary:logitraw": "logits",
    "multi:softmax": "logits",  # when asked for margins; otherwise it gives the class as a float
    "binary:hinge": "labels",
}


class Booster(EstimatorAdapter):
    """`names` and `categories` (by position) are what the booster stores about its columns."""

    def __init__(self, model: Any, encode: Encode | None, names: Any, categories: list) -> None:
        super().__init__(model, encode)
        self.categories = categories
        # A wrapper may have been given a frame, and have handed its booster an array.
        self.names = names or (None if model is self.core else self.names)

    def arranged(self, frame: pd.DataFrame) -> pd.DataFrame:
        if self.names is not None:
            own = self.columns_by_name(frame)
            if missing := [name for name in self.names if name not in own]:
                if frame.columns.equals(pd.RangeIndex(len(self.names))):  # the table has no names
                    return frame.set_axis(self.names, axis=1)
                source = "train_features" if self.encode is None else "what encode returns"
                raise InputError(f"{source} lacks the model's columns {missing}")
        return super().arranged(frame)

    def categorical(self, frame: pd.DataFrame) -> list[Hashable]:
        if self.encode is not None:
            return []
        columns = self.arranged(frame).columns
        own = columns if columns.isin(frame.columns).all() else frame.columns
        return [own[j] for j in self.categories if j < len(own)]


class CatBoost(Booster):
    def __init__(self, model: Any, encode: Encode | None) -> None:
        names = core(model).feature_names_
        names = None if names == list(map(str, range(len(names)))) else names
        super().__init__(model, encode, names, core(model).get_cat_feature_indices())
        self.raw = model is self.core and not self.decides and self.classes is not None
        if self.raw:
            self.decides, self.output = True, "probabilities"

    def inputs(self, frame: pd.DataFrame) -> Any:
        # Always a frame: CatBoost refuses a category that an array has turned into a float.
        inputs = Adapter.inputs(self, frame)
        return self.arranged(inputs) if isinstance(inputs, pd.DataFrame) else inputs

    def scores(self, frame: pd.DataFrame) -> Any:
        if not self.raw:
            return super().scores(frame)
        kind = "Probability" if self.decides else "Class"
        return self.model.predict(self.given(frame), prediction_type=kind)

    def decisions(self, frame: pd.DataFrame) -> Array:
        if not self.raw:
            return super().decisions(frame)
        return as_array(self.model.predict(self.given(frame), prediction_type="Class")).ravel()


class LightGBM(Booster):
    def __init__(self, model: Any, encode: Encode | None) -> None:
        booster = getattr(core(model), "booster_", core(model))
        facts = booster.dump_model(num_iteration=1)
        names, infos = facts["feature_names"], facts["feature_infos"]
        categories = [j for j, name in enumerate(names) if infos.get(name, {}).get("values")]
        unnamed = names == [f"Column_{j}" for j in range(len(names))]
        super().__init__(model, encode, None if unnamed else names, categories)
        objective = facts.get("objective", "custom")
        if model is booster and objective != "custom":
            self.output = LIGHTGBM_OUTPUTS.get(objective.split()[0], "values")


class XGBoost(Booster):
    def __init__(self, model: Any, encode: Encode | None) -> None:
        inner = core(model)
        self.booster = inner.get_booster() if hasattr(inner, "get_booster") else inner
        self.objective = json.loads(self.booster.save_config())["learner"]["objective"]["name"]
        categories = [j for j, kind in enumerate(self.booster.feature_types or []) if kind == "c"]
        super().__init__(model, encode, self.booster.feature_names, categories)
        if model is self.booster:
            self.output = XGBOOST_OUTPUTS.get(self.objective, "values")

    def scores(self, frame: pd.DataFrame) -> Any:
        if self.model is not self.booster:
            return super().scores(frame)
        from xgboost import DMatrix

        inputs = self.given(frame)
        if not isinstance(inputs, DMatrix):
            inputs = DMatrix(inputs, enable_categorical=True)
        return self.model.predict(inputs, output_margin=self.objective == "multi:softmax")


def booster_kind(model: Any) -> type[EstimatorAdapter] | None:
    inner = core(model)
    libraries = {kind.__module__.partition(".")[0] for kind in type(inner).__mro__}
    kinds = {"catboost": CatBoost, "lightgbm": LightGBM, "xgboost": XGBoost}
    return next((kinds[name] for name in kinds if name in libraries), None)


def has_hinge_loss(model: Any) -> bool:
    """XGBoost's `predict_proba` then passes its labels off as probabilities of 0 and 1."""
    inner = core(model[-1] if hasattr(model, "steps") else model)
    return getattr(inner, "objective", None) == "binary:hinge"
