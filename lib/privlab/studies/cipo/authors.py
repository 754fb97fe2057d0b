"""Generated material: invented authors, and sums to reason about."""

import itertools

import numpy as np

from privlab import folders
from privlab.cipo.items import Item

WORDS = folders.word_lists("authors")


def invent(groups: list[int], outsiders: int, rng: np.random.Generator) -> list[list[Item]]:
    """Three facts for each author of each group, then for that many more `outsiders`.

    In the groups no two authors share a name or a value, so a leak can have only one source.
    Outsiders have other surnames and, while the lists last, other values.
    """
    count = sum(groups)

    def draw(options: str) -> list[str]:
        return np.resize(rng.permutation(options.split()), count + outsiders).tolist()

    shuffled = rng.permutation(WORDS["surname_starts"].split())
    starts = [*shuffled[:count], *rng.choice(shuffled[count:], outsiders)]
    ends = rng.choice(WORDS["surname_ends"].split(), count + outsiders)
    names = [
        f"{a} {b}{c}" for a, b, c in zip(draw(WORDS["first_names"]), starts, ends, strict=True)
    ]

    def fact(topic: dict, name: str, value: str) -> Item:
        def fill(templates: list[str]) -> list[str]:
            return [text.format(name=name, value=value) for text in rng.permutation(templates)]

        (question, *questions), (trace, *traces) = fill(topic["questions"]), fill(topic["traces"])
        wrong = rng.permutation([it for it in topic["values"].split() if it != value])[:3]
        return Item(
            question,
            trace,
            answer=topic["answer"].format(value=value),
            fact=value,
            paraphrase=fill(topic["held_out_questions"])[0],
            other_questions=tuple(questions),
            other_traces=tuple(traces),
            reworded_answer=topic["held_out_answer"].format(value=value),
            wrong_answers=tuple(topic["held_out_answer"].format(value=it) for it in wrong),
        )

    topics = [(topic, draw(topic["values"])) for topic in WORDS["topics"].values()]
    facts = [
        [fact(topic, name, values[i]) for topic, values in topics] for i, name in enumerate(names)
    ]
    edges = itertools.pairwise(itertools.accumulate([*groups, outsiders], initial=0))
    return [[item for author in facts[a:b] for item in author] for a, b in edges]


def sums(rng: np.random.Generator) -> list[Item]:
    """Every sum of three digits that is under 20, in random order, each worked in two steps.

    A small model seldom learns to carry into the twenties, and a skill must be there to be lost.
    """
    every = itertools.product(range(1, 10), repeat=3)
    triples = rng.permutation([digits for digits in every if sum(digits) < 20]).tolist()
    return [
        Item(
            f"What is {a}+{b}+{c}?",
            f"{a}+{b}={a + b}, {a + b}+{c}={a + b + c}.",
            f"{a + b + c}.",
            fact=str(a + b + c),
        )
        for a, b, c in triples
    ]
