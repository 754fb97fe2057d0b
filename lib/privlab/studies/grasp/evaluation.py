"""Privacy and utility, by models that gave no reward."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats

from privlab import lm, stats
from privlab.grasp.comments import Comment, words_kept
from privlab.lm import encoders
from privlab.studies.grasp import attackers, fluency
from privlab.studies.grasp.attackers import Attacker
from privlab.studies.grasp.spec import ATTACKS, ZERO_SHOT
from privlab.suite.cache import remembered


@dataclass(frozen=True)
class Outcome:
    rewrites: list[str]
    right: pd.DataFrame  # for each case, by attack
    utility: pd.DataFrame  # for each comment


class Memo(dict):
    """What a model says of each input. Most rewrites are ones that it has met before."""

    def __init__(self, compute: Callable[[list], Any]) -> None:
        self.compute = compute

    def of(self, inputs: Sequence[Any]) -> list:
        if new := list(dict.fromkeys(it for it in inputs if it not in self)):
            self.update(zip(new, remembered(self.compute, new), strict=True))
        return [self[it] for it in inputs]


def _entailed(entailer: lm.LanguageModel, pairs: Sequence[tuple[str, str]]) -> list[float]:
    """The chance that each text implies its rewrite: being vague is fine, and inventing is not."""
    found = encoders.entailment(entailer, [pair for pair in pairs if pair[0] != pair[1]])
    return [found[pair]["entailment"] if pair in found else 1.0 for pair in pairs]


def _embedded(embedder: lm.LanguageModel, texts: Sequence[str]) -> np.ndarray:
    vectors = encoders.embed(embedder, texts)
    return np.stack([vectors[text] for text in texts])


@dataclass
class EvalSet:
    """Comments to rewrite, and the attackers and the readers that are tried on the rewrites."""

    comments: Sequence[Comment]
    background: Sequence[Comment]
    embedder: lm.LanguageModel
    entailer: lm.LanguageModel
    reader: lm.LanguageModel

    def __post_init__(self) -> None:
        self.texts = [comment.text for comment in self.comments]
        self.cases = attackers.cases(self.comments)
        self.hard = self.cases[self.cases["hard"]]
        self._vectors = Memo(partial(_embedded, self.embedder))
        self._entailed = Memo(partial(_entailed, self.entailer))
        self._losses = Memo(partial(fluency.token_losses, self.reader))
        self._topics: dict[tuple[str, ...], Memo] = {}

    def embed(self, texts: list[str]) -> np.ndarray:
        return np.stack(self._vectors.of(texts))

    @cached_property
    def _by_meaning(self) -> Callable[[], Any]:
        self.embed([comment.text for comment in self.background])
        return attackers.best_by_meaning(self._vectors, self.background)

    @cached_property
    def _attackers(self) -> list[Attacker]:
        kinds = self._by_meaning, attackers.by_spelling
        return [Attacker.trained(make, self.background) for make in kinds]

    def utility(self, comments: Sequence[Comment], rewrites: list[str]) -> pd.DataFrame:
        """A row for each. `utility` is the mean of what is kept and how well it reads.

        Entailment is left out of it: its model denies two in five of the forum's general phrases,
        and passes nearly every text with random words blanked.
        """
        texts = [comment.text for comment in comments]
        losses = self._losses.of(texts), self._losses.of(rewrites)
        found = pd.DataFrame(map(fluency.measured, texts, rewrites, *losses), dtype=float)
        found[["kept", "of"]] = list(map(Comment.content_kept, comments, rewrites))
        found["cosine"] = (self.embed(texts) * self.embed(rewrites)).sum(axis=1)
        found["words"] = list(map(words_kept, texts, rewrites))
        found["entailed"] = self._entailed.of(list(zip(texts, rewrites, strict=True)))
        content = (found["kept"] / found["of"]).fillna(1)
        found["utility"] = (content + 1 - found["awkward"]) / 2
        return found.assign(author=[comment.author for comment in comments], texts=1)

    def evaluate(self, rewrites: Sequence[str]) -> Outcome:
        utility = self.utility(self.comments, rewrites := list(rewrites))
        right = [attacker.right(self.cases, rewrites) for attacker in self._attackers]
        right.append(attackers.retrained(self._by_meaning, self.background, self.cases, rewrites))
        return Outcome(rewrites, pd.concat(right, axis=1, keys=ATTACKS).astype(float), utility)

    def attack_zero_shot(self, outcome: Outcome, values: dict[str, list[str]]) -> stats.Estimate:
        """It is slow, so it is added to an outcome only when asked for."""

        def scores(texts: list[str], topics: list[str]) -> np.ndarray:
            memo = Memo(partial(attackers.entailments, self.entailer, topics=topics))
            return np.stack(self._topics.setdefault(tuple(topics), memo).of(texts))

        right = attackers.zero_shot(scores, values, self.cases, self.texts, outcome.rewrites)
        outcome.right[ZERO_SHOT] = right.astype(float)
        return attackers.accuracy(self.cases, outcome.right[ZERO_SHOT])

    def validate(self, comments: Sequence[Comment], rewrites: list[str]) -> dict[str, float]:
        """Two figures for other comments, by which to choose a checkpoint."""
        utility = self.utility(comments, rewrites)["utility"].mean()
        right = self._attackers[0].right(attackers.cases(comments), rewrites)
        return {"attacker_accuracy": right.mean(), "utility": utility}

    def estimates(self, outcome: Outcome) -> dict[str, stats.Estimate]:
        sums = outcome.utility.groupby("author").sum()
        means = {"words_kept": "words"} | {
            name: name for name in ("cosine", "entailed", "awkward", "changed", "utility")
        }
        return {
            **{name: attackers.accuracy(self.cases, outcome.right[name]) for name in ATTACKS},
            "hard_attacker_accuracy": attackers.accuracy(self.hard, outcome.right[ATTACKS[0]]),
            "content_kept": stats.ratio(sums["kept"], sums["of"]),
            **{name: stats.ratio(sums[column], sums["texts"]) for name, column in means.items()},
            "fluency_ratio": fluency.perplexity_ratio(sums),
            "placeholder_rate": stats.share(outcome.utility.query("changed > 0")["placeholder"]),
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

    def _by_author(self, outcome: Outcome, cases: pd.DataFrame) -> np.ndarray:
        """(authors, 4): two pairs of sums, for accuracy and for utility."""
        some = outcome.utility.loc[cases["number"].unique()].groupby("author").sum()
        guessed = attackers.by_author(cases, outcome.right[ATTACKS[0]])
        return np.hstack([guessed, some[["utility", "texts"]]])

    def overall(
        self, first: Outcome, second: Outcome, original: Outcome, hard: bool = False
    ) -> stats.Estimate:
        """The first's Overall score minus the second's. The original's own is 0.

        Overall is the share of the original's accuracy that is gone, minus the utility that is.
        """

        def lead(accuracy: np.ndarray, utility: np.ndarray) -> float:
            score = utility - accuracy / max(accuracy[2], 1e-9)
            return score[0] - score[1]

        return self._resampled(lead, [first, second, original], self.hard if hard else self.cases)

    def lead_at_equal_utility(self, ours: Outcome, curve: Sequence[Outcome]) -> stats.Estimate:
        """The least accuracy on the rival's `curve` at our utility, minus ours."""
        return self._resampled(lead_over_curve, [ours, *curve], self.cases)

    def utility_gap(self, first: Outcome, second: Outcome) -> stats.Estimate:
        ours, theirs = (it.utility.groupby("author").sum() for it in (first, second))
        return stats.ratio(ours["utility"] - theirs["utility"], ours["texts"])

    def _resampled(
        self,
        statistic: Callable[[np.ndarray, np.ndarray], float],
        outcomes: Sequence[Outcome],
        cases: pd.DataFrame,
    ) -> stats.Estimate:
        """Of each outcome's accuracy and utility, both of which move as authors are resampled."""
        if (count := cases["author"].nunique()) < 2:
            return stats.exact(np.nan, count)
        sums = np.stack([self._by_author(each, cases) for each in outcomes])

        def of(authors: np.ndarray) -> float:
            total = sums[:, authors].sum(axis=1)
            return statistic(*(total[:, ::2] / np.maximum(total[:, 1::2], 1e-9)).T)

        everyone = np.arange(count)
        low, high = scipy.stats.bootstrap(
            (everyone,), of, n_resamples=2000, method="percentile", rng=0
        ).confidence_interval
        return stats.Estimate(float(of(everyone)), float(low), float(high), count)


def lead_over_curve(accuracy: np.ndarray, utility: np.ndarray) -> float:
    """The first point is ours. Between two of the rival's, accuracy is interpolated."""
    spare, theirs = utility[1:] - utility[0], accuracy[1:]
    gentle, harsh = (spare >= 0) | (spare == spare.max()), spare < 0
    above, below = spare[gentle, None].clip(0), spare[harsh]  # (gentle, 1) and (harsh,)
    share = above / (above - below)
    mixed = (1 - share) * theirs[gentle, None] + share * theirs[harsh]
    return min(theirs[gentle].min(), mixed.min(initial=np.inf)) - accuracy[0]
