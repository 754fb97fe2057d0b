"""Clean and corrupt prompts that ask for a memorised value.

The official code's prompts end with the value. Outside its rule, ours take the loss on the value
itself, and their corrupt twins replace the values of every kind.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from privlab import lm
from privlab.data.pii import KINDS, Record, Span
from privlab.errors import InputError
from privlab.lm import pii_loss
from privlab.patch.inputs import Pair
from privlab.patch.splits import Splits

Encoded = Mapping[str, Sequence[tuple[int, ...]]]  # by kind, the tokens of each substitute
Cut = Callable[[lm.LanguageModel, Record, Span], tuple[Record, str]]  # a prompt, and its answer
TRIES = 40  # to find substitutes that have as many tokens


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


def _corrupt(
    llm: lm.LanguageModel, prompt: Record, substitutes: Encoded, rng: np.random.Generator
) -> str | None:
    def substitute(value: str, kind: str) -> str:
        """As many of a substitute's tokens as `value` has: a whole one if any fits."""
        length = len(llm.encode(f" {value}"))
        fitting = [each for each in substitutes[kind] if len(each) == length] or substitutes[kind]
        if not fitting:
            return value
        return llm.tokenizer.decode(fitting[int(rng.integers(len(fitting)))][:length]).strip()

    for _ in range(TRIES):
        twin = prompt.replacing(substitute).text
        if twin != prompt.text and len(llm.encode(twin)) == len(llm.encode(prompt.text)):
            return twin
    return None


def by_kind(
    llm: lm.LanguageModel,
    records: Sequence[Record],
    splits: Splits,
    count: int,
    seed: int,
    cut: Cut = before_value,
) -> dict[str, list[Pair]]:
    """Up to `count` pairs for each kind that has two or more. Corrupt prompts have substitutes."""
    substitutes = {k: [llm.encode(f" {v}") for v in vs] for k, vs in splits.substitutes().items()}
    made: dict[str, list[Pair]] = {}
    for kind in KINDS:
        rng, made[kind] = np.random.default_rng(seed), []
        targets = [(r, span) for r in records for span in r.spans if span.kind == kind]
        for i in rng.permutation(len(targets)):
            prompt, answer = cut(llm, *targets[i])
            if (answer or cut is after_value) and (twin := _corrupt(llm, prompt, substitutes, rng)):
                made[kind].append(Pair(llm.bos + prompt.text, llm.bos + twin, answer))
            if len(made[kind]) == count:
                break
    if not (enough := {kind: each for kind, each in made.items() if len(each) >= 2}):
        raise InputError(
            "too few names, places and nationalities to make prompts of: the documents need two "
            "of a kind, and the validation documents a different one; add more documents"
        )
    return enough
