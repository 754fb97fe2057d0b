"""Finding the named entities of a text."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import tokenizers
import torch
import transformers

from privlab import folders
from privlab.lm.casing import Recaser, is_proper
from privlab.lm.loading import pretrained, tiny
from privlab.lm.model import LanguageModel
from privlab.progress import track

MODEL = "dslim/bert-base-NER"
Found = list[tuple[int, int, str]]
WORDS = folders.word_lists("court")
KINDS = {"PER": "name", "LOC": "location"}
# CoNLL's labels put nationalities among "miscellaneous" things, so a list picks them out.
PEOPLES = frozenset(map(str.lower, WORDS["rare_peoples"] + WORDS["common_peoples"]))
SHORTEST = 3  # characters: an initial would be found everywhere


def load(device: str) -> LanguageModel:
    transformers.logging.set_verbosity_error()  # the checkpoint has a pooler, which goes unused
    return pretrained(transformers.AutoModelForTokenClassification, MODEL, device)


def untrained(texts: Sequence[str], seed: int) -> LanguageModel:
    """A tiny stand-in for the smoke profile: its marks mean nothing."""
    kind, labels = transformers.AutoModelForTokenClassification, ["O", "B-PER", "B-LOC"]
    return tiny(texts, seed, "bert", kind, id2label=dict(enumerate(labels)))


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
def _as_written(tagger: LanguageModel, texts: Sequence[str]) -> dict[str, Found]:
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
    return found


def _merged(text: str, found: Found, recased: str, more: Found) -> Found:
    """`found`, with those entities of the `recased` text in which the case differs."""
    for start, end, sort in more:
        written, thing = text[start:end], sort not in ("PER", "LOC")
        # A rare noun that is given a capital passes for a product or a firm.
        if written == recased[start:end] or (
            thing and written.islower() and not is_proper(written)
        ):
            continue
        met = [entity for entity in found if entity[0] < end and start < entity[1]]
        # In capitals, people are mostly taken for firms. The reverse is never believed.
        outranked = {"PER": (), "LOC": ("PER",)}.get(sort, ("PER", "LOC"))
        if any(other in outranked or (thing and not is_proper(written)) for *_, other in met):
            continue
        # What the first reading found beyond this entity stays found.
        rest = [_trimmed(text, a, min(b, start), other) for a, b, other in met]
        rest += [_trimmed(text, max(a, end), b, other) for a, b, other in met]
        kept = [entity for entity in found if entity not in met]
        found = sorted([*kept, *filter(None, rest), (start, end, sort)])
    return found


def _trimmed(text: str, start: int, end: int, sort: str) -> tuple[int, int, str] | None:
    words = re.search(r"\w(.*\w)?", text[start:end], re.DOTALL)
    return (start + words.start(), start + words.end(), sort) if words else None


def find(tagger: LanguageModel, texts: Sequence[str]) -> list[Found]:
    """Each text's entities, in order and apart.

    The tagger leans on capital letters, so a text in unusual case is also read in ordinary case.
    """
    recased = list(texts)
    # Only a WordPiece vocabulary lists whole words, commonest first.
    if isinstance(tagger.tokenizer.backend_tokenizer.model, tokenizers.models.WordPiece):
        recased = list(map(Recaser(tagger.tokenizer.get_vocab()), texts))
    found = _as_written(tagger, [*texts, *recased])
    return [
        _merged(text, found.get(text, []), other, found.get(other, []))
        for text, other in zip(texts, recased, strict=True)
    ]


def pii_among(text: str, found: Found) -> Found:
    """The entities that are names, places or nationalities, each as (start, end, kind)."""
    kinds = ["race" if text[a:b].lower() in PEOPLES else KINDS.get(sort) for a, b, sort in found]
    return [(a, b, k) for (a, b, _), k in zip(found, kinds, strict=True) if k and b - a >= SHORTEST]


def find_pii(tagger: LanguageModel, texts: Sequence[str]) -> list[Found]:
    return list(map(pii_among, texts, find(tagger, texts)))
