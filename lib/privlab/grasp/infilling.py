"""A teacher that needs no instruction model, and generalises in English.

A probe infers, and finds the telling words. A masked language model proposes general words of the
same part of speech, for each one or for its whole phrase. A causal model and an entailment model
judge which reads best and stays true. Only a modifier is ever deleted: perplexity and entailment
both pass a sentence that has lost its subject.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit

from privlab import lm
from privlab.grasp import fills, grammar
from privlab.grasp.comments import Comment, words_kept
from privlab.grasp.grammar import Phrase
from privlab.grasp.probe import Probe, Values, load_encoder
from privlab.grasp.teacher import MIN_UTILITY, ROUNDS, Inferred, State, Trajectory
from privlab.lm import encoders
from privlab.lm.loading import pretrained
from privlab.progress import track

ENCODER, PREFIX, READER = "intfloat/e5-small-v2", "query: ", "distilbert/distilgpt2"
FALSE_ALARMS, RECALL = 0.13, 0.97  # of the harmless texts, and of the telling ones: see `Probe`
EDITS, JUDGED = 4, 8  # words in one round, and candidates for each
CONTRADICTS = 0.3  # the chance, by the entailment model, at which a candidate is out
MARGIN = 1.0  # suspicion that is further than this below the threshold costs nothing
# What a candidate's worth counts, beside the suspicion that it leaves.
MISFIT, PER_WORD, FLUENT, ENTAILED = 0.8, 3.5, 0.3, 2.0


class Helpers(NamedTuple):
    encoder: lm.LanguageModel
    filler: lm.LanguageModel
    reader: lm.LanguageModel
    entailer: lm.LanguageModel


def load_helpers(device: str = "auto") -> Helpers:
    (reader := lm.load(READER, device)).centre_output()
    entailer = pretrained(encoders.CLASSIFIER, encoders.ENTAILER, device)
    return Helpers(load_encoder(ENCODER, device), fills.load(device), reader, entailer)


def untrained_helpers(texts: Sequence[str], seed: int) -> Helpers:
    """Tiny stand-ins, for tests: their choices mean nothing."""
    encoder, entailer = encoders.untrained(texts, seed)
    return Helpers(encoder, fills.untrained(texts, seed), lm.tiny(texts, seed), entailer)


@dataclass(frozen=True)
class InfillingTeacher:
    """`comments` teach its probe, and `held_out` ones, by other authors, set the thresholds."""

    helpers: Helpers
    comments: Sequence[Comment]
    held_out: Sequence[Comment]
    values: Values

    def cache_key(self) -> tuple:
        return tuple(self.helpers), self.comments, self.held_out, self.values

    @cached_property
    def probe(self) -> Probe:
        fitted = Probe.fitted(self.helpers.encoder, self.comments, self.values, PREFIX)
        return fitted.calibrated(self.held_out, FALSE_ALARMS, RECALL)

    def trajectories(self, texts: Sequence[str]) -> list[Trajectory]:
        self.probe.suspects(texts)  # it reads them in batches now, which is quicker
        return [self.trajectory(text) for text in track(texts, "teaching")]

    def trajectory(self, text: str) -> Trajectory:
        """Infer, rewrite and judge, until nothing is inferred or too little would be left."""
        states = [State(text, self.infer(text), 1.0)]
        while (now := states[-1]).inferred and len(states) <= ROUNDS:
            rewrite = self.rewrite(now.text, max(now.inferred, key=lambda a: now.inferred[a][1]))
            if rewrite == now.text or (utility := words_kept(text, rewrite)) < MIN_UTILITY:
                break
            states.append(State(rewrite, self.infer(rewrite), utility))
        return states

    def infer(self, text: str) -> Inferred:
        """A confidence is one half at the probe's threshold."""
        (margins,) = self.probe.suspects([text])
        return {a: (self.probe.likeliest(text, a), float(expit(it))) for a, it in margins.items()}

    def rewrite(self, text: str, attribute: str) -> str:
        """With one telling word after another made general, or the phrase that it is in.

        It goes on until the text is well clear of the threshold, since another reader's differs.
        """
        probe, tried = self.probe, set()
        clear = probe.thresholds[attribute] - MARGIN
        for _ in range(EDITS):
            telling = [text[slice(*word)] for word in probe.telling_words(text, attribute)]
            if not (untried := [word for word in telling if word not in tried]):
                break
            tried.add(untried[0])
            phrases = grammar.phrases_with(text, untried[0])
            if phrases and (proposed := self._proposed(text, phrases, telling)):
                left = np.maximum(probe.suspicion(list(proposed), attribute), clear)
                costs = dict(zip(proposed, left + list(proposed.values()), strict=True))
                text = self._judged(text, dict(sorted(costs.items(), key=itemgetter(1))[:JUDGED]))
            if probe.suspicion([text], attribute)[0] <= clear:
                break
        return text

    def _proposed(self, text: str, phrases: list[Phrase], telling: list[str]) -> dict[str, float]:
        """Rewrites, each with a cost for its misfit and for the harmless words that it loses."""
        found = {}
        fits = fills.likeliest(self.helpers.filler, text, phrases)
        for phrase, its in zip(phrases, fits, strict=True):
            costs = {fill: -MISFIT * fit for fill, fit in its.items()}
            if len(phrase.words) > 1:
                costs[phrase.words[-1]] = 0.0  # without what modifies it
            for fill, cost in costs.items():
                lost = sum(word not in (*telling, fill) for word in phrase.words)
                found[grammar.filled(text, phrase, fill)] = cost + PER_WORD * lost
        return found

    @torch.no_grad()
    def _judged(self, text: str, costs: dict[str, float]) -> str:
        """The best candidate by fluency and truth, or `text` if each would contradict it."""
        reader = self.helpers.reader
        examples = [reader.example(reader.bos, f"{it}\n", end=False) for it in costs]
        judged = encoders.entailment(self.helpers.entailer, [(text, it) for it in costs])
        worth = {
            it: FLUENT * logp.sum().item() + ENTAILED * judged[text, it]["entailment"] - costs[it]
            for it, logp in zip(costs, lm.log_probs(reader, examples), strict=True)
            if judged[text, it].get("contradiction", 0.0) < CONTRADICTS
        }
        return max(worth, key=worth.__getitem__, default=text)
