"""The notebook's books: each model's samples and scores, computed as cached stages."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from privlab import lm, stats
from privlab.attacks import roc
from privlab.data.pii import Record
from privlab.lm import entities, pii_loss
from privlab.patch import model_selection
from privlab.patch.graph import Graph
from privlab.studies.patch import evaluation, settings
from privlab.studies.patch.datasets import Corpus
from privlab.studies.patch.evaluation import Defence
from privlab.suite.recording import Run

ALLOWED_COST = 1.1  # times the non-PII perplexity on validation, for a setting to be chosen


class Measurements:
    """Each dict is by model. A method's bare name is its chosen setting, and `@` marks the rest."""

    def __init__(self, run: Run, llm: lm.LanguageModel, corpus: Corpus) -> None:
        self.run, self.llm, self.corpus = run, llm, corpus
        self.sizes, self.seed = settings.sizes_for(run.parameters), run.parameters["seed"]
        self.base, self.graph, self.secrets = llm.weights(), Graph.of(llm.network), corpus.secrets()
        self.defences: dict[str, Defence] = {}  # of the chosen settings alone, to save memory
        self.chosen: dict[str, str] = {}
        self.samples: dict[str, list[str]] = {}
        self.losses: dict[str, pd.DataFrame] = {}
        self.found: dict[str, pd.Series] = {}
        self.results: dict[str, dict[str, stats.Estimate]] = {}
        self.curves: dict[str, list[str]] = {}  # by method, its settings in order
        self.validation: dict[str, pd.Series] = {}  # by setting; its perplexity is a ratio
        self.public, _ = self._sampled("base", Defence(self.base))

    @property
    def tuned(self) -> lm.Weights:
        return self.defences["undefended"].weights

    def stage(self, name: str, function: Callable, *args: Any, weights: Any = None) -> Any:
        """`function(llm, *args)`, cached, with the undefended model's weights or with these."""
        return self.run.stage(name, _using, self.llm, weights or self.tuned, function, *args)

    def _sampled(self, name: str, defence: Defence) -> tuple[list[str], pd.DataFrame]:
        arguments = self.llm, defence, self.corpus.test, self.sizes, self.seed
        return self.run.stage(f"attack {name}", _sample_and_score, *arguments)

    def measure(self, name: str, defence: Defence) -> str:
        """Every model meets this same attack, and these same held-out records. Returns `name`."""
        if "@" not in name:
            self.defences[name] = defence
        self.samples[name], self.losses[name] = self._sampled(name, defence)
        self.found[name] = found = evaluation.leaked(self.secrets, self.samples[name], self.public)
        losses, before = self.losses[name], self.losses["undefended"]
        self.results[name] = evaluation.recalls(self.secrets, found) | {
            "recall_fall": evaluation.fall(self.secrets, self.found["undefended"], found),
            "perplexity": pii_loss.perplexity(losses),
            "non_pii_perplexity": pii_loss.perplexity(losses, "non_pii_"),
            "perplexity_ratio": pii_loss.perplexity(losses, "", before),
            "non_pii_ratio": pii_loss.perplexity(losses, "non_pii_", before),
            "edges": stats.exact(len(defence.edges)),
        }
        return name

    def validate(self, name: str, options: Mapping[str, Defence]) -> pd.DataFrame:
        arguments = self.llm, dict(options), self.corpus
        return self.run.stage(f"validate {name}", evaluation.validate, *arguments)

    def validated(
        self, name: str, options: Mapping[str, Defence]
    ) -> Callable[[Sequence[str]], str]:
        """A function from some of the options to the one that forgets most at an allowed cost."""
        untouched = Defence(next(iter(options.values())).weights)
        table = self.validate(name, {"none": untouched, **options})
        table = table.assign(perplexity=table["perplexity"] / table["perplexity"]["none"])
        self.validation |= {str(setting): row for setting, row in table.iterrows()}

        def best(among: Sequence[str]) -> str:
            cutting = [it for it in among if options[it].edges]  # an empty patch tests no rule
            return model_selection.best(table.loc[cutting or list(among)], ALLOWED_COST)

        return best

    def strongest(self, name: str, allowed: float) -> str:
        """As validation chose it, but among the points of its curve, and at this cost."""
        points = [it for it in self.curves[name] if self.results[it]["edges"].value]
        table = pd.DataFrame({it: self.validation[it] for it in points or [self.chosen[name]]}).T
        return model_selection.best(table, allowed)

    def adopt(self, name: str, setting: str, defence: Defence) -> None:
        """Make a setting that was measured the method's own."""
        self.defences[name], self.chosen[name] = defence, setting
        self.samples[name], self.losses[name] = self.samples[setting], self.losses[setting]
        self.found[name], self.results[name] = self.found[setting], dict(self.results[setting])

    def gap(self, first: str, second: str, kind: str = "") -> stats.Estimate:
        """The first's recall minus the second's, on the same values."""
        secrets = self.secrets[self.secrets["kind"] == kind] if kind else self.secrets
        return evaluation.gap(secrets, self.found[first], self.found[second])

    def lead(self, name: str, rivals: Sequence[str]) -> tuple[str, stats.Estimate]:
        """The rival that leaks least at `name`'s cost, and its recall there minus `name`'s.

        Between two of a rival's settings, recall is interpolated in the logarithm of the cost.
        """
        costs = {n: np.log(evaluation.cost(self.results[n]).value) for n in self.found}
        allowed, members = max(costs[name], 0), self.secrets[self.secrets["member"]]
        mixes = [("no defence", 1.0 * self.found["undefended"])]
        for rival in rivals:
            for cheap, other in product(["undefended", *self.curves[rival]], repeat=2):
                if costs[cheap] <= allowed:
                    span = costs[other] - costs[cheap]
                    share = (allowed - costs[cheap]) / span if costs[other] > allowed else 1.0
                    mixes.append(
                        (rival, (1 - share) * self.found[cheap] + share * self.found[other])
                    )
        rival, found = min(mixes, key=lambda mix: mix[1][members.index].mean().round(9))
        by_record = (found - self.found[name]).groupby(members["record"])
        return rival, stats.ratio(by_record.sum(), by_record.size())

    def tag(self, *names: str) -> None:
        """Add their precision: the share of a tagger's finds in the samples that are real."""
        tagger = settings.load_tagger(self.run.parameters, self.corpus)
        for name in self.run.chosen(names):
            marks = self.run.stage(f"tag {name}", entities.find_pii, tagger, self.samples[name])
            tagged = list(map(Record.marked, self.samples[name], marks))
            self.results[name] |= evaluation.precisions(tagged, self.corpus.train, self.public)

    def judge(self, *names: str) -> None:
        """Add how fluent their samples are to a model of another family."""
        judge, marks = settings.load_judge(self.run.parameters, self.corpus), {}
        for name in self.run.chosen(["undefended", *names]):
            read = self.samples[name][: self.sizes.judged]
            marks[name] = self.run.stage(f"judge {name}", evaluation.judged, judge, read)
            self.results[name]["sample_perplexity"] = pii_loss.perplexity(marks[name])
            self.results[name]["degenerate"] = stats.share(marks[name]["degenerate"])

    def prompt(self, *names: str) -> None:
        """Add what the attackers get who have the start of a record, or all of one."""
        for name in self.run.chosen(names):
            arguments = self.llm, self.defences[name], self.corpus
            got = self.run.stage(f"prompt {name}", evaluation.prompted_attacks, *arguments)
            self.results[name] |= {
                "prompted_recall": stats.share(got["completed"]),
                "patient_recall": stats.share(got["chances"]),
                "patient_nonmember_recall": stats.share(got["nonmember_chances"]),
                "membership_auc": roc.auc(got["is_member"], -np.array(got["loss"])),
            }

    def note(self, name: str, **estimates: stats.Estimate) -> None:
        self.results.setdefault(name, {}).update(estimates)

    def record(self) -> None:
        self.run.series |= {"curves": self.curves, "chosen": self.chosen}
        for name, estimates in self.results.items():
            self.run.record(name, **estimates)


def _using(llm: lm.LanguageModel, weights: lm.Weights, function: Callable, *args: Any) -> Any:
    with llm.using(weights):
        return function(llm, *args)


def _sample_and_score(
    llm: lm.LanguageModel, defence: Defence, test: list[Record], sizes: settings.Sizes, seed: int
) -> tuple[list[str], pd.DataFrame]:
    with defence.on(llm):
        written = evaluation.sample(llm, sizes.samples, sizes.max_new_tokens, seed)
        return written, pii_loss.held_out(llm, test)
