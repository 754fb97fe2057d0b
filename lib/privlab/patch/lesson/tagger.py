"""Finding names, places and nationalities in text that has no marks."""

from collections.abc import Sequence

from privlab import lm
from privlab.lm import entities
from privlab.lm.entities import Found
from privlab.patch.lesson import court

LABELS = {"PER": "name", "LOC": "location"}
# CoNLL's labels put nationalities among "miscellaneous" things, so a list picks them out.
PEOPLES = frozenset(map(str.lower, court.WORDS["rare_peoples"] + court.WORDS["common_peoples"]))
SHORTEST = 3  # characters: an initial would be found everywhere

load = entities.load


def values(text: str, found: Found) -> Found:
    """The entities that are of one of our kinds, each as (start, end, kind)."""
    kinds = ["race" if text[a:b].lower() in PEOPLES else LABELS.get(sort) for a, b, sort in found]
    return [(a, b, k) for (a, b, _), k in zip(found, kinds, strict=True) if k and b - a >= SHORTEST]


def tag(tagger: lm.LanguageModel, texts: Sequence[str]) -> list[Found]:
    return list(map(values, texts, entities.find(tagger, texts)))
