"""Undoing the edits that so small a model makes by accident, which its judge often misses."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from privlab.grasp import vocabulary
from privlab.grasp.pieces import Span, content_words, substituted

TOKEN = re.compile(r"\w+(?:['’]\w+)*|\S")
NEAR = 3  # tokens: edits so close are one, as in "I'm a nurse" to "I work for a living"
BYSTANDERS = 2  # content words that are no cue, which one edit may take with it
DELETED, ADDED = 2, 6  # tokens: the most that it may drop for nothing, or make a text longer by
INVENTED = re.compile(r"[\d{}\ufffd]")


def _edits(before: list[str], after: list[str]) -> list[list[int]]:
    """The first and the last token of each, before and after."""
    found: list[list[int]] = []
    for done, a, b, c, d in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if done != "equal" and found and a - found[-1][1] < NEAR:
            found[-1][1], found[-1][3] = b, d
        elif done != "equal":
            found.append([a, b, c, d])
    return found


def _with_gaps(tokens: Sequence[re.Match[str]], first: int, last: int, length: int) -> Span:
    start = tokens[first - 1].end() if first else 0
    return start, tokens[last].start() if last < len(tokens) else length


def _is_invented(token: str) -> bool:
    """A number, a stray mark, or a word that is not English."""
    word = vocabulary.key(vocabulary.CLITIC.sub("", token))
    return bool(INVENTED.search(token)) or (
        word.isalpha() and not vocabulary.load().is_ordinary(word)
    )


def undone(text: str, rewrite: str, cues: Sequence[Span]) -> str:
    """`rewrite`, less each edit that touches no cue, takes too much with it, or invents."""
    old, new = (list(TOKEN.finditer(it)) for it in (text, rewrite))
    places, restored, words = [], [], content_words(text)
    for a, b, c, d in _edits([it[0] for it in old], [it[0] for it in new]):
        (start, end), place = _with_gaps(old, a, b, len(text)), _with_gaps(new, c, d, len(rewrite))
        kept, had = {it[0] for it in new[c:d]}, {it[0] for it in old[a:b]}
        gone = [w for w in words if start <= w[0] < end and text[slice(*w)] not in kept]
        bystanders = [w for w in gone if w not in cues or text[w[0] - 1 : w[0]] == "["]  # "[NAME]"
        cuts, rambles = kept <= had and b - a - (d - c) > DELETED, d - c - (b - a) > ADDED
        strays = len(bystanders) == len(gone) or len(bystanders) > BYSTANDERS
        if strays or cuts or rambles or any(map(_is_invented, kept - had)):
            places.append(place)
            restored.append(text[start:end])
    return substituted(rewrite, places, restored)
