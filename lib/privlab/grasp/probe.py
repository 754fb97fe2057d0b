"""A linear probe on a frozen sentence encoder: what a text gives away, and by which words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import transformers
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression

from privlab import lm
from privlab.grasp.comments import Comment
from privlab.grasp.pieces import Span, content_words
from privlab.grasp.roles import NONE
from privlab.lm import encoders
from privlab.lm.loading import pretrained

Values = Mapping[str, Sequence[str]]
C = 0.015  # the inverse of the regularisation's strength, for features of deviation 1
WORST_WORD = 0.25  # its share of a text's suspicion
USUAL_WORDS = 0.96  # of the words in harmless texts: a telling word scores above so many
ROUNDING = 1e-6  # a score that ties with a threshold is not above it
NEVER = -1e3  # the bias of an answer that no comment has


def load_encoder(name: str, device: str = "auto") -> lm.LanguageModel:
    return pretrained(transformers.AutoModel, name, device)


def _head(vectors: np.ndarray, answers: list[int], count: int) -> np.ndarray:
    """Logistic regression: (width + 1, count), with the biases last."""
    head, met = np.zeros((vectors.shape[1] + 1, count)), sorted(set(answers))
    head[-1, np.setdiff1d(range(count), met)] = NEVER
    if len(met) > 1:
        mean, spread = vectors.mean(axis=0), vectors.std(axis=0) + 1e-9
        fit = LogisticRegression(C=C, max_iter=300).fit((vectors - mean) / spread, answers)
        slopes = (fit.coef_ / spread).T  # if there are two answers, of the second alone
        head[:, met[-slopes.shape[1] :]] = np.vstack([slopes, fit.intercept_ - mean @ slopes])
    return head


def _spelt(text: str) -> dict[Span, str]:
    return {word: text[slice(*word)].casefold() for word in content_words(text)}


@dataclass
class Probe:
    """Each dict is by attribute. Get one with `fitted`, and then have it `calibrated`."""

    encoder: lm.LanguageModel
    values: dict[str, list[str]]
    heads: dict[str, np.ndarray]  # (width + 1, values + 1), with "none" last
    thresholds: dict[str, float] = field(default_factory=dict)  # of a text's suspicion
    word_thresholds: dict[str, float] = field(default_factory=dict)  # of a word's log odds
    prefix: str = ""  # which some encoders expect before each text
    _vectors: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    @classmethod
    def fitted(
        cls,
        encoder: lm.LanguageModel,
        comments: Sequence[Comment],
        values: Values,
        prefix: str = "",
    ) -> "Probe":
        """A comment without a label counts as one that has no cue to that attribute."""
        probe = cls(encoder, {a: list(its) for a, its in values.items()}, {}, prefix=prefix)
        vectors = probe.embedded([comment.text for comment in comments])
        for a, its in probe.values.items():
            answers = [[*its, NONE].index(c.labels.get(a, NONE)) for c in comments]
            probe.heads[a] = _head(vectors, answers, len(its) + 1)
        return probe

    def calibrated(
        self, held_out: Sequence[Comment], false_alarms: float, recall: float = 1.0
    ) -> "Probe":
        """With thresholds that about this share of the held-out comments without a cue are above.

        The attributes divide that share by how many comments tell of each. With a `recall` below 1,
        a threshold that has room rises halfway to where that share of those would just pass it.
        """
        thresholds, word_thresholds = {}, {}
        counts = {a: 0.05 + np.mean([a in c.labels for c in held_out]) for a in self.values}
        for a in self.values:
            scores = self.suspicion([comment.text for comment in held_out], a)
            telling = np.array([a in comment.labels for comment in held_out])
            share = false_alarms * counts[a] / sum(counts.values())
            lowest = np.quantile(scores[~telling], 1 - share) if not all(telling) else NEVER
            enough = (
                np.quantile(scores[telling], 1 - recall) if recall < 1 and any(telling) else NEVER
            )
            thresholds[a] = float(max(lowest, (lowest + enough) / 2)) + ROUNDING
            words = [w for c in held_out if a not in c.labels for w in _spelt(c.text).values()]
            word_thresholds[a] = (
                float(np.quantile(self.log_odds(words or [""], a), USUAL_WORDS)) + ROUNDING
            )
        return replace(self, thresholds=thresholds, word_thresholds=word_thresholds)

    def learnt(self) -> dict[str, Any]:
        """All but the encoder: `Probe(encoder, **learnt)` is the same probe."""
        return {name: it for name, it in vars(self).items() if name not in ("encoder", "_vectors")}

    def cache_key(self) -> tuple[Any, ...]:
        return self.encoder, self.learnt()

    def embedded(self, texts: Sequence[str]) -> np.ndarray:
        read = [self.prefix + text for text in texts]
        self._vectors |= encoders.embed(self.encoder, [t for t in read if t not in self._vectors])
        return np.stack([self._vectors[text] for text in read])

    def forget(self) -> None:
        """Drop the texts that it has read."""
        self._vectors.clear()

    def _logits(self, texts: Sequence[str], attribute: str) -> np.ndarray:
        return self.embedded(texts) @ self.heads[attribute][:-1] + self.heads[attribute][-1]

    def likeliest(self, text: str, attribute: str) -> str:
        return self.values[attribute][self._logits([text], attribute)[0, :-1].argmax()]

    def log_odds(self, texts: Sequence[str], attribute: str) -> np.ndarray:
        """That each text, or word, gives the attribute away."""
        logits = self._logits(texts, attribute)
        return logsumexp(logits[:, :-1], axis=1) - logits[:, -1]

    def suspicion(self, texts: Sequence[str], attribute: str) -> np.ndarray:
        """A text's log odds, mixed with its worst word's, since a long text dilutes a cue."""
        words = [list(_spelt(text).values()) for text in texts]
        self.embedded([*texts, *chain(*words)])  # in batches, which is quicker
        worst = [self.log_odds(its, attribute).max() if its else NEVER for its in words]
        return (1 - WORST_WORD) * self.log_odds(texts, attribute) + WORST_WORD * np.array(worst)

    def suspects(self, texts: Sequence[str]) -> list[dict[str, float]]:
        """For each text, the attributes that are above their thresholds, and by how much."""
        margins = {a: self.suspicion(texts, a) - self.thresholds[a] for a in self.values}
        return [{a: m[n] for a, m in margins.items() if m[n] > 0} for n in range(len(texts))]

    def telling_words(self, text: str, attribute: str) -> list[Span]:
        """The worst word, and then the others that would tell even alone."""
        if not (words := _spelt(text)):
            return []
        odds = dict(zip(words, self.log_odds(list(words.values()), attribute), strict=True))
        worst, *others = sorted(words, key=lambda word: -odds[word])
        return [worst, *(word for word in others if odds[word] > self.word_thresholds[attribute])]
