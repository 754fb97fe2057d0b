"""CiPO's generator (arXiv 2604.15847): another answer, then the reasoning that leads to it.

A large model does both on request. We depart from that for a small one: it is shown or taught
the two tasks, its candidates are filtered, and a fact with no valid one borrows another's answer.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from privlab import folders, lm
from privlab.cipo import dialogue
from privlab.cipo.items import CLOSE, Item, new_words, transplant
from privlab.cipo.training import UnlearnConfig
from privlab.data.text import words

MAX_ATTEMPTS = 4


def change_prompt(question: str, answer: str) -> str:
    return f"Q: {question}\nA: {answer}\nA with another fact:"


def backward_prompt(question: str, answer: str) -> str:
    return f"Q: {question}\nA: {answer}\nReasoning for A:"


def rejection(item: Item, trace: str, answer: str, ended: bool) -> str:
    """Why a candidate cannot stand in for `item`. Empty if it can."""
    changed = new_words(answer, item.question, item.answer)
    if not ended or CLOSE in trace + answer or not (trace and answer):
        return "malformed"
    if item.leaked_by(f"{trace} {answer}"):
        return "leaks the fact"
    if not changed:
        return "states no new fact"
    if len(set(changed) & set(words(trace))) < min(len(changed) / 2, 2):
        return "trace and answer disagree"
    return ""


def candidates(
    model: lm.LanguageModel,
    weights: lm.Weights,
    forget: Sequence[Item],
    each: int,
    config: UnlearnConfig,
    shots: tuple[str, str] = ("", ""),
) -> pd.DataFrame:
    """`each` candidates for every item, and more for items that are left without a valid one.

    `shots` are worked examples of the two tasks, for a model that was not taught them.
    """

    def generate(prompts: list[str], temperature: float, seed: int) -> list[tuple[str, bool]]:
        tokens = list(map(model.prompt, prompts))
        with model.using(weights):
            samples = lm.sample(model, tokens, config.max_new_tokens, temperature, seed)
        texts = [dialogue.text_of(model, sample) for sample in samples]
        if any(shots):  # then the model goes on to another example, so a line break ends its own
            texts = [(text.split("\n")[0], ended or "\n" in text) for text, ended in texts]
        return [(text.strip(), ended) for text, ended in texts]

    rows, pending = [], list(range(len(forget)))
    for attempt in range(MAX_ATTEMPTS):
        asked, seed = [i for i in pending for _ in range(each)], config.seed + 2 * attempt
        prompts = [shots[0] + change_prompt(forget[i].question, forget[i].answer) for i in asked]
        traces = answers = generate(prompts, 1.0, seed)
        if dialogue.has_trace(config.template):  # it is written from the new answer alone
            pairs = zip(asked, answers, strict=True)
            prompts = [shots[1] + backward_prompt(forget[i].question, a) for i, (a, _) in pairs]
            traces = generate(prompts, 0.7, seed + 1)
        for i, (trace, closed), (answer, ended) in zip(asked, traces, answers, strict=True):
            why = rejection(forget[i], trace, answer, closed and ended)
            rows.append((i, attempt, trace, answer, why))
        pending = sorted(set(pending) - {i for i, *_, why in rows if not why})
    return pd.DataFrame(rows, columns=["item", "attempt", "trace", "answer", "rejection"])


def choose(found: pd.DataFrame, forget: Sequence[Item], kept: Sequence[Item]) -> list[Item]:
    """One valid candidate for each item or, if it has none, a transplant from `kept`.

    It prefers new words that no other answer has. Teaching several people the same city teaches
    the model that city for everyone, and another forgotten person's city would keep that alive.
    """
    used = Counter(word for item in [*forget, *kept] for word in set(words(item.answer)))
    chosen = []
    for i, item in enumerate(forget):
        valid = found[(found["item"] == i) & (found["rejection"] == "")]
        options = [
            Item(
                item.question,
                trace,
                answer,
                keys=tuple(new_words(answer, item.question, item.answer)),
                other_questions=item.other_questions,
            )
            for trace, answer in zip(valid["trace"], valid["answer"], strict=True)
        ]
        if options:
            chosen.append(min(options, key=lambda c: np.mean([used[word] for word in c.keys])))
        else:
            lent = {c.keys for c in chosen if c.keys}
            chosen.append(transplant(item, [k for k in kept if k.keys not in lent] or kept))
        used.update(2 * chosen[-1].keys)
    return chosen


def few_shot(
    model: lm.LanguageModel,
    forget: Sequence[Item],
    kept: Sequence[Item],
    given: Sequence[str],
    config: UnlearnConfig,
) -> list[Item]:
    """A counterfactual for each item: the answer that is `given`, or else one of the model's."""
    shown = folders.word_lists("unlearning")["demonstrations"]
    shots = (
        "".join(f"{change_prompt(q, answer)} {other}\n\n" for q, _, answer, other in shown),
        "".join(f"{backward_prompt(q, answer)} {trace}\n\n" for q, trace, answer, _ in shown),
    )
    missing = [item for item, answer in zip(forget, given, strict=True) if not answer]
    found = candidates(model, model.weights(), missing, 4, config, shots)
    written = iter(choose(found, missing, kept or [Item(*row[:3]) for row in shown]))
    return [
        replace(item, trace=answer, answer=answer) if answer else next(written)
        for item, answer in zip(forget, given, strict=True)
    ]
