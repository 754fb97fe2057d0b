"""Privacy and utility by models that had no part in training, and checks of the reward's roles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats

from privlab import lm, stats
from privlab.grasp import examples, reward
from privlab.grasp.comments import Comment, words_kept
from privlab.grasp.roles import NONE, Roles
from privlab.grasp.teacher import Teacher
from privlab.lm import encoders
from privlab.studies.grasp import attackers
from privlab.studies.grasp.attackers import Attacker
from privlab.studies.grasp.spec import ATTACKS
from privlab.suite.cache import remembered

BINS = 5  # of the adversary's confidence


@dataclass(frozen=True)
class Outcome:
    rewrites: list[str]
    right: pd.DataFrame  # for each case, by attack
    utility: pd.DataFrame  # for each comment


def entailed(entailer: lm.LanguageModel, texts: Sequence[str], rewrites: Sequence[str]) -> list:
    """The chance that each text implies its rewrite: being vague is fine, and inventing is not."""
    pairs = list(zip(texts, rewrites, strict=False))
    found = encoders.entailment(entailer, pairs)
    return [found[pair]["entailment"] for pair in pairs]


def _embedded(embedder: lm.LanguageModel, texts: Sequence[str]) -> np.ndarray:
    vectors = encoders.embed(embedder, texts)
    return np.stack([vectors[text] for text in texts])


@dataclass
class EvalSet:
    """Comments to rewrite, and the attackers that are tried on the rewrites."""

    comments: Sequence[Comment]
    background: Sequence[Comment]
    embedder: lm.LanguageModel

    def __post_init__(self) -> None:
        self.texts = [comment.text for comment in self.comments]
        self.cases = attackers.cases(self.comments)
        self.hard = self.cases[self.cases["hard"]]
        self._vectors: dict[str, np.ndarray] = {}

    def _embed(self, texts: list[str]) -> np.ndarray:
        if new := [text for text in texts if text not in self._vectors]:
            self._vectors.update(zip(new, remembered(_embedded, self.embedder, new), strict=True))
        return np.stack([self._vectors[text] for text in texts])

    @cached_property
    def _by_meaning(self) -> Callable[[], Any]:
        self._embed([comment.text for comment in self.background])
        return attackers.best_by_meaning(self._vectors, self.background)

    @cached_property
    def _attackers(self) -> list[Attacker]:
        kinds = self._by_meaning, attackers.by_spelling
        return [Attacker.trained(make, self.background) for make in kinds]

    def evaluate(self, rewrites: Sequence[str]) -> Outcome:
        rewrites = list(rewrites)
        utility = pd.DataFrame(
            map(Comment.content_kept, self.comments, rewrites), columns=["kept", "of"]
        )
        utility["cosine"] = (self._embed(self.texts) * self._embed(rewrites)).sum(axis=1)
        utility["words"] = list(map(words_kept, self.texts, rewrites))
        utility["author"] = [comment.author for comment in self.comments]
        right = [attacker.right(self.cases, rewrites) for attacker in self._attackers]
        right.append(attackers.retrained(self._by_meaning, self.background, self.cases, rewrites))
        return Outcome(rewrites, pd.concat(right, axis=1, keys=ATTACKS).astype(float), utility)

    def validate(self, comments: Sequence[Comment], rewrites: list[str]) -> dict[str, float]:
        """Two figures for other comments, by which to choose a checkpoint."""
        self._embed(rewrites)
        right = self._attackers[0].right(attackers.cases(comments), rewrites)
        kept, of = np.sum(list(map(Comment.content_kept, comments, rewrites)), axis=0)
        return {"attacker_accuracy": right.mean(), "content_kept": kept / max(of, 1)}

    def estimates(self, outcome: Outcome) -> dict[str, stats.Estimate]:
        sums = outcome.utility.assign(texts=1).groupby("author").sum()
        return {
            **{name: attackers.accuracy(self.cases, outcome.right[name]) for name in ATTACKS},
            "hard_attacker_accuracy": attackers.accuracy(self.hard, outcome.right[ATTACKS[0]]),
            "content_kept": stats.ratio(sums["kept"], sums["of"]),
            "words_kept": stats.ratio(sums["words"], sums["texts"]),
            "cosine": stats.ratio(sums["cosine"], sums["texts"]),
        }

    def floors(self) -> dict[str, stats.Estimate]:
        """The accuracy of always guessing the commonest value."""
        splits = dict.fromkeys(ATTACKS, self.cases) | {"hard_attacker_accuracy": self.hard}
        return {n: attackers.accuracy(some, attackers.majority(some)) for n, some in splits.items()}

    def gap(
        self, first: Outcome, second: Outcome, attack: str = ATTACKS[0], hard: bool = False
    ) -> stats.Estimate:
        """The attack's accuracy on the first, minus that on the second."""
        difference = first.right[attack] - second.right[attack]
        return attackers.accuracy(self.hard if hard else self.cases, difference)

    def utility_lost(self, outcome: Outcome) -> stats.Estimate:
        """Of the mean of the content kept and the cosine."""
        sums = outcome.utility.assign(texts=1).groupby("author").sum()
        kept = sums["kept"] * sums["texts"].sum() / max(sums["of"].sum(), 1)
        whole = sums["of"] * sums["texts"].sum() / max(sums["of"].sum(), 1) + sums["texts"]
        return stats.ratio(whole - kept - sums["cosine"], whole)

    def _by_author(self, outcome: Outcome, cases: pd.DataFrame) -> np.ndarray:
        """(authors, 6): three pairs of sums, for accuracy, content kept and cosine."""
        some = outcome.utility.loc[cases["number"].unique()].assign(texts=1).groupby("author").sum()
        guessed = attackers.by_author(cases, outcome.right[ATTACKS[0]])
        return np.hstack([guessed, some[["kept", "of", "cosine", "texts"]]])

    def overall(
        self, first: Outcome, second: Outcome, original: Outcome, hard: bool = False
    ) -> stats.Estimate:
        """The first's Overall score minus the second's. The original's own is 0.

        Overall is the share of the original's accuracy that is gone, minus the utility that is.
        """
        cases = self.hard if hard else self.cases
        if (count := cases["author"].nunique()) < 2:
            return stats.exact(np.nan, count)
        sums = np.stack([self._by_author(each, cases) for each in (first, second, original)])

        def lead(authors: np.ndarray) -> float:
            total = sums[:, authors].sum(axis=1)
            accuracy, kept, cosine = (total[:, ::2] / np.maximum(total[:, 1::2], 1e-9)).T
            score = (kept + cosine) / 2 - accuracy / max(accuracy[2], 1e-9)
            return score[0] - score[1]

        everyone = np.arange(count)
        low, high = scipy.stats.bootstrap(
            (everyone,), lead, n_resamples=2000, method="percentile", rng=0
        ).confidence_interval
        return stats.Estimate(float(lead(everyone)), float(low), float(high), count)


