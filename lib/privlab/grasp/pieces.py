"""Parts of a text: its words, and pieces of the size that the model was trained on."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from privlab.grasp.comments import content

Span = tuple[int, int]
WORD = re.compile(r"(\w+)(?:['’]\w+)*")
# What the list of stop words lacks: "I", negations, and those typed without their apostrophe.
FUNCTIONAL = re.compile(
    r"i(?:['’]\w+|m|ve)?|\w+n['’]t|(?:do|does|did|is|was|are|were|has|have|ca|[cw]ould)nt|"
    r"youre|theyre|thats|theres",
    re.IGNORECASE,
)
# Where to cut, the best first: a line's end, a sentence's, a clause's, a word's, or anywhere.
GAPS = tuple(
    map(re.compile, [r"\s*\n\s*", r"(?<=[.!?])\s+", r"(?<=[,;:])\s+", r"\s+", r"(?<=.)(?=.)"])
)


def content_words(text: str) -> list[Span]:
    """All but those, such as "the" and "didn't", that could give nothing away."""
    words = (word for word in WORD.finditer(text) if not FUNCTIONAL.fullmatch(word[0]))
    return [word.span(1) for word in words if content(word[1])]


def cut(text: str, fits: Callable[[str], bool], offset: int = 0) -> list[Span]:
    """Pieces of one line each. Only white space lies outside them."""
    start, piece = offset + len(text) - len(text.lstrip()), text.strip()
    if len(piece) <= 1 or ("\n" not in piece and fits(piece)):
        return [(start, start + len(piece))] if piece else []
    gaps = next(found for pattern in GAPS if (found := list(pattern.finditer(piece))))
    left, right = min(gaps, key=lambda gap: abs(2 * gap.start() - len(piece))).span()
    return cut(piece[:left], fits, start) + cut(piece[right:], fits, start + right)


def cut_a_sentence(text: str, places: Sequence[Span]) -> bool:
    """Whether any of these pieces ends within a sentence."""
    ends = (text[max(end - 3, 0) : start] for (_, end), (start, _) in pairwise(places))
    return not all(re.search(r"\n|[.!?…][\"'”’)]*\s+$", end) for end in ends)


def substituted(text: str, places: Sequence[Span], pieces: Sequence[str]) -> str:
    parts, done = [], 0
    for (start, end), piece in zip(places, pieces, strict=True):
        parts += [text[done:start], piece]
        done = end
    return "".join(parts) + text[done:]
