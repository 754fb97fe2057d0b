"""Private: the mark in a language model's reply. What can be read in two ways is no mark."""

import re

SPELT = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
NUMBER = r"(?<![\w.])-?\d+(?:\.\d+)?(?!\w|\.\d)"
OVERALL = r"(?:overall|final)(?: score| rating| mark| answer| verdict)?"
# What may follow a mark. Any other word makes it a count, as in "2 words were changed".
AFTER = (
    r"(?![ \t]*(?!(?:because|since|as|for|on|overall|given|due|and|but|here|points?|stars?)\b)"
    r"[a-z%])"
)


def plain(reply: str) -> str:
    """In lower case, without Markdown, quotation marks or the numbers of a list's items."""
    text = re.sub(r"[*`#\"“”]|(?<![^\W_])_+|_+(?![^\W_])|\\boxed", "", reply.casefold())
    text = re.sub("[–—−]", "-", text)
    item = re.compile(r"^[ \t]*(\d+)[.)][ \t]+(?=\S)", re.MULTILINE)
    # A lone "9. It reads well" is a mark and its reason, but "1." may start a list.
    return item.sub("", text) if item.findall(text)[:1] == ["1"] else text


def without_scale(text: str, top: int) -> str | None:
    """Without what restates the scale from 1 to `top`. None if it speaks of another scale."""
    spelt = rf"\b({'|'.join(SPELT)})\b"
    text = re.sub(spelt, lambda word: f"{SPELT.index(word[1])}", _without_pronoun(text))
    gloss = r"(?:\s*\([^()\d]*\))?"
    span = rf"(\d+){gloss}\s*(?:to|-|through|and|\.\.+)\s*(\d+){gloss}"
    scales = [
        rf"(?:scale|range)\W{{0,3}}(?:of |from |between )?{span}",
        rf"{span}[ -](?:point )?scale",
        rf"(?<![\d.])([01]){gloss}\s*(?:to|-|and|\.\.+)\s*(5|10|100)\b{gloss}",
        r"()(\d+)[ -]point scale",
        r"()scale of (\d+)",
        r"()(?:(?<=\d)\s*(?:/|of)|\bout of)\s*(?:a possible |a maximum of )?(\d+)(?:\.0)?",
    ]
    for scale in scales:
        if any(int(found[2]) != top for found in re.finditer(scale, text)):
            return None
        text = re.sub(scale, " ; ", text)
    end = r"(?:the )?(?:very )?(?:best|worst|highest|lowest|perfect|poor|excellent|unreadable)"
    legend = rf"\b(?:where|with|and) (?:1|{top}) (?:is|being|means|as)\b"
    return re.sub(rf"{legend}|\b(?:1|{top}) ?(?:being|means|=|is(?= {end}))", " ", text)


def _without_pronoun(text: str) -> str:
    """In "this one" and "one of them", it is no number."""
    return re.sub(r"\b(?:(?:this|that|the|no|good|bad|which) one|one of)\b", "it", text)


def mark_in(text: str, top: int) -> float | None:
    """The one mark from 1 to `top` that a `plain` text gives."""
    if (rest := without_scale(text, top)) is None:
        return None
    if re.search(r"\d\s*(?:-|to|or|,)\s*(?:an? |maybe )?\d|\d,\d", rest):
        return None
    rest = re.sub(rf"(?:\bnot|n['’]t|\bnever)\b(?: [a-z]+){{0,4}} {NUMBER}", " ", rest)
    rest = re.sub(rf"\b(?:than|below|above|under|over|least|most) (?:an? )?{NUMBER}", " ", rest)
    link = r"(?:[\s:=\[({]|- |\b(?:is|of|an?|be|would|solid)\b)*"
    # The clearest wording that it has decides, and all that are so worded must agree.
    for lead in (rf"\b{OVERALL}\b,?{link}", ""):
        found = set(map(float, re.findall(rf"{lead}({NUMBER}){AFTER}", rest)))
        if found:
            mark = found.pop()
            return mark if not found and 1 <= mark <= top else None
    return None
