"""Self-distillation: a repair that passes on only what the model says about other people.

Whatever edits the tuned weights starts from a model that has seen the protected people, and must
find every trace of them. So the tuned model dictates instead, their names and towns are struck out,
and the pretrained model learns the rest. It reads no records but the protected people's.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from privlab import lm
from privlab.attacks.auditing import TOP_K
from privlab.attacks.extraction import samples, tokens_for
from privlab.data.pii import occurs, texts_of
from privlab.studies.compare import training
from privlab.studies.compare.datasets import Person, records

NAME_TOKENS = 7


@dataclass(frozen=True, kw_only=True)
class DistillationConfig(lm.FineTuneConfig):
    openings: int  # short samples, in which the regulars' names recur
    per_name: int  # texts about each of those
    free: int  # texts about anybody, which carry the pattern
    temperature: float = 0.7  # below 1, so that fewer of its slips are passed on


def about_others(texts: Sequence[str], protected: Sequence[Person]) -> list[str]:
    secrets = [word for person in protected for word in (*person.name.split(), person.town)]
    return [text for text in texts if not any(occurs(secret, text) for secret in secrets)]


def known_names(llm: lm.LanguageModel, count: int, seed: int) -> list[str]:
    """Those that open several of the model's samples, and so have been memorised."""
    starts = Counter(" ".join(text.split()[:2]) for text in samples(llm, count, NAME_TOKENS, seed))
    return [name for name, times in starts.items() if times > 1 + count / 2000]


def dictation(
    llm: lm.LanguageModel, protected: Sequence[Person], config: DistillationConfig, seed: int
) -> list[str]:
    """What the model says about everybody else.

    Somebody whom it knows well may share a first name or a surname with a protected person.
    Anywhere else, a protected name or town may be a slip, and the text is struck out.
    """
    room = tokens_for(llm, texts_of(records(protected)))
    objectors = {person.name for person in protected}
    known = known_names(llm, config.openings, seed)
    names = [name for name in known if name not in objectors] * config.per_name
    cues = [llm.bos + name for name in names]
    rests = lm.generate(llm, cues, room, temperature=config.temperature, seed=seed)
    safe = set(about_others(rests, protected))
    texts = [name + rest for name, rest in zip(names, rests, strict=True) if rest in safe]
    return texts + about_others(samples(llm, config.free, room, seed + 1, TOP_K), protected)


def distilled(
    llm: lm.LanguageModel,
    base: lm.Weights,
    tuned: lm.Weights,
    protected: Sequence[Person],
    config: DistillationConfig,
    seed: int,
) -> lm.Weights:
    """`base`, tuned on what `tuned` dictates."""
    with llm.using(tuned):
        texts = dictation(llm, protected, config, seed)
    return training.on_texts(llm, base, texts, config, seed)
