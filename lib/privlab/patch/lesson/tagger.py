"""Finding names, places and nationalities in text that has no marks."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch
import transformers

from privlab import lm
from privlab.lm.loading import pretrained
from privlab.patch.lesson import court
from privlab.progress import track

MODEL = "dslim/bert-base-NER"
LABELS = {"PER": "name", "LOC": "location"}
# CoNLL's labels put nationalities among "miscellaneous" things, so a list picks them out.
PEOPLES = frozenset(court.WORDS["rare_peoples"] + court.WORDS["common_peoples"])
SHORTEST = 3  # characters: an initial would be found everywhere
Found = list[tuple[int, int, str]]


def load(device: str) -> lm.LanguageModel:
    transformers.logging.set_verbosity_error()  # the checkpoint has a pooler, which goes unused
    return pretrained(transformers.AutoModelForTokenClassification, MODEL, device)


def untrained(texts: Sequence[str], seed: int) -> lm.LanguageModel:
    """A tiny stand-in for the smoke profile: its marks mean nothing."""
    kind, labels = transformers.AutoModelForTokenClassification, ["O", "B-PER", "B-LOC"]
    return lm.tiny(texts, seed, "bert", kind, id2label=dict(enumerate(labels)))


def entities(text: str, words: Sequence[tuple[int, int, str]]) -> Found:
    """Join words, each (start, end, a label such as "B-PER"), into (start, end, kind)."""
    joined: Found = []
    previous = ""
    for start, end, label in words:
        place, _, sort = label.partition("-")
        if sort and sort == previous and place == "I":
            start = joined.pop()[0]
        joined.append((start, end, sort))
        previous = sort
    kinds = ["race" if s and text[a:b] in PEOPLES else LABELS.get(s) for a, b, s in joined]
    return [
        (a, b, k) for (a, b, _), k in zip(joined, kinds, strict=True) if k and b - a >= SHORTEST
    ]


def _words(encoding: Any, labels: Sequence[str]) -> Found:
    """Each word takes its first token's label."""
    numbered = groupby(enumerate(encoding.word_ids), key=lambda token: token[1])
    firsts = {word: next(places)[0] for word, places in numbered if word is not None}
    bounds = {first: encoding.word_to_chars(word) for word, first in firsts.items()}
    return [(start, end, labels[first]) for first, (start, end) in bounds.items()]


@torch.no_grad()
def tag(tagger: lm.LanguageModel, texts: Sequence[str]) -> list[Found]:
    found: dict[str, Found] = {}
    distinct = sorted({text for text in texts if text.strip()}, key=lambda text: (len(text), text))
    for first in track(range(0, len(distinct), 32), "tagging"):
        batch = distinct[first : first + 32]
        encoded = tagger.tokenizer(
            batch, padding=True, truncation=True, max_length=512, return_tensors="pt"
        )
        best = tagger.network(**encoded.to(tagger.device)).logits.argmax(dim=2).tolist()
        for text, encoding, row in zip(batch, encoded.encodings, best, strict=True):
            labels = [tagger.network.config.id2label[label] for label in row]
            found[text] = entities(text, _words(encoding, labels))
    return [found.get(text, []) for text in texts]
