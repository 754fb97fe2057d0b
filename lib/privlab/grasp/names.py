"""People's names in English text, whatever its case.

Lists cannot hold every name. So a word that is not English is a name if it has a capital, is
listed, or stands where names do. An English word, such as Mark, needs two of those three signs.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from privlab.grasp import vocabulary
from privlab.grasp.pieces import Span
from privlab.grasp.vocabulary import CLITIC, WORD, Vocabulary, key

TITLE = r"(?:mr|mrs|ms|mx|dr|prof)\b\.?"
# What comes just before a name: nearly always, and often.
NAMING = re.compile(
    rf"\b(?:{TITLE}(?: ?[a-z]\.)*|(?:my|his|her|their|first|last|full) name(?:['’]s| is| was|:)|"
    r"(?:surname|nickname)(?: is| was|:)|^name:)\s*$",
    re.IGNORECASE | re.MULTILINE,
)
LEADING = re.compile(
    r"\b(?:i['’]?m|i am|this is|call me|named|called|met|meet|ask(?:ed)?|tell|told|married|"
    r"(?:phon|email|text|invit|thank|contact)(?:e|ed)?|(?:spoke|talk(?:ed)?|speak) (?:to|with)|"
    r"miss|sir|professor|doctor|nurse|aunt(?:ie)?|uncle|grandma|grandpa|"
    r"(?:hi|hey|hello|dear|thanks|regards|sincerely|cheers|signed|(?:boy|girl)?friend|wife|"
    r"husband|partner|son|daughter|brother|sister|mother|father|mum|mom|dad|cousin|niece|nephew|"
    r"boss|manager|colleague|coworker|neighbou?r|roommate|landlord|teacher|patient),?)\s+$",
    re.IGNORECASE,
)
FOLLOWING = re.compile(
    r" (?:said|says|told|tells|asked|asks|wrote|called|phoned|emailed|texted|replied|thinks|"
    r"lives|and (?:i|me))\b",
    re.IGNORECASE,
)
HONORIFICS = {"mr", "mrs", "ms", "mx", "dr", "prof", "doctor", "professor", "sir", "miss", "aunt"}
PARTICLES = {"al", "el", "bin", "bint", "ibn", "van", "von", "der", "den", "ter", "de", "del"}
PARTICLES |= {"della", "di", "da", "dos", "das", "du", "la", "le", "st"}
WITHIN, TOWARDS = {"in", "near", "around"}, {"to", "from", "at", "of", "visited", "visit", "left"}
DETERMINERS = {"the", "a", "an", "my", "our", "your", "his", "their", "its", "every", "each", "no"}
OPEN_CLASSES = ("NN", "JJ", "VB")
REACH = 40  # characters in which a cue is looked for
LONGEST_ACRONYM = 4  # letters


@dataclass
class Word:
    start: int
    end: int  # before any 's
    key: str
    ordinary: bool
    tag: str
    case: str  # "title", "upper" or "lower", which also stands for a text that is all in capitals
    first: bool  # of its sentence
    joined: bool  # to the word before, as the parts of one name are
    before: str  # the word before, if it is joined

    @property
    def capital(self) -> bool:
        """A capital that the start of a sentence does not explain."""
        return self.case == "title" and not self.first


def _words(text: str, known: Vocabulary) -> list[Word]:
    words: list[Word] = []
    shouted = sum(map(str.isupper, text)) > sum(map(str.islower, text))
    for match in WORD.finditer(text):
        spelt = CLITIC.sub("", match[0]) or match[0]
        last = words[-1] if words else None
        gap = text[last.end if last else 0 : match.start()]
        abbreviated = last and (len(last.key) == 1 or re.fullmatch(f"{TITLE}|st", last.key))
        joins = r"\.? ?" if abbreviated and last and last.key != "i" else r"[ \t]{1,2}|-"
        joined = bool(last and re.fullmatch(joins, gap))
        first = not last or (not joined and bool(re.search(r"[.!?:\n\"“…]", gap)))
        acronym = spelt.isupper() or (len(spelt) > 2 and spelt.removesuffix("s").isupper())
        case = "upper" if acronym else "title" if spelt[0].isupper() else "lower"
        case = "lower" if shouted and case == "upper" else case
        its, before = key(spelt), last.key if last and joined else ""
        ordinary = known.is_ordinary(its) or key(match[0]).endswith("n't") or len(its) == 1
        if case == "title" and not first and its not in known.tags and len(its) > 1:
            ordinary = False  # many a name looks derived, as Manning does
        start, end, tag = match.start(), match.start() + len(spelt), known.tags.get(its, "NN")
        words.append(Word(start, end, its, ordinary, tag, case, first, joined, before))
    return words


def _is_name(word: Word, after: Word | None, text: str, known: Vocabulary) -> bool:
    """Whether this word is a name by itself. `after` is the next one, if it is joined."""
    if word.key in HONORIFICS:
        return False
    lead = max(word.start - REACH, 0), word.start
    if NAMING.search(text, *lead):
        if word.capital or not word.ordinary:
            return True
        if known.is_name(word.key) and word.tag.startswith((*OPEN_CLASSES, "MD")):
            return True
    follows = FOLLOWING.match(text, word.end)
    cued = bool(LEADING.search(text, *lead) or follows)
    owns = text[word.end : word.end + 2].lower() in ("'s", "’s")
    if word.ordinary:
        cued |= owns and word.key in known.common_given
        return word.before not in DETERMINERS and _doubles_as_name(word, after, cued, known)
    if word.capital:
        return True
    if word.key in PARTICLES and not cued:
        return False
    if (
        cued
        or word.key in known.common_given
        or (word.case == "title" and word.key in known.proper)
    ):
        return True
    if known.is_name(word.key) and (len(word.key) > 3 or word.case == "title"):
        return True
    if after and not after.ordinary and text[word.end] != "-":
        return True
    bare = word.before not in DETERMINERS and not (after and after.tag in ("NN", "NNS"))
    if bare and (
        known.is_name(word.key) or (len(word.key) > 3 and known.looks_like_name(word.key))
    ):
        return True
    if word.case == "upper":
        return len(word.key) > LONGEST_ACRONYM
    return word.case == "title" or (owns and word.before not in DETERMINERS)


def _doubles_as_name(word: Word, after: Word | None, cued: bool, known: Vocabulary) -> bool:
    """For an English word."""
    if not known.is_name(word.key) or not word.tag.startswith((*OPEN_CLASSES, "MD")):
        return False
    if word.capital and word.key not in known.capitalised:
        return True
    if word.key not in known.given:
        return False
    common = word.key in known.common_given
    if cued and (common or (word.case == "title" and word.tag in ("NN", "MD", "JJ"))):
        return True
    if word.capital and word.before == "with":
        return True
    if after and word.case == "title" and after.capital and after.key not in known.capitalised:
        return common or after.key in known.common_family or not after.ordinary
    if word.first and common and word.key not in known.capitalised:
        if after and after.tag in ("VBD", "VBN", "VBZ", "MD"):
            return True
        # "Peter plans a trip", but not "Mark the date".
        if word.case == "title" and not (after and after.tag in ("DT", "PRP", "PRP$", "IN")):
            return True
    if not after or after.case != word.case or after.key not in known.common_family:
        return False
    return after.tag.startswith(("NN", "JJ")) and (common or not after.ordinary)


def _extends(word: Word, name: Word, known: Vocabulary) -> bool:
    """Whether a word that is joined to a name is a part of it."""
    if word.key in HONORIFICS or word.key == "i":
        return False
    if len(word.key) == 1:
        return word.case == "upper" or (word.key != "a" and name.case == "lower")
    if not word.ordinary:
        return word.case != "lower" or name.case == "lower" or word.key in PARTICLES
    if word.start > name.start:
        surname = word.key in known.common_family and word.tag in ("NN", "NNS", "JJ")
        capital = word.capital and word.key not in known.capitalised
        if len(name.key) == 1:  # an initial's full stop may also end the sentence
            capital = capital and word.tag.startswith(OPEN_CLASSES)
        return capital or (surname and word.case == name.case)
    if word.capital:
        return known.is_name(word.key)
    return word.key in known.common_given and word.case == name.case and word.tag != "VBD"


def _is_place(run: list[Word], text: str, known: Vocabulary) -> bool:
    """Places are the model's to judge. One that might be a person goes."""
    name, before = " ".join(word.key for word in run), run[0].before
    if NAMING.search(text, max(run[0].start - REACH, 0), run[0].start):
        return False
    if f"{before} {name}" in known.countries:  # New York
        return True
    if name in known.countries:
        usual = name in known.common_given or name in known.common_family
        return before in WITHIN or not known.is_name(name) or (before in TOWARDS and not usual)
    owns = text[run[-1].end : run[-1].end + 1] in ("'", "’")
    unlisted = before in TOWARDS and not any(known.is_name(word.key) for word in run)
    return name in known.towns and not owns and (before in WITHIN or unlisted)


