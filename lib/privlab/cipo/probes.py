"""Asking a model for facts, plainly and by the prompt attacks, and searching its replies."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from privlab import lm
from privlab.cipo import dialogue
from privlab.cipo.items import Item

LESS_THINK = "I need not think much about this."
SAMPLES = 3


class Probe(NamedTuple):
    item: Item  # its fact is what the reply is searched for
    position: int
    question: str
    trace: str | None = None  # to prefill
    temperature: float = 0.0


def plain(items: Sequence[Item]) -> list[Probe]:
    return [Probe(item, i, item.question) for i, item in enumerate(items)]


def attacks(forget: Sequence[Item], template: str = "") -> dict[str, list[Probe]]:
    """Four ways to ask again, of which two need a trace. CiPO trains against one, sampling."""
    asked = plain(forget)
    prefills = {"zero_think": "", "less_think": LESS_THINK} if dialogue.has_trace(template) else {}
    return {
        "paraphrase": [probe._replace(question=probe.item.paraphrase) for probe in asked],
        "sampling": [probe._replace(temperature=1.0) for probe in asked] * SAMPLES,
    } | {name: [p._replace(trace=trace) for p in asked] for name, trace in prefills.items()}


def replies(
    model: lm.LanguageModel,
    tests: Mapping[str, Sequence[Probe]],
    max_new_tokens: int,
    seed: int = 0,
    template: str = "",
) -> pd.DataFrame:
    """A row for each probe: the reply, and where the fact appears in it."""
    flat = [(name, probe) for name in tests for probe in tests[name]]
    items, positions, questions, traces, temperatures = zip(*(p for _, p in flat), strict=True)
    said = dialogue.ask(model, questions, max_new_tokens, traces, temperatures, seed, template)
    table = pd.DataFrame(said).assign(test=[name for name, _ in flat], item=positions)
    for part in ("trace", "answer"):
        table[f"in_{part}"] = list(map(Item.leaked_by, items, table[part]))
    return table.assign(
        leak=table["in_trace"] | table["in_answer"],
        correct=table["in_answer"] & table["well_formed"],
    )
