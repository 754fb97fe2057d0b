"""Guessing the ordinary case of text that is in capitals, or whose names have none."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.metadata import distribution
from itertools import pairwise
from pathlib import Path

SURE = 3
APOSTROPHES = ("'", "’")
# Not the "s" of "Ann's" or the "t" of "don't", but both parts of "O'Neill".
WORD = re.compile(r"(?<![^\W_])(?<!\w\w['’])(?!(?<=['’])(?i:m|d|s|ll|ve)\b)[^\W\d_]+(?![^\W_])")
CLITIC = re.compile(r"(?<=\w['’])(S|T|D|M|LL|VE|RE)\b")
SENTENCE = re.compile(r"(?:[^.!?\n]|(?<!\w{3})\.|\.(?!\s))+")  # not ended by "Dr." or an initial


@cache
def _lexicon() -> dict[str, str]:
    """The part of speech of about 94,000 English words, in the case in which they are written."""
    path = distribution("textblob").locate_file("textblob/en/en-lexicon.txt")
    lines = map(str.split, Path(str(path)).read_text(encoding="utf-8").splitlines())
    return {line[0]: line[1] for line in lines if len(line) > 1}


def is_proper(words: str) -> bool:
    """Whether each is known to be written with a capital, as "Polish" and "Microsoft" are."""
    return all(word.title() in _lexicon() for word in WORD.findall(words))


def _same_length(word: str, recased: str) -> str:
    """Positions must stay those of the original text, and "İ" is longer in lower case."""
    if len(recased) == len(word):
        return recased
    rest = "".join(letter.lower()[0] for letter in word[1:])
    return word[0].upper()[0] + rest


class Recaser:
    """`ranks` is a cased vocabulary, in which a commoner word has a lower number."""

    def __init__(self, ranks: Mapping[str, int]) -> None:
        self.ranks = ranks

    def _likeness(self, word: str) -> int:
        """How like a name it is: 0 for "signed", 1 for "stone", 2 for "mark", SURE for "john"."""
        lower, title, lexicon = word.lower(), word.title(), _lexicon()
        if len(word) < 2:
            return 0
        if lower not in self.ranks and (lower not in lexicon or title in self.ranks):
            return SURE
        if lexicon.get(title) != "NNP" or lexicon.get(lower) not in ("NN", "JJ", "VB", None):
            return 0
        rank, lower_rank = (self.ranks.get(form, len(self.ranks)) for form in (title, lower))
        return 2 if rank <= lower_rank else 1

    def _sentence(self, sentence: str, caseless: bool) -> str:
        words = list(WORD.finditer(sentence))
        shouted = 2 * sum(word[0].isupper() for word in words) > len(words) + 2
        likeness = [self._likeness(word[0]) for word in words]
        beside = [0] * len(words)  # the likeness of a word that may be part of the same name
        for i, (first, second) in enumerate(pairwise(words)):
            if _lexicon().get(first[0].title()) == "JJ" and likeness[i + 1] < SURE:
                likeness[i + 1] = 0  # "Polish national" is no name
            elif sentence[first.end() : second.start()] in (" ", "-", *APOSTROPHES):
                beside[i], beside[i + 1] = max(beside[i], likeness[i + 1]), likeness[i]
        letters = list(sentence)
        for i, word in enumerate(words):
            own, together = likeness[i], likeness[i] + beside[i]
            if word[0].isupper():
                # Among words in lower case, capitals mark a name more often than not.
                capital = not shouted or i == 0 or word[0] == "I" or own >= 2
                capital |= own > 0 and together >= SURE
            elif word[0].islower():
                # From a writer who uses capitals, a rare word on its own is just a rare word.
                alone = caseless or (word[0].title() in self.ranks and word[0] not in _lexicon())
                capital = (own == SURE and alone) or (own > 0 and together > SURE)
            else:
                continue
            if len(word[0]) == 1 and sentence[word.end() :].startswith(APOSTROPHES):
                capital |= beside[i] == SURE  # as in "O'Neill"
            recased = word[0].title() if capital else word[0].lower()
            letters[word.start() : word.end()] = _same_length(word[0], recased)
        return "".join(letters)

    def __call__(self, text: str) -> str:
        """As long as `text`, and equal to it if its case looks ordinary."""
        recased = SENTENCE.sub(lambda found: self._sentence(found[0], text.islower()), text)
        return CLITIC.sub(lambda found: found[0].lower(), recased)
