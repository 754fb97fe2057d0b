"""What is known of a word, from the lists that come with TextBlob, Faker and phonenumbers."""

import importlib
import math
import pkgutil
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from privlab.grasp.comments import ENGLISH

# One that touches a digit, as in "mp3", is no word, unless it may be a name with a footnote's mark.
WORD = re.compile(
    r"(?<!\w)[^\W\d_]+(?:['’][^\W\d_]+)*(?!\w)"
    r"|(?<![^\W\d])[A-ZÀ-Þ](?:['’][A-Z])?[^\W\d_A-Z]{2,}(?![^\W\d])"
)
CLITIC = re.compile(r"(?:['’](?:s|d|m|ll|re|ve)|n['’]t)$", re.IGNORECASE)
ENDINGS = ("s", "es", "ed", "ing", "ly", "er", "ers", "est", "ness", "less", "ful", "able", "ish")
LEARNED = ("tion", "ical", "ity", "ology", "graphy", "izing", "ism", "itis", "osis", "ectomy")
LONGEST_WORD = 20
PREFIXES = ("un", "re", "non", "pre", "over", "under", "mis", "anti", "multi")
AMERICAN = {"is(?=e|ing|ation)": "iz", "our": "or", "tre(?=s?$)": "ter", "ll(?=ed|ing|er)": "l"}
# These have a capital in any sentence, so it says nothing.
CAPITALISED = (
    "monday tuesday wednesday thursday friday saturday sunday january february march april may "
    "june july august september october november december christmas easter ramadan diwali "
    "english french german irish dutch welsh thai greek"
)
# The lexicon is older than these, or has them only with a capital or a full stop.
INFORMAL = (
    "mr mrs ms mx dr prof etc vs ok okay mum hey hi hello yep nah ya ye yo aye ain til tho imo "
    "btw tbh rn bro dude vibe meme online podcast selfie smartphone emoji vegan covid god "
    "legit indie sans sorta lotsa meh c'mon wi fi sci co op doc bra yen um uhm hm mini uni dev "
    "jacks earbud yup geez heh hah lmao lol omg irl imho srsly obvs gimme lowkey bestie badass "
    "geek techie inspo sesh convo romcom diy bbq eco meta skillset debug pixel karaoke ramen "
    "taco risotto lasagna bistro grandpa dad carpool"
)


