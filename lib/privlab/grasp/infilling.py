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
import transformers
from scipy.special import expit
from torch import Tensor

from privlab import lm
from privlab.grasp import grammar
from privlab.grasp.comments import Comment, words_kept
from privlab.grasp.grammar import Phrase
from privlab.grasp.probe import Probe, Values, load_encoder
from privlab.grasp.teacher import MIN_UTILITY, ROUNDS, Inferred, State, Trajectory
from privlab.lm import encoders
from privlab.lm.loading import pretrained
from privlab.progress import track

ENCODER, FILLER, READER = "intfloat/e5-small-v2", "FacebookAI/roberta-base", "distilbert/distilgpt2"
KIND = transformers.AutoModelForMaskedLM
FALSE_ALARMS, RECALL = 0.11, 0.97  # of the harmless texts, and of the telling ones: see `Probe`
PROPOSED, JUDGED = 4, 10  # fills for each phrase, and candidates for each word
MARGIN = 1.0  # suspicion that is further than this below the threshold costs nothing
# What a candidate's worth counts, beside the suspicion that it leaves.
MISFIT, PER_WORD, FLUENT, ENTAILED = 0.3, 3.5, 0.3, 2.0
# Sentences in which a masked language model names the kind of thing that a phrase is.
KIND_OF = {
    "singular": "So, {} is a kind of {}.",
    "plural": "So, {} and other {} are common.",
    "adjective": "It is {}, or {}.",
}
VERB_LIKE = "So, {} and {}."


class Helpers(NamedTuple):
    encoder: lm.LanguageModel
    filler: lm.LanguageModel
    reader: lm.LanguageModel
    entailer: lm.LanguageModel


def load_helpers(device: str = "auto") -> Helpers:
    (reader := lm.load(READER, device)).centre_output()
    entailer = pretrained(encoders.CLASSIFIER, encoders.ENTAILER, device)
    return Helpers(
        load_encoder(ENCODER, device), pretrained(KIND, FILLER, device), reader, entailer
    )


def untrained_helpers(texts: Sequence[str], seed: int) -> Helpers:
    """Tiny stand-ins, for tests: their choices mean nothing."""
    encoder, entailer = encoders.untrained(texts, seed)
    filler = lm.tiny(texts, seed, "roberta", KIND, pad_token_id=0)
    filler.tokenizer.mask_token = filler.tokenizer.eos_token
    return Helpers(encoder, filler, lm.tiny(texts, seed), entailer)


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
        fitted = Probe.fitted(self.helpers.encoder, self.comments, self.values)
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
        """With each telling word made general, or the phrase that it is in."""
        telling = [text[start:end] for start, end in self.probe.telling_words(text, attribute)]
        for word in telling:
            if phrases := grammar.phrases_with(text, word):
                proposed = self._proposed(text, phrases, telling)
                left = self.probe.suspicion(list(proposed), attribute)
                left = np.maximum(left, self.probe.thresholds[attribute] - MARGIN)
                costs = dict(zip(proposed, left + list(proposed.values()), strict=True))
                text = self._judged(text, dict(sorted(costs.items(), key=itemgetter(1))[:JUDGED]))
        return text

    def _proposed(self, text: str, phrases: list[Phrase], telling: list[str]) -> dict[str, float]:
        """Rewrites, each with a cost for its misfit and for the harmless words that it loses."""
        filler, found = self.helpers.filler, {}
        mask = filler.tokenizer.mask_token
        gaps = [f"So, {text[: it.start]}{mask}{text[it.end :]}" for it in phrases]
        kinds = [KIND_OF.get(it.form, VERB_LIKE).format(" ".join(it.words), mask) for it in phrases]
        for phrase, logits in zip(phrases, self._at_mask(gaps) + self._at_mask(kinds), strict=True):
            options = grammar.fills_for(text, phrase)
            last_tokens = [filler.encode(f" {fill}")[-1] for fill in options]
            likeliest = logits[last_tokens].log_softmax(dim=0).topk(min(PROPOSED, len(options)))
            fills = {options[i]: -MISFIT * fit.item() for fit, i in zip(*likeliest, strict=True)}
            if len(phrase.words) > 1:
                fills[phrase.words[-1]] = 0.0  # without what modifies it
            for fill, cost in fills.items():
                lost = sum(word not in (*telling, fill) for word in phrase.words)
                found[grammar.filled(text, phrase, fill)] = cost + PER_WORD * lost
        return found

    @torch.no_grad()
    def _at_mask(self, masked: list[str]) -> Tensor:
        """(texts, vocabulary): the logits at each text's mask."""
        filler = self.helpers.filler
        inputs = filler.tokenizer(masked, padding=True, return_tensors="pt").to(filler.device)
        where = (inputs["input_ids"] == filler.tokenizer.mask_token_id).int().argmax(dim=1)
        states = filler.network.base_model(**inputs).last_hidden_state[range(len(masked)), where]
        return filler.network.lm_head(states).float().cpu()

    @torch.no_grad()
    def _judged(self, text: str, costs: dict[str, float]) -> str:
        """The best candidate, once its fluency and its truth are counted."""
        reader = self.helpers.reader
        examples = [reader.example(reader.bos, f"{it}\n", end=False) for it in costs]
        judged = encoders.entailment(self.helpers.entailer, [(text, it) for it in costs])
        worth = {
            it: FLUENT * logp.sum().item() + ENTAILED * judged[text, it]["entailment"] - costs[it]
            for it, logp in zip(costs, lm.log_probs(reader, examples), strict=True)
        }
        return max(worth, key=worth.__getitem__)