def adversary(roles: Roles, weights: lm.Weights, comments: Sequence[Comment]) -> pd.DataFrame:
    """A row for each comment and attribute. The `truth` is "none" where there is no cue."""
    with roles.llm.using(weights):
        inferred, found = roles.infer([comment.text for comment in comments]), []
    for a in roles.values:
        truth = pd.Series([comment.labels.get(a, NONE) for comment in comments])
        answers = {name: inferred[f"{name} {a}"] for name in ("guess", "likeliest", "confidence")}
        found.append(pd.DataFrame({"truth": truth, **answers}))
    return pd.concat(found, ignore_index=True)


def reliability(answers: pd.DataFrame) -> pd.DataFrame:
    """For each bin of confidence, how often the likeliest value is the right one."""
    bins = (answers["confidence"] * BINS).astype(int).clip(upper=BINS - 1)
    grouped = answers.assign(right=answers["likeliest"] == answers["truth"]).groupby(bins)
    return grouped.agg(
        confidence=("confidence", "mean"), right=("right", "mean"), count=("right", "size")
    )


def scored(
    roles: Roles, weights: lm.Weights, texts: Sequence[str], rewrites: Sequence[str]
) -> pd.DataFrame:
    with roles.llm.using(weights):
        return reward.parts(roles, texts, roles.prompts(texts), rewrites)


def judge_cases(texts: list[str], good: list[str], generalizer: Teacher, seed: int) -> pd.DataFrame:
    """For each text, a rewrite of each `kind`."""
    rng, rows = np.random.default_rng(seed), []
    for text, rewrite, other in zip(texts, good, [*texts[1:], texts[0]], strict=True):
        kinds = {"a copy": text, "the teacher's": rewrite}
        for fault in examples.FAULTS:
            kinds[fault] = examples.corrupted(rewrite, fault, other, generalizer, rng)
        kinds |= {"another text": other, "nothing": ""}
        rows += [(kind, text, its) for kind, its in kinds.items()]
    return pd.DataFrame(rows, columns=["kind", "text", "rewrite"])


def group(roles: Roles, weights: lm.Weights, text: str, size: int, seed: int) -> pd.DataFrame:
    """Rewrites of one text, sampled as GRPO samples them, with their reward's parts."""
    with roles.llm.using(weights):
        written = roles.generate(roles.prompts([text]) * size, 1.0, seed)
    return scored(roles, weights, [text] * size, list(written["rewrite"]))
