"""E-mail addresses, links, handles and telephone numbers in a text."""

import re
from collections.abc import Iterator
from functools import cache

import phonenumbers
from linkify_it import LinkifyIt
from linkify_it.tlds import TLDS

from privlab.grasp import vocabulary
from privlab.grasp.pieces import Span

AT, DOT = (rf"(?: ?[\[({{<] ?{word} ?[\])}}>] ?)" for word in ("(?:at|@)", r"(?:dot|\.)"))
PART, ANY_DOT = r"[\w%+'’-]{1,64}", rf"(?:{DOT}| dot |\.)"
USER = rf"(?<![\w%+-])@?\w[\w%+'’-]{{0,63}}(?:{ANY_DOT}{PART}){{0,8}}"
HOST = rf"(?:[\w-]{{1,63}}{ANY_DOT}){{1,8}}"
# Also as people disguise them: "ann [at] example [dot] org".
EMAIL = re.compile(
    rf"{USER}(?:(?:@|{AT})(?:{HOST})?[\w-]*[^\W\d]\w*| ?@ {HOST}[a-z]{{2,}}"
    rf"| at (?=[\w.-]{{1,63}}(?:{DOT}| dot )|(?:gmail|hotmail|outlook|yahoo)\.){HOST}[a-z]{{2,}})",
    re.IGNORECASE,
)
DISGUISED_LINK = re.compile(
    rf"(?<![\w-])(?:[\w.-]{{1,63}}(?:{DOT}| dot )){{1,8}}(?:com|org|net|edu|gov|io)\b(?:/\S*\w)?",
    re.IGNORECASE,
)
ACCOUNT = r"\w(?:[\w.-]{0,62}\w)?"
HANDLE = re.compile(
    rf"(?<!\w)(?:@(?!\d+(?:[ap]m)?\b){ACCOUNT}|/?u/{ACCOUNT}|{ACCOUNT}#\d{{4}}\b"
    r"|(?=\w*[^\W\d_])_*[^\W_]+_+\w*[^\W_]_*|[^\W\d_][^\W\d]{3,}\d{2,}\w*)"
)
# Without an @, an account is known by the words before it.
INTRODUCED = re.compile(
    r"\b(?:user ?name|handle|gamertag|login|insta(?:gram)?|ig|twitter|tiktok|snap(?:chat)?|discord"
    r"|telegram|skype|reddit|github|facebook|wechat|venmo)(?: (?:name|handle|id))?"
    rf"(?: is | as | at |: ?| ?= ?)[\"“']?({ACCOUNT})",
    re.IGNORECASE,
)
DOTTED = re.compile(r"(?<![\w.])([a-z]{2,})\.([a-z]{2,})\d*\b")
DIGIT = "(?:zero|oh|one|two|three|four|five|six|seven|eight|nine|double|triple)"
SPELT_NUMBER = re.compile(rf"\b{DIGIT}(?:[ ,-]{{1,2}}{DIGIT}){{6,}}\b", re.IGNORECASE)
LETTERED_NUMBER = re.compile(r"\b(?:1-)?8\d\d-(?=[\dA-Z-]{7})[\dA-Z]+(?:-[\dA-Z]+)*\b")
DIALLED = re.compile(
    r"(?<![\d.,])(?:\+ ?|\((?=\+?\d{1,5}\))\+?)?\d(?:[ ()./-]{0,3}\d){6,}(?: ?x\d+)?"
)
YEAR, DAY = r"(?:1[89]|20)\d\d", r"[0-3]?\d"
DATE = rf"{YEAR}([./-]){DAY}\1{DAY}|{DAY}([./-]){DAY}\2(?:{YEAR}|\d\d)|{YEAR} ?[/-] ?{YEAR}"
NOT_DIALLED = re.compile(
    rf"(?<!\d[./-])\b(?:{DATE})\b(?![./-]\d)"
    r"|\b\d\d?:\d\d(?::\d\d)?"  # a time
    r"|[$€£¥₹] ?\d[\d,.]*"  # a price
    r"|(?<![\d.+])\b\d\d?\.\d+\b(?!\.\d)"  # a decimal
    r"|\b\d{1,3}(?:,\d{3})+(?:\.\d+)?|(?<![\d+] )\b[1-9]\d{0,2}(?:[ .]000){2,}\b"  # thousands
)


@cache
def _linkify() -> LinkifyIt:
    return LinkifyIt(options={"fuzzy_ip": True}).tlds([*TLDS, "onion"], True)


def emails(text: str) -> Iterator[Span]:
    return (match.span() for match in EMAIL.finditer(text))


def links(text: str) -> Iterator[Span]:
    for match in _linkify().match(text) or []:
        # "It rained.So we left" lacks a space, and is no address in Somalia.
        if not re.fullmatch(r"[A-Za-z]+\.(?!Com|Org|Net)[A-Z][a-z]+", match.raw):
            yield match.index, match.last_index
    for pattern in (DISGUISED_LINK, r"(?i)\b(?:[a-z]{2,12}://|www\.)\S*[\w/]"):  # at any host
        yield from (match.span() for match in re.finditer(pattern, text))


def handles(text: str) -> Iterator[Span]:
    known = vocabulary.load()
    yield from (match.span() for match in HANDLE.finditer(text))
    for match in INTRODUCED.finditer(text):
        named = re.match(r"(?i)user|gamer|\w+ (?:name|handle|id)", match[0])
        if named or not all(map(known.is_ordinary, vocabulary.key(match[1]).split("-"))):
            yield match.span(1)
    for match in DOTTED.finditer(text):
        if any(known.is_name(part) and not known.is_ordinary(part) for part in match.groups()):
            yield match.span()


def phones(text: str) -> Iterator[Span]:
    """A number's country is seldom written, so any run of digits that could be dialled counts."""
    possible = phonenumbers.Leniency.POSSIBLE
    # The library knows where a number ends, and its extension.
    found = phonenumbers.PhoneNumberMatcher(text, "US", possible, max_tries=len(text))
    rest = NOT_DIALLED.sub(lambda match: "\0" * len(match[0]), text)
    for number in found:
        if number.raw_string.startswith("+") or "\0" not in rest[number.start : number.end]:
            unclosed = number.raw_string.count("(") > number.raw_string.count(")")
            yield number.start + (unclosed and number.raw_string[0] == "("), number.end
    for pattern in (DIALLED, SPELT_NUMBER, LETTERED_NUMBER):
        yield from (match.span() for match in pattern.finditer(rest))
