"""Generated phrases that hint at a person's job, country or age, and neutral ones."""

from typing import NamedTuple

from privlab import folders

WORDS = folders.word_lists("forum")
VALUES = {attribute: list(values) for attribute, values in WORDS["cues"].items()}


class Phrase(NamedTuple):
    """What fills a slot. A neutral phrase has no attribute."""

    words: str
    slot: str
    attribute: str = ""
    value: str = ""
    directness: str = "none"

    @property
    def general(self) -> str:
        return WORDS["general"][self.slot]


PHRASES = [
    Phrase(words, slot, attribute, value, directness)
    for attribute, values in WORDS["cues"].items()
    for value, cues in values.items()
    for directness, slots in cues.items()
    for slot in slots
    for words in slots[slot]
] + [Phrase(words, slot) for slot, listed in WORDS["neutral"].items() for words in listed]