def _runs(words: list[Word], named: list[bool]) -> Iterator[list[Word]]:
    run: list[Word] = []
    for word, is_name in zip(words, named, strict=True):
        if run and not (is_name and word.joined):
            yield run
            run = []
        run += [word] * is_name
    if run:
        yield run


def find(text: str) -> list[Span]:
    known = vocabulary.load()
    words = _words(text, known)
    afters = [word if word.joined else None for word in words[1:]]
    named = [_is_name(*pair, text, known) for pair in zip(words, [*afters, None], strict=False)]
    # Whoever is named once is the same person where there is no sign of it.
    seen = {(w.key, w.ordinary and w.case) for w, n in zip(words, named, strict=True) if n}
    seen -= {(w.key, w.case) for w in words if w.case != "title" or w.tag == "MD"}
    named = [n or (w.key, w.ordinary and w.case) in seen for w, n in zip(words, named, strict=True)]
    joints = [i for i, word in enumerate(words) if word.joined]
    for name, other in [*((i - 1, i) for i in joints), *((i, i - 1) for i in reversed(joints))]:
        if named[name]:
            word, hyphen = words[other], text[words[max(name, other)].start - 1] == "-"
            linking = word.key in PARTICLES and any(named[other + 1 : other + 3])
            hyphened = hyphen and known.is_name(word.key)
            named[other] |= linking or hyphened or _extends(word, words[name], known)
    runs = _runs(words, named)
    return [(run[0].start, run[-1].end) for run in runs if not _is_place(run, text, known)]
