"""Finding the named entities of a text."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import torch
import transformers

from privlab.lm.loading import pretrained, tiny
from privlab.lm.model import LanguageModel
from privlab.progress import track

MODEL = "dslim/bert-base-NER"
Found = list[tuple[int, int, str]]


def load(device: str) -> LanguageModel:
    transformers.logging.set_verbosity_error()  # the checkpoint has a pooler, which goes unused
    return pretrained(transformers.AutoModelForTokenClassification, MODEL, device)


def untrained(texts: Sequence[str], seed: int) -> LanguageModel:
    """A tiny stand-in for the smoke profile: its marks mean nothing."""
    kind, labels = transformers.AutoModelForTokenClassification, ["O", "B-PER", "B-LOC"]
    return tiny(texts, seed, "bert", kind, id2label=dict(enumerate(labels)))


def for_run(parameters: Mapping[str, Any], texts: Sequence[str]) -> LanguageModel:
    if parameters["profile"] == "smoke":
        return untrained(texts, parameters["seed"])
    return load(parameters["device"])


def joined(words: Found) -> Found:
    """Join words, each (start, end, a label such as "B-PER"), into (start, end, "PER")."""
    found: Found = []
    previous = ""
    for start, end, label in words:
        place, _, sort = label.partition("-")
        if sort and sort == previous and place == "I":
            start = found.pop()[0]
        found.append((start, end, sort))
        previous = sort
    return [entity for entity in found if entity[2]]


def _words(encoding: Any, labels: Sequence[str]) -> Found:
    """Each word takes its first token's label."""
    numbered = groupby(enumerate(encoding.word_ids), key=lambda token: token[1])
    firsts = {word: next(places)[0] for word, places in numbered if word is not None}
    bounds = {first: encoding.word_to_chars(word) for word, first in firsts.items()}
    return [(start, end, labels[first]) for first, (start, end) in bounds.items()]


@torch.no_grad()
def find(tagger: LanguageModel, texts: Sequence[str]) -> list[Found]:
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
            found[text] = joined(_words(encoding, labels))
    return [found.get(text, []) for text in texts]
