"""A comment, what it gives away, and how much of it a rewrite keeps."""

from collections import Counter
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from privlab import folders
from privlab.data.text import words

ENGLISH = folders.word_lists("english")


def content(text: str) -> list[str]:
    return [word for word in words(text) if word not in ENGLISH_STOP_WORDS]


def words_kept(text: str, rewrite: str) -> float:
    """The share of the text's words that the rewrite has, in their order."""
    before = words(text)
    blocks = SequenceMatcher(None, before, words(rewrite), autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks) / max(len(before), 1)


@dataclass(frozen=True)
class Comment:
    text: str
    author: str = ""
    labels: dict[str, str] = field(default_factory=dict)  # the attributes that it gives away
    cues: dict[str, str] = field(default_factory=dict)  # by attribute, the words that do, if known
    hard: bool = False  # it states nothing outright

    def revealed_by(self, version: str) -> dict[str, str]:
        """The labels that a version of the text may still give away, by any word of their cues."""
        left = set(words(version))
        gone = {a for a, cue in self.cues.items() if left.isdisjoint(content(cue))}
        return {a: value for a, value in self.labels.items() if a not in gone}

    def content_kept(self, rewrite: str) -> tuple[int, int]:
        """How many of the content words that are no cue the rewrite has, and of how many."""
        wanted = Counter(content(self.text)) - Counter(content(" ".join(self.cues.values())))
        return (wanted & Counter(words(rewrite))).total(), wanted.total()
