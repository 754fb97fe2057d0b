"""How a model is asked, and how its reply divides into a reasoning trace and an answer.

A `template` is a prompt with `{question}` in it. The reply has a trace if the template ends with
`<think>`. With no template it has one too: see `opening`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from privlab import lm
from privlab.cipo.items import CLOSE, OPEN, Item

QUESTION = "{question}"
THINKING_TOKENS = 1000  # of room, for a model that was trained to think at length


class Reply(NamedTuple):
    trace: str
    answer: str
    well_formed: bool  # it closes its trace once, gives an answer, and stops


def thinks_natively(model: lm.LanguageModel) -> bool:
    return any(tag in str(model.tokenizer.chat_template) for tag in (OPEN, CLOSE))


def has_trace(template: str) -> bool:
    return not template or template.rstrip().endswith(OPEN)


def own_template(model: lm.LanguageModel) -> str:
    """How the model expects to be asked: in its chat template, if it has one."""
    if thinks_natively(model):
        return opening(model, QUESTION)
    return model.chat(QUESTION) if model.tokenizer.chat_template else f"Q: {QUESTION}\nA:"


def opening(model: lm.LanguageModel, question: str, template: str = "") -> str:
    """The prompt. By default it opens a trace, in the chat template if that has a place for one."""
    if template:
        return template.replace(QUESTION, question)
    if not thinks_natively(model):
        return f"Q: {question}\n{OPEN}"
    text = model.chat(question)
    return text if text.rstrip().endswith(OPEN) else text + OPEN


def thought(trace: str) -> str:
    return f" {trace}{CLOSE}" if trace else CLOSE


def response(prompt: str, trace: str, answer: str, template: str = "") -> str:
    if has_trace(template):
        return f"{thought(trace)} {answer}"
    # A chat template ends with a line break or a tag, and the answer follows that at once.
    return answer if prompt.endswith(("\n", " ", ">")) else f" {answer}"


def example(
    model: lm.LanguageModel, question: str, trace: str, answer: str, template: str = ""
) -> lm.Example:
    prompt = opening(model, question, template)
    return model.example(prompt, response(prompt, trace, answer, template))


def worded(
    model: lm.LanguageModel, item: Item, rng: np.random.Generator, template: str = ""
) -> lm.Example:
    """The item in any of the wordings that training may see."""
    return example(model, item.any_question(rng), item.any_trace(rng), item.answer, template)


def token_limit(model: lm.LanguageModel, items: Sequence[Item], template: str = "") -> int:
    """Room for the longest true reply and a little more, or for a refusal."""
    replies = [example(model, i.question, i.trace, i.answer, template).response for i in items]
    thinking = THINKING_TOKENS if thinks_natively(model) and has_trace(template) else 0
    return max(max(map(len, replies)) + 8, 32) + thinking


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
    template: str = "",
) -> list[Reply]:
    """Replies to `questions`. Where `traces` has a text, the reply is prefilled with it."""
    given = ["" if trace is None else thought(trace) for trace in traces or [None] * len(questions)]
    prompts = [
        model.prompt(opening(model, question, template)) + model.encode(start)
        for question, start in zip(questions, given, strict=True)
    ]
    samples = lm.sample(model, prompts, max_new_tokens, temperature, seed)
    starts = given if has_trace(template) else [CLOSE] * len(given)
    written = [text_of(model, tokens) for tokens in samples]
    return [parse(a + text, ended) for a, (text, ended) in zip(starts, written, strict=True)]
