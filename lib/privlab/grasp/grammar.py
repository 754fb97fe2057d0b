"""Which general words could stand in a word's place, by its part of speech."""

import re
from itertools import pairwise
from typing import NamedTuple

from privlab.grasp.comments import ENGLISH
from privlab.grasp.pieces import Span, content_words

GENERAL = ENGLISH["general"]
GENERAL_WORDS = sorted({word for listed in GENERAL.values() for word in listed})
LONGEST = 3  # words in a phrase
FORMS = {  # by Penn Treebank tag
    **dict.fromkeys(["NN", "NNP", "FW"], "singular"),
    **dict.fromkeys(["NNS", "NNPS"], "plural"),
    **dict.fromkeys(["VB", "VBP"], "verb"),
    **dict.fromkeys(["VBD", "VBN"], "verb_ed"),
    **{"VBZ": "verb_s", "VBG": "verb_ing", "JJ": "adjective"},
}
TOKEN = re.compile(r"(?<=\w)['’]\w+|\w+|\S")
DETERMINED = re.compile(
    r"(?:\b(?:an?|the|my|our|your|his|her|their|this|that|every|some|any|no|one|each|another)|"
    r"day['’]s) (?:[\w-]+ )?$",
    re.IGNORECASE,
)


class Phrase(NamedTuple):
    start: int
    end: int
    words: list[str]
    form: str  # of its last word
    modifies: bool  # a noun follows it


def forms(text: str) -> dict[Span, str]:
    """For each content word, its list in `GENERAL`, if it has one."""
    from textblob.en import parser  # slow to import

    tokens = list(TOKEN.finditer(text))
    tags = parser.find_tags([token[0].replace("’", "'") for token in tokens])
    by_start = {token.start(): tag for token, (_, tag) in zip(tokens, tags, strict=True)}
    return {word: FORMS.get(by_start.get(word[0], ""), "") for word in content_words(text)}


def _phrases(text: str) -> list[Phrase]:
    """Each content word that has a form, and each compound noun."""
    form = forms(text)
    spans, nouns, found = list(form), ("singular", "plural"), []

    def is_compound(run: list[Span]) -> bool:
        joined = all(text[left[1] : right[0]] in (" ", "-") for left, right in pairwise(run))
        modifiers = all(form[span] in ("singular", "adjective") for span in run[:-1])
        return len(run) > 1 and joined and modifiers and form[run[-1]] in nouns

    for first in range(len(spans)):
        for last in range(first, min(first + LONGEST, len(spans))):
            if form[spans[last]] and (first == last or is_compound(spans[first : last + 1])):
                words = [text[slice(*span)] for span in spans[first : last + 1]]
                kind = form[spans[last]], is_compound(spans[last : last + 2])
                found.append(Phrase(spans[first][0], spans[last][1], words, *kind))
    return found


def phrase_at(text: str, span: Span) -> Phrase | None:
    return next((it for it in _phrases(text) if (it.start, it.end) == span), None)


def phrases_with(text: str, word: str) -> list[Phrase]:
    """The word itself, and the noun phrases that hold it. None if it is general already."""
    phrases = _phrases(text) if word.lower() not in GENERAL_WORDS else []
    at = next((it.start for it in phrases if it.words == [word]), -1)
    return [it for it in phrases if it.start <= at < it.end]


def fills_for(text: str, phrase: Phrase) -> list[str]:
    head, bare = phrase.words[-1].lower(), not DETERMINED.search(text[: phrase.start])
    if phrase.modifies:
        return GENERAL["adjective"]
    if head.removesuffix("s") in ENGLISH["occupations"]:
        return GENERAL["people" if head.endswith("s") else "person"]
    if phrase.form == "verb_ing":  # it may be a noun, as in "nursing taught me"
        return GENERAL["verb_ing"] + GENERAL["bare" if bare else "singular"]
    return GENERAL["bare" if bare and phrase.form == "singular" else phrase.form]


def filled(text: str, phrase: Phrase, fill: str) -> str:
    """With the article, the capital and the possessive that the fill needs."""
    before, ending = text[: phrase.start], "n" * bool(re.match("[aeio]|u[^s]", fill))
    if text[phrase.start].isupper() and re.search(r"(?:^|[.!?]\s)\W*$", before):
        fill = fill[0].upper() + fill[1:]
    after = text[phrase.end :]
    if phrase.form == "plural" and not fill.endswith("s"):  # "nurses' pay" to "people's pay"
        after = re.sub(r"^(['’])(?= \w)", r"\1s", after)
    return re.sub(r"\b([Aa])n? $", rf"\1{ending} ", before) + fill + after