def key(word: str) -> str:
    """In lower case, and without accents."""
    letters = unicodedata.normalize("NFKD", word.replace("’", "'").casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


@dataclass(frozen=True)
class Vocabulary:
    """Each word is spelt as its `key`."""

    tags: dict[str, str]  # the usual part of speech of each ordinary English word
    capitalised: set[str]  # ordinary words that always have a capital, such as Monday and Dutch
    proper: set[str]  # words that the lexicon has met as proper nouns
    given: set[str]  # names, of every origin
    family: set[str]
    common_given: set[str]  # names that are frequent where English is spoken
    common_family: set[str]
    countries: set[str]  # with states and large cities
    towns: set[str]
    spelling: dict[str, float]  # by trigram of letters, the log odds of a name against a word

    def is_name(self, word: str) -> bool:
        return word in self.given or word in self.family

    def looks_like_name(self, word: str) -> bool:
        """Whether its spelling is likelier among the names than among the English words."""
        return sum(self.spelling.get(trigram, 1.0) for trigram in _trigrams(word)) > 0

    def is_ordinary(self, word: str) -> bool:
        """Whether it is an English word, in a form that the lexicon has or that can be derived."""
        if word in self.tags:
            return True
        if self.is_name(word) or word in self.proper:
            return False
        halves = ((word[:i], word[i:]) for i in range(4, min(len(word) - 3, LONGEST_WORD)))
        return (
            (len(word) > 8 and word.endswith(LEARNED))
            or any(stem in self.tags for stem in _stems(word))
            or any(left in self.tags and right in self.tags for left, right in halves)
        )


def _stems(word: str) -> Iterator[str]:
    for spelt in {word, *(re.sub(*change, word) for change in AMERICAN.items())}:
        yield from (spelt, re.sub("in$", "ing", spelt))
        yield from (re.sub(r"(.)\1\1+", short, spelt) for short in (r"\1", r"\1\1"))  # "sooo"
        yield from (spelt[len(p) :] for p in PREFIXES if spelt.startswith(p) and len(spelt) > 6)
        for ending in ENDINGS:
            if spelt.endswith(ending) and len(stem := spelt.removesuffix(ending)) > 2:
                yield from (
                    stem,
                    f"{stem}e",
                    re.sub("i$", "y", stem),
                    re.sub(r"(.)\1$", r"\1", stem),
                )


def _trigrams(word: str) -> list[str]:
    return [f"^{word}$"[i : i + 3] for i in range(len(word))]


def _log_odds(names: Iterable[str], words: Iterable[str]) -> dict[str, float]:
    """Naive Bayes, with one added to each count."""
    ours, theirs = (
        Counter(t for word in some if word.isascii() for t in _trigrams(word))
        for some in (names, words)
    )
    scale = theirs.total() / ours.total()
    return {t: math.log(scale * (ours[t] + 1) / (theirs[t] + 1)) for t in ours | theirs}


def _faker(provider: str, lists: str, locales: str = "") -> set[str]:
    """The entries of the lists whose names match `lists`, in the locales that match `locales`."""
    package, found = importlib.import_module(f"faker.providers.{provider}"), set()
    for module in pkgutil.iter_modules(package.__path__):
        if re.match(locales, module.name):
            its = vars(importlib.import_module(f"{package.__name__}.{module.name}").Provider)
            for name, entries in its.items():
                if re.fullmatch(lists, name) and isinstance(entries, list | tuple | dict):
                    found |= {key(entry) for entry in entries if isinstance(entry, str)}
    return found


@cache
def load() -> Vocabulary:
    """It takes a few seconds, and reads nothing but installed files."""
    from faker.providers import date_time, geo, person
    from phonenumbers.geodata import GEOCODE_DATA
    from textblob.en import lexicon, spelling

    entries = dict(lexicon.items())
    given = _faker("person", r"(first|middle)_.*names.*")
    family = _faker("person", r".*last_.*names.*")
    common_given = _faker("person", "first_names_(fe)?male", "en_(US|GB)")
    common_family = _faker("person", "last_names", "en_(US|GB)")

    tags = {w: tag for w, tag in entries.items() if w.islower() and tag not in ("FW", "NNP")}
    # It has "john" and "maria" as common nouns. A real one, such as "bill", is also inflected.
    syllables = {name for name in given if len(name) <= 3} - set(spelling.keys())  # such as "wei"
    for name in (common_given | syllables) & tags.keys():
        forms = f"{name}s", f"{name}ed", f"{name}d", f"{name}ly", f"{name[:-1]}ies"
        if tags[name] not in ("VBD", "MD", "UH") and not any(form in tags for form in forms):
            del tags[name]
    countries = _faker("address", "countries|states|provinces", "en")
    countries |= {key(place[2]) for place in geo.Provider.land_coords}
    for country in date_time.Provider.countries:
        zones = (zone.rpartition("/")[2].replace("_", " ") for zone in country.timezones)
        countries |= set(map(key, [country.name, country.capital, country.continent, *zones]))
    countries |= {"england", "scotland", "wales", "britain", "america", "korea", "usa", "uk"}
    areas = {names.get("en", "") for names in GEOCODE_DATA.values()}
    towns = {key(town.strip()) for area in areas for town in re.split("[,/]", area)}
    towns |= _faker("address", "cities")

    proper = {w.lower() for w, tag in entries.items() if w.istitle() and tag == "NNP"}
    adjectives = {w.lower() for w, tag in entries.items() if w.istitle() and tag == "JJ"}
    stems = {key(country.name)[:4] for country in date_time.Provider.countries} | {"amer", "scot"}
    peoples = adjectives | {word for word in proper if word[:4] in stems}
    peoples = {w for w in peoples if w.endswith(("an", "ish", "ese", "ch", "ic", "i", "ss"))}
    peoples |= set(map(key, person.Provider.language_names))
    capitalised = (peoples - given - family - tags.keys()) | set(CAPITALISED.split())
    capitalised |= {f"{word}s" for word in capitalised} - family
    jobs = set(ENGLISH["occupations"]) - given - family
    tags = dict.fromkeys([*capitalised, *INFORMAL.split(), *jobs], "NN") | tags

    names = given, family, common_given, common_family
    odds = _log_odds(given | family, tags)
    return Vocabulary(tags, capitalised, proper, *names, countries, towns, odds)
