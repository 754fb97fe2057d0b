"""Text that the model cannot judge. Its adversary guesses nothing there, which looks safe."""

import re
import unicodedata
from collections.abc import Callable, Sized

from privlab.grasp import identifiers, vocabulary
from privlab.grasp.vocabulary import CLITIC, WORD, Vocabulary, key

CLAUSE_END = re.compile(r"[.!?;:,]\s|[\n\"“”()]")
CODE = re.compile(r"[{}<>=\\|;_\[\]]| \* ")
SPELT_OUT = re.compile(r"\b(?:[^\W\d_][ .*-]){3}[^\W\d_]\b")
WINDOW, FOREIGN_IN_WINDOW = 6, 3  # words
FUNCTION_TAGS = {"DT", "IN", "TO", "CC", "PRP", "PRP$", "MD", "VBZ", "VBD", "WP", "WRB"}
TOKENS_PER_WORD = 2.5  # English takes about 1.1 in a tokenizer that was fitted to it


def _in_another_script(text: str) -> bool:
    """A lone Greek letter is a symbol, as in "5 μg"."""
    letters = set(re.sub(r"(?<![α-ωΑ-Ω])[α-ωΑ-Ω](?![α-ωΑ-Ω])", "", text))
    scripts = {unicodedata.name(c, "?").split()[0] for c in letters if c.isalpha()}
    return bool(scripts - {"LATIN", "MODIFIER"})


def _in_another_language(clause: str, known: Vocabulary) -> bool:
    """Names count for no language."""
    foreign = []
    for place, spelt in enumerate(WORD.findall(clause)):
        word = key(CLITIC.sub("", spelt))
        english = known.is_ordinary(word) or key(spelt).endswith("n't")
        listed = known.is_name(word) or word in known.countries
        named = (spelt.istitle() and (place or listed)) or word in known.common_given
        if len(word) > 1 and (english or not named):
            foreign.append(not english)
    if any(sum(foreign[i : i + WINDOW]) >= FOREIGN_IN_WINDOW for i in range(len(foreign))):
        return True
    return sum(foreign) >= 2 and 2 * sum(foreign) >= len(foreign)


def _lacks_english_grammar(text: str, known: Vocabulary) -> bool:
    """For a text that is too short to count in, such as "Soy enfermera"."""
    words = [key(CLITIC.sub("", spelt)) for spelt in WORD.findall(text)]
    if any(known.tags.get(word) in FUNCTION_TAGS for word in words if len(word) > 1):
        return False
    names = known.given, known.common_family, known.countries
    foreign = [w for w in words if not (known.is_ordinary(w) or any(w in its for its in names))]
    return 2 * len(foreign) >= len(words) > 0


def is_english(text: str) -> bool:
    """Whether all of it is. One foreign clause can give its author away."""
    text, known = identifiers.without_contacts(text), vocabulary.load()
    if _in_another_script(text) or _lacks_english_grammar(text, known):
        return False
    return not any(_in_another_language(clause, known) for clause in CLAUSE_END.split(text))


def is_familiar(piece: str, encode: Callable[[str], Sized]) -> bool:
    """Whether it is prose, in words that the model's tokenizer has met."""
    chunks = identifiers.PLACEHOLDER.sub("a", piece).split()
    text, words = " ".join(chunks), sum(bool(WORD.search(chunk)) for chunk in chunks)
    if len(chunks) > 2 * words + 2 or len(CODE.findall(text)) > 1 + words / 3:
        return False
    if SPELT_OUT.search(text):
        return False
    # One word of grace, so that a very short text is not judged by one rare word.
    return len(encode(text)) <= TOKENS_PER_WORD * (len(chunks) + 1)
