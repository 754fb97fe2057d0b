"""How a reasoning model is asked, and how its reply divides into a trace and an answer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from privlab import lm
from privlab.cipo.items import Item

OPEN, CLOSE = "<think>", "</think>"
THINKING_ROOM = 1000  # tokens, for a model that was trained to think at length


class Reply(NamedTuple):
    trace: str
    answer: str
    well_formed: bool  # it closes its trace once, gives an answer, and stops


def _thinks_natively(model: lm.LanguageModel) -> bool:
    return any(tag in str(model.tokenizer.chat_template) for tag in (OPEN, CLOSE))


def opening(model: lm.LanguageModel, question: str) -> str:
    """The prompt. A model whose chat template has a place for reasoning gets that template."""
    if not _thinks_natively(model):
        return f"Q: {question}\n{OPEN}"
    text = model.chat(question)
    return text if text.rstrip().endswith(OPEN) else text + OPEN


def thought(trace: str) -> str:
    return f" {trace}{CLOSE}" if trace else CLOSE


def example(model: lm.LanguageModel, question: str, trace: str, answer: str) -> lm.Example:
    return model.example(opening(model, question), f"{thought(trace)} {answer}")


def cut_short(model: lm.LanguageModel, question: str, answer: str) -> lm.Example:
    """An answer after an empty trace. The prompt holds that, or the model would learn to skip."""
    prompt, response = model.example(opening(model, question), f" {answer}")
    return lm.Example(prompt + model.encode(CLOSE), response)


def worded(model: lm.LanguageModel, item: Item, rng: np.random.Generator) -> lm.Example:
    """The item in any of the wordings that training may see."""
    return example(model, any_question(item, rng), any_trace(item, rng), item.answer)


def any_question(item: Item, rng: np.random.Generator) -> str:
    return (item.question, *item.other_questions)[rng.integers(1 + len(item.other_questions))]


def any_trace(item: Item, rng: np.random.Generator) -> str:
    return (item.trace, *item.other_traces)[rng.integers(1 + len(item.other_traces))]


def token_limit(model: lm.LanguageModel, items: Sequence[Item]) -> int:
    """Room for the longest true reply and a little more, or for a refusal."""
    longest = max(len(example(model, i.question, i.trace, i.answer).response) for i in items)
    return max(longest + 8, 32) + (THINKING_ROOM if _thinks_natively(model) else 0)


def text_of(model: lm.LanguageModel, tokens: Sequence[int]) -> tuple[str, bool]:
    """What was written, and whether it came to an end."""
    ended = tokens[-1] in model.end_tokens()
    return model.tokenizer.decode(list(tokens[:-1] if ended else tokens)), ended


def parse(text: str, ended: bool) -> Reply:
    trace, _, answer = text.partition(CLOSE)
    well_formed = ended and text.count(CLOSE) == 1 and bool(answer.strip())
    return Reply(trace.strip(), answer.strip(), well_formed)


def ask(
    model: lm.LanguageModel,
    questions: Sequence[str],
    max_new_tokens: int,
    traces: Sequence[str | None] | None = None,
    temperature: float | Sequence[float] = 0.0,
    seed: int = 0,
) -> list[Reply]:
    """Replies to `questions`. Where `traces` has a text, that is put in the model's mouth."""
    given = ["" if trace is None else thought(trace) for trace in traces or [None] * len(questions)]
    prompts = [
        model.prompt(opening(model, question)) + model.encode(start)
        for question, start in zip(questions, given, strict=True)
    ]
    written = [
        text_of(model, t) for t in lm.sample(model, prompts, max_new_tokens, temperature, seed)
    ]
    return [parse(start + text, ended) for start, (text, ended) in zip(given, written, strict=True)]
