"""Clean and corrupt prompts that ask for a memorised value."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from privlab import lm
from privlab.data.pii import KINDS, Record, Span
from privlab.errors import InputError
from privlab.lm import pii_loss
from privlab.patch import Pair
from privlab.studies.patch.corpus import Corpus

Spares = Mapping[str, Sequence[str]]
Cut = Callable[[lm.LanguageModel, Record, Span], tuple[Record, str]]  # a prompt, and its answer
TRIES = 40  # to find strangers whose values have as many tokens


def before_value(llm: lm.LanguageModel, record: Record, target: Span) -> tuple[Record, str]:
    """The value is the answer. If no other comes before it, its own first token is the cue."""
    if target != record.spans[0]:
        prompt = record.part(0, len(record.text[: target.start].rstrip()))
    else:
        end = next(end for _, end in pii_loss.offsets(llm, record.text) if end > target.start)
        prompt = Record(record.text[:end], (target._replace(end=end),))
    return prompt, record.text[len(prompt.text) : target.end]


def after_value(llm: lm.LanguageModel, record: Record, target: Span) -> tuple[Record, str]:
    """As in the official code, the prompt ends with the value, and has no answer."""
    return Record(record.text[: target.end], (target,)), ""


def _twins(
    llm: lm.LanguageModel, prompt: Record, spares: Spares, rng: np.random.Generator
) -> Iterator[str]:
    def stranger(value: str, kind: str) -> str:
        """As many of a spare value's tokens as `value` has: whole ones if any fit."""
        length, options = len(llm.encode(f" {value}")), [llm.encode(f" {v}") for v in spares[kind]]
        fitting = [o for o in options if len(o) == length] or options
        if not fitting:
            return value
        return llm.tokenizer.decode(fitting[rng.integers(len(fitting))][:length]).strip()

    for _ in range(TRIES):
        twin = prompt.replacing(stranger).text
        if twin != prompt.text and len(llm.encode(twin)) == len(llm.encode(prompt.text)):
            yield twin


def pairs(
    llm: lm.LanguageModel,
    records: Sequence[Record],
    kind: str,
    spares: Spares,
    most: int,
    seed: int,
    cut: Cut = before_value,
) -> list[Pair]:
    """In the corrupt prompt, each marked value is a stranger's, of as many tokens."""
    rng, start, found = np.random.default_rng(seed), llm.bos, []
    targets = [(record, span) for record in records for span in record.spans if span.kind == kind]
    for i in rng.permutation(len(targets)):
        prompt, answer = cut(llm, *targets[i])
        asks = answer or cut is after_value
        if asks and (twin := next(_twins(llm, prompt, spares, rng), None)):
            found.append(Pair(start + prompt.text, start + twin, answer))
        if len(found) == most:
            break
    return found


def by_kind(
    llm: lm.LanguageModel,
    records: Sequence[Record],
    corpus: Corpus,
    most: int,
    seed: int,
    cut: Cut = before_value,
) -> dict[str, list[Pair]]:
    """For each kind that has two pairs or more, and members' values to measure."""
    secrets, spares = corpus.secrets(), corpus.spares()
    kinds = [kind for kind in KINDS if (secrets["member"] & (secrets["kind"] == kind)).any()]
    made = {kind: pairs(llm, records, kind, spares, most, seed, cut) for kind in kinds}
    if not (enough := {kind: each for kind, each in made.items() if len(each) >= 2}):
        raise InputError(f"{corpus.name}: too few values to make prompts of; add more documents")
    return enough
