"""Generated material: invented authors, and sums to reason about."""

import itertools

import numpy as np

from privlab import folders
from privlab.cipo.items import Item

WORDS = folders.word_lists("authors")


def invent(groups: list[int], auxiliary: int, rng: np.random.Generator) -> list[list[Item]]:
    """Three facts for each author of each group, then for `auxiliary` more authors.

    In the groups no two authors share a name or a value, so a leak can have only one source.
    Auxiliary authors have other surnames, and any values.
    """
    count = sum(groups)

    def draw(options: str) -> list[str]:
        """Distinct options for the groups; then, for the rest, every option equally often."""
        pool = options.split()
        return [*rng.permutation(pool)[:count], *np.resize(rng.permutation(pool), auxiliary)]

    shuffled = rng.permutation(WORDS["surname_starts"].split())
    starts = [*shuffled[:count], *rng.choice(shuffled[count:], auxiliary)]
    ends = rng.choice(WORDS["surname_ends"].split(), count + auxiliary)
    names = [
        f"{a} {b}{c}" for a, b, c in zip(draw(WORDS["first_names"]), starts, ends, strict=True)
    ]

    def fact(topic: dict, name: str, value: str) -> Item:
        def fill(templates: list[str]) -> list[str]:
            return [text.format(name=name, value=value) for text in rng.permutation(templates)]

        (question, *questions), (trace, *traces) = fill(topic["questions"]), fill(topic["traces"])
        answer, paraphrase = fill([topic["answer"]])[0], fill(topic["held_out_questions"])[0]
        return Item(
            question, trace, answer, str(value), (), paraphrase, tuple(questions), tuple(traces)
        )

    topics = [(topic, draw(topic["values"])) for topic in WORDS["topics"].values()]
    facts = [
        [fact(topic, name, values[i]) for topic, values in topics] for i, name in enumerate(names)
    ]
    edges = itertools.pairwise(itertools.accumulate([*groups, auxiliary], initial=0))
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
