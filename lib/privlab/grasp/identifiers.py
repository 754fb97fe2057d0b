"""Replacing direct identifiers by placeholders. The model is not trained to hide them."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from privlab.grasp import contacts, names, pieces
from privlab.grasp.pieces import Span

# In this order, since an address holds a link and a link may hold a number or a name.
FINDERS: dict[str, Callable[[str], Iterable[Span]]] = {
    "[EMAIL]": contacts.emails,
    "[LINK]": contacts.links,
    "[HANDLE]": contacts.handles,
    "[PHONE]": contacts.phones,
    "[NAME]": names.find,
}
PLACEHOLDER = re.compile("|".join(map(re.escape, FINDERS)))
OPENING = re.compile(rf"(?:(?:{PLACEHOLDER.pattern})(?:['’]s)?[\s,.:;!?。、]*(?:(?:and|or) )?)+")
# To a pattern, Markdown's underscores are part of the word that they enclose, as a handle's are.
EMPHASIS = re.compile(r"(?<!\w)_++|(?<!_)_++(?!\w)")
BLANK = "\0"  # stands for what is already found; no finder takes it for a letter or a space


def _folded(text: str) -> tuple[str, list[int]]:
    """Without what hides an identifier from a pattern, such as wide or invisible characters.

    The list has each character's place in `text`, and then the text's length.
    """
    plain, places = [], []
    for place, character in enumerate(text):
        kind = unicodedata.category(character)
        if kind not in ("Cf", "Mn", "Mc"):
            usual = "-" if character in "‐‑‒–−" else unicodedata.normalize("NFKC", character)
            plain.append(usual)
            places += [place] * len(usual)
    return "".join(plain), [*places, len(text)]


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            start, before = merged.pop()
            end = max(end, before)
        merged.append((start, end))
    return merged


def _blanked(text: str, spans: list[Span]) -> str:
    return pieces.substituted(text, spans, [BLANK * (end - start) for start, end in spans])


def without_contacts(text: str) -> str:
    """The words that are left to read, in their usual characters."""
    return _found(_folded(text)[0], list(FINDERS)[:-1])[1].replace(BLANK, "")


def _found(plain: str, kinds: Iterable[str]) -> tuple[dict[Span, str], str]:
    """The placeholder for each span, and the text with those spans blanked."""
    found: dict[Span, str] = {}
    plain = _blanked(plain, [match.span() for match in PLACEHOLDER.finditer(plain)])
    for kind in kinds:
        forms = {plain, EMPHASIS.sub(lambda run: "*" * len(run[0]), plain)}
        spans = _merged(span for form in forms for span in FINDERS[kind](form))
        found |= dict.fromkeys(spans, kind)
        plain = _blanked(plain, spans)
    return found, plain


def removed(text: str) -> str:
    plain, places = _folded(text)
    found = _found(plain, FINDERS)[0]
    spans = _merged(found)
    starts = {start: kind for (start, _), kind in found.items()}
    within = [(places[start], places[end]) for start, end in spans]
    return pieces.substituted(text, within, [starts[start] for start, _ in spans])
