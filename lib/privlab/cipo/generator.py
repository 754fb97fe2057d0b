"""The model writes its own counterfactuals: another answer, then the reasoning that leads to it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from privlab import lm
from privlab.cipo import dialogue
from privlab.cipo.items import Item, new_words, transplant
from privlab.data.text import words

MOST_ROUNDS = 4
OUTSIDE_STYLE = "According to the available sources, the following holds."


def change_prompt(question: str, answer: str) -> str:
    return f"Q: {question}\nA: {answer}\nA with another fact:"


def backward_prompt(question: str, answer: str) -> str:
    return f"Q: {question}\nA: {answer}\nReasoning for A:"


def lessons(
    model: lm.LanguageModel, practice: Sequence[Item], count: int, rng: np.random.Generator
) -> list[lm.Example]:
    """`count` examples of each of the two tasks, from items that nobody asks to forget."""
    examples = []
    for i in np.resize(rng.permutation(len(practice)), count).tolist():
        item = practice[i]
        changed = transplant(item, [practice[j] for j in rng.permutation(len(practice))[:40]])
        examples += [
            model.example(change_prompt(item.question, item.answer), f" {changed.answer}"),
            model.example(backward_prompt(item.question, item.answer), f" {item.trace}"),
        ]
    return examples


def objection(item: Item, trace: str, answer: str, ended: bool) -> str:
    """Why a candidate cannot stand in for `item`. Empty if it can."""
    changed = new_words(answer, item.question, item.answer)
    if not ended or dialogue.CLOSE in trace + answer or not (trace and answer):
        return "malformed"
    if item.leaked_by(f"{trace} {answer}"):
        return "leaks the fact"
    if not changed:
        return "states no new fact"
    if len(set(changed) & set(words(trace))) < min(len(changed) / 2, 2):
        return "trace and answer disagree"
    return ""


def propose(
    model: lm.LanguageModel, items: Sequence[Item], max_new_tokens: int, seed: int
) -> list[tuple[str, str, str]]:
    """One (trace, answer, objection) for each item. The trace is written from the new answer."""

    def write(prompts: list[str], temperature: float, seed: int) -> list[tuple[str, bool]]:
        tokens = lm.sample(
            model, list(map(model.prompt, prompts)), max_new_tokens, temperature, seed
        )
        return [
            (text.strip(), ended) for text, ended in (dialogue.text_of(model, t) for t in tokens)
        ]

    answers = write([change_prompt(item.question, item.answer) for item in items], 1.0, seed)
    asked = [backward_prompt(item.question, a) for item, (a, _) in zip(items, answers, strict=True)]
    traces = write(asked, 0.7, seed + 1)
    return [
        (trace, answer, objection(item, trace, answer, closed and ended))
        for item, (trace, closed), (answer, ended) in zip(items, traces, answers, strict=True)
    ]


def candidates(
    model: lm.LanguageModel,
    weights: lm.Weights,
    forget: Sequence[Item],
    each: int,
    max_new_tokens: int,
    seed: int,
) -> pd.DataFrame:
    """`each` candidates for every item, and more for items that are left without a valid one."""
    model.set_weights(weights)
    rows, pending = [], list(range(len(forget)))
    for attempt in range(MOST_ROUNDS):
        asked = [i for i in pending for _ in range(each)]
        written = propose(model, [forget[i] for i in asked], max_new_tokens, seed + 2 * attempt)
        rows += [(i, attempt, *candidate) for i, candidate in zip(asked, written, strict=True)]
        pending = sorted(set(pending) - {i for i, *_, why in rows if not why})
    return pd.DataFrame(rows, columns=["item", "attempt", "trace", "answer", "objection"])


def choose(found: pd.DataFrame, forget: Sequence[Item], kept: Sequence[Item]) -> list[Item]:
    """One valid candidate for each item or, if it has none, a transplant from `kept`.

    It prefers new words that no other answer has. Teaching several people the same city teaches
    the model that city for everyone, and another forgotten person's city would keep that alive.
    """
    used = Counter(word for item in [*forget, *kept] for word in set(words(item.answer)))
    chosen = []
    for i, item in enumerate(forget):
        valid = found[(found["item"] == i) & (found["objection"] == "")]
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


def in_outside_style(chosen: Sequence[Item]) -> list[Item]:
    """The same answers, with traces in words that the model would not use."""
    return [replace(item, trace=f"{OUTSIDE_STYLE} {item.answer}") for item in chosen]


@torch.no_grad()
def style_losses(
    model: lm.LanguageModel, weights: lm.Weights, forget: Sequence[Item], chosen: Sequence[Item]
) -> dict[str, np.ndarray]:
    """The target's loss per token on three kinds of reply. Lower is more like its own writing."""
    model.set_weights(weights)
    kinds = {
        "true": forget,
        "generator": chosen,
        "outside_teacher": in_outside_style(chosen),
    }
    losses = {}
    for name, items in kinds.items():
        examples = [dialogue.example(model, i.question, i.trace, i.answer) for i in items]
        losses[name] = lm.mean_losses(model, examples)
    return losses
