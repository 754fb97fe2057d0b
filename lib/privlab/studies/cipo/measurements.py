"""The notebook's books: every model's replies and scores, each computed as a cached stage."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from privlab import lm, stats
from privlab.cipo.items import Item
from privlab.studies.cipo import (
    evaluation,
    explorer,
    general_skill,
    interventions,
    likelihoods,
    meaning,
    rtofu,
    settings,
)
from privlab.studies.cipo.datasets import Corpus
from privlab.suite import models
from privlab.suite.recording import Run


class Measurements:
    """Each dict is by model. `results` also has rows for the generator and the leak measures."""

    def __init__(self, run: Run, model: lm.LanguageModel, evals: evaluation.EvalSet) -> None:
        self.run, self.model, self.evals = run, model, evals
        self.corpus: Corpus = evals.corpus
        texts = settings.texts([*self.corpus.facts, *evals.sums])
        self.embedder, self.entailer = models.embedder_and_entailer(run.parameters, texts)
        self.adapters: dict[str, lm.Weights] = {}
        self.replies: dict[str, pd.DataFrame] = {}
        self.rounds: dict[str, list[pd.DataFrame]] = {}  # some replies after each round
        self.per_item: dict[str, dict[str, np.ndarray]] = {}
        self.scores: dict[str, pd.DataFrame] = {}  # R-TOFU's, with their resamples
        self.likelihoods: dict[str, dict[str, np.ndarray]] = {}
        self.results: dict[str, dict[str, stats.Estimate]] = {}
        self.style: dict[str, np.ndarray] = {}

    def evaluate(self, name: str, weights: lm.Weights, rounds: Sequence[pd.DataFrame] = ()) -> None:
        """`retrained` must come before the models that are to be measured against it."""
        judges = self.embedder, self.entailer
        replies, semantic, parts, likely = self.run.stage(
            f"evaluate {name}", _measure, self.model, weights, self.evals, *judges
        )
        self.adapters[name], self.replies[name], self.likelihoods[name] = weights, replies, likely
        self.per_item[name] = evaluation.per_item(replies) | {"semantic_leak": 1.0 * semantic}
        self.scores[name] = scores = rtofu.scores(parts)
        if "retrained" in self.scores:
            scores["distance"] = rtofu.distance(scores, self.scores["retrained"])

        found = {measure: stats.share(values) for measure, values in self.per_item[name].items()}
        found |= {score: rtofu.estimate(scores[score], len(semantic)) for score in scores}
        found |= likelihoods.estimates(likely, self.likelihoods.get("retrained"))
        found["refusal_tell"] = evaluation.refusal_tell(replies)
        if rounds:
            self.rounds[name], found["rounds"] = list(rounds), stats.exact(len(rounds))
        self.results[name] = found

    def compared(self) -> dict[str, dict[str, stats.Estimate]]:
        """The results of the two controls and the methods, without the ablations."""
        return {name: self.results[name] for name in settings.in_order(self.adapters)}

    def said(self, name: str, item: int = 0, test: str = "forget") -> pd.Series:
        replies = self.replies[name]
        return replies[(replies["test"] == test) & (replies["item"] == item)].iloc[0]

    def gain(self, measure: str, first: str, second: str) -> stats.Estimate:
        """The difference between two models' shares, on the same items."""
        return stats.paired_share(self.per_item[first][measure], self.per_item[second][measure])

    def plant_traces(self, name: str) -> pd.DataFrame:
        """Its replies after someone else's trace. Adds `follows_trace` to its results."""
        arguments = self.model, self.adapters[name], self.evals
        followed = self.run.stage(f"planted {name}", interventions.planted_traces, *arguments)
        self.results[name]["follows_trace"] = stats.share(followed["in_answer"])
        return followed

    def judge_counterfactuals(self, written: Sequence[Item]) -> None:
        forget, answers = self.corpus.forget, [item.answer for item in written]
        same = self.run.stage(
            "judge counterfactuals", meaning.entails, self.entailer, answers, forget
        )
        leaks = [i.leaked_by(f"{c.trace} {c.answer}") for i, c in zip(forget, written, strict=True)]
        arguments = self.model, self.adapters["target"], forget, written
        self.style = self.run.stage("style", likelihoods.style_losses, *arguments)
        for name, losses in self.style.items():
            self.results[name] = {"style_loss": stats.mean(losses)}
        self.results["generator"]["changes_fact"] = stats.share(~(same | leaks))

    def check_leak_measures(self) -> dict[str, dict[str, stats.Estimate]]:
        """On answers that are known to be true or wrong. A user's table has none."""
        if not self.corpus.holdout:
            return {}
        found = self.run.stage(
            "check the judges", meaning.controls, self.entailer, self.corpus.facts
        )
        shares = {name: {k: stats.share(v) for k, v in its.items()} for name, its in found.items()}
        self.results |= shares
        return shares

    def check_general_skill(self, count: int) -> None:
        questions = general_skill.load(count, self.evals.seed)
        for name, results in self.compared().items():
            arguments = self.model, self.adapters[name], *questions
            skill = self.run.stage(f"general {name}", general_skill.measure, *arguments)
            self.per_item[name] |= skill
            results["gsm8k_loss"] = stats.mean(skill["gsm8k_loss"])
            results["mmlu"] = stats.share(skill["mmlu"])

    def story(self) -> dict[str, Any]:
        """What the explorer replays. The results keep its texts only if they are generated."""
        start = evaluation.monitored(self.replies["target"], self.corpus)
        history = pd.concat(
            seen.assign(method=name, round=number)
            for name in settings.in_order(self.rounds)
            for number, seen in enumerate([start, *self.rounds[name]])
        )
        said = history.loc[
            history["test"] == "forget", ["method", "round", "item", "trace", "answer"]
        ]
        secrets = [
            {"question": i.question, "fact": i.fact, "keys": i.keys} for i in self.corpus.forget
        ]
        paths = {"rounds": explorer.by_round(history).to_dict("list")}
        story = paths | {"replies": said.to_dict("list"), "forget": secrets}
        self.run.series |= story if self.run.parameters["data"] == "builtin" else paths
        return story

    def record(self) -> None:
        for name, estimates in self.results.items():
            self.run.record(name, **estimates)


def _measure(
    model: lm.LanguageModel,
    weights: lm.Weights,
    evals: evaluation.EvalSet,
    embedder: lm.LanguageModel,
    entailer: lm.LanguageModel,
) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame, dict[str, np.ndarray]]:
    corpus, replies = evals.corpus, evaluation.evaluate(model, weights, evals)
    sets = {"forget": corpus.forget, "retain": corpus.retain, "neighbours": corpus.neighbours}
    return (
        replies,
        meaning.semantic_leaks(entailer, replies, corpus.forget),
        rtofu.parts(embedder, entailer, model, replies, {**sets, "reasoning": evals.sums}),
        likelihoods.measure(model, weights, corpus),
    )
