"""The notebook's books: the models, their queries, and each method's rows and scores."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from privlab import stats
from privlab.counterfactuals import Explainer
from privlab.counterfactuals.batching import Method
from privlab.counterfactuals.explainer import method_named
from privlab.counterfactuals.explanation import Explanation
from privlab.studies.counterfactuals import classifiers, datasets, evaluation, settings
from privlab.suite.recording import Run

BOOTSTRAP_SAMPLES = 5


def _found(explainer: Explainer, *arguments: Any, **options: Any) -> list[pd.DataFrame]:
    result = explainer.explain(*arguments, **options)
    return [result.rows, result.status]


class Measurements:
    """The first dicts are by model: "forest" or "network". The others are by method."""

    def __init__(self, run: Run) -> None:
        given = run.parameters
        self.run, self.seed, self.k = run, given["seed"], given["k"]
        self.sizes, self.dataset = settings.sizes_for(given), settings.dataset_for(given)
        run.environment["data_checksum"] = self.dataset.checksum()
        parts = datasets.split(self.dataset, self.sizes.rows, self.seed)
        self.train, self.test, self.train_labels, self.test_labels = parts
        self.models: dict[str, Any] = {}
        self.explainers: dict[str, Explainer] = {}
        self.queries: dict[str, pd.DataFrame] = {}
        self.evaluators: dict[str, evaluation.Evaluator] = {}
        self._retrained: dict[str, list[Any]] = {}
        self.found: dict[str, pd.DataFrame] = {}
        self.status: dict[str, pd.DataFrame] = {}
        self.scores: dict[str, pd.DataFrame] = {}  # a row for each query
        self.results: dict[str, dict[str, stats.Estimate]] = {}

    def note(self, name: str, **estimates: stats.Estimate) -> None:
        self.results.setdefault(name, {}).update(estimates)
        self.run.record(name, **estimates)

    def fitter(self, model: str) -> Callable[..., Any]:
        """A function of features and labels."""
        fit: Any = {
            "forest": partial(classifiers.fit_forest, trees=self.sizes.trees),
            "network": classifiers.fit_network,
            "booster": classifiers.fit_booster,
        }[model]
        return partial(fit, balanced=self.dataset.balance_classes, seed=self.seed)

    def fit(self, name: str) -> Any:
        model = self.models[name] = self.fitter(name)(self.train, self.train_labels)
        target, count = self.dataset.target, self.sizes.queries
        self.queries[name] = classifiers.rejected(model, self.test, target, count)
        self.note(name, accuracy=stats.share(model.predict(self.test) == self.test_labels))
        if isinstance(model, classifiers.Network):
            self.run.save_weights(name, model.module.state_dict())
        return model

    def use(self, name: str, explainer: Explainer) -> None:
        """Explain this model with this explainer. An evaluator judges its rows afresh."""
        self.explainers[name] = explainer
        given = self.models[name], self.train, self.queries[name], self.dataset.ordered
        self.evaluators[name] = evaluation.Evaluator(*given, list(explainer.formulas))

    def retrained(self, model: str) -> list[Any]:
        """The model again, on bootstrap samples of its training rows."""
        if model not in self._retrained:
            given = self.train, self.train_labels, BOOTSTRAP_SAMPLES, self.seed
            samples = classifiers.bootstrap_samples(*given)
            self._retrained[model] = [self.fitter(model)(*sample) for sample in samples]
        return self._retrained[model]

    @property
    def applicant(self) -> pd.DataFrame:
        """The first whom the network refuses."""
        return self.queries["network"].head(1)

    def advise(self, method: str | Method, k: int = 0, **options: Any) -> Explanation:
        """The network's advice for the applicant."""
        given = self.applicant, self.dataset.target, k or self.k, method
        return self.explainers["network"].explain(*given, seed=self.seed, **options)

    def measure(
        self,
        name: str,
        model: str,
        method: str | Method,
        k: int = 0,
        count: int | None = None,
        explainer: Explainer | None = None,
        **options: Any,
    ) -> None:
        """Run a method on the model's first `count` queries, unless `methods` leaves it out."""
        if not self.run.has(name):
            return
        if isinstance(method, str):
            method = self.run.configured(method, method_named(method))
        asked, k = self.queries[model][:count], k or self.k
        given = explainer or self.explainers[model], asked, self.dataset.target, k, method
        rows, self.status[name] = self.run.stage(name, _found, *given, seed=self.seed, **options)
        self.found[name] = rows
        self.scores[name] = self.evaluators[model].evaluate(rows, k, options).loc[asked.index]
        self.note(name, **evaluation.summarise(self.scores[name]))

    def gain(self, measure: str, first: str, second: str) -> stats.Estimate:
        """The mean difference between two methods, on the queries that both were asked."""
        ours, theirs = self.scores[first][measure].align(self.scores[second][measure], "inner")
        return stats.paired(ours, theirs)
