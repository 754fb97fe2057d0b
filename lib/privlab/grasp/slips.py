"""Undoing the edits that so small a model makes by accident, which its judge often misses."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from privlab.grasp.pieces import Span, content_words, substituted

TOKEN = re.compile(r"\w+(?:['’]\w+)*|\S")
NEAR = 3  # tokens: edits so close are one, as in "I'm a nurse" to "I work for a living"
BYSTANDERS = 3  # content words that are no cue, which one edit may take with it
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


def undone(text: str, rewrite: str, cues: Sequence[Span]) -> str:
    """`rewrite`, less each edit that touches no cue, takes too much with it, or adds a number."""
    old, new = (list(TOKEN.finditer(it)) for it in (text, rewrite))
    places, restored, words = [], [], content_words(text)
    for a, b, c, d in _edits([it[0] for it in old], [it[0] for it in new]):
        (start, end), place = _with_gaps(old, a, b, len(text)), _with_gaps(new, c, d, len(rewrite))
        kept, had = {it[0] for it in new[c:d]}, {it[0] for it in old[a:b]}
        gone = [w for w in words if start <= w[0] < end and text[slice(*w)] not in kept]
        bystanders = [word for word in gone if word not in cues]
        invents = INVENTED.search("".join(kept - had))
        if len(bystanders) == len(gone) or len(bystanders) > BYSTANDERS or invents:
            places.append(place)
            restored.append(text[start:end])
    return substituted(rewrite, places, restored)
