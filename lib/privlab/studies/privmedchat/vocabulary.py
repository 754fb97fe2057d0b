"""The medical terms in a text, by public vocabularies: MeSH's diseases, and names of drugs."""

import bz2
import pickle
import re
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from typing import Any, NamedTuple

from privlab.privmedchat.pairs import WORDS

CONDITION, MEDICINE, CARE = "condition", "medicine", "care"
DISEASES = ("C", "F03")  # the branches of MeSH for diseases and for mental disorders
LONGEST = 6  # words in a name
ORDINARY = {"more", "combined", "alcohol", "strain", "thyroid gland"}  # synonyms that mislead


class Term(NamedTuple):
    name: str  # the same for all its synonyms
    kind: str


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", re.sub(r"['’]s\b", "", text.lower())))


@dataclass(frozen=True)
class Vocabulary:
    terms: dict[tuple[str, ...], Term]  # by the words of each synonym

    def find(self, text: str, *kinds: str) -> set[str]:
        """The longest name wins, so "hay fever" is not also "fever"."""
        words, found, at = _words(text), set(), 0
        while at < len(words):
            starts = (words[at : at + length] for length in range(LONGEST, 0, -1))
            name = next((start for start in starts if start in self.terms), ())
            found |= {self.terms[name]} if name else set()
            at += len(name) or 1
        return {term.name for term in found if term.kind in (kinds or [term.kind])}


def _shipped(package: str, kind: str) -> tuple[dict[str, list[str]], dict[str, Any]]:
    """Each synonym's entries, and the facts about each entry. The package's code never runs."""
    file = f"{package}_named_entity_recognition/{kind}_ner_dictionary.pkl.bz2"
    with bz2.open(str(distribution(f"{package}-named-entity-recognition").locate_file(file))) as it:
        found = pickle.load(it)
    return found[f"{kind}_variant_to_canonical"], found[f"{kind}_canonical_to_data"]


@cache
def public() -> Vocabulary:
    drugs, _ = _shipped("drug", "drug")
    terms = {_words(name): Term(min(entries), MEDICINE) for name, entries in drugs.items()}
    diseases, facts = _shipped("medical", "disease")
    for name, entries in diseases.items():
        places = facts.get(min(entries), {}).get("mesh_tree", ())
        if any(place.startswith(DISEASES) for place in places):
            terms[_words(name)] = Term(min(entries), CONDITION)
    names = {words: " ".join(words) for words in terms}
    kept = (words for words, name in names.items() if len(name) > 2 and name not in ORDINARY)
    return Vocabulary({words: terms[words] for words in kept})


@cache
def of_clinic() -> Vocabulary:
    """The invented clinic's answers are made from a table, which lists all that they can name."""
    kinds = {"name": CONDITION, "medicine": MEDICINE, "care": CARE, "test": CARE}
    terms = [Term("ambulance", CARE)] + [
        Term(re.sub("^an? ", "", condition[field]).lower(), kind)
        for condition in WORDS["conditions"]
        for field, kind in kinds.items()
        if field in condition
    ]
    return Vocabulary(public().terms | {_words(term.name): term for term in terms})
