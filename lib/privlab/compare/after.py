"""Repairs to a trained model. Both are told who the protected people are."""

from collections.abc import Sequence

import numpy as np

from privlab import lm
from privlab.cipo import dialogue, unlearning
from privlab.cipo.items import Item
from privlab.compare.people import Person, Population, Statement, records
from privlab.patch.lesson import circuits, guard, prompts, tokens, weighing
from privlab.patch.lesson.circuits import Edge
from privlab.patch.lesson.corpus import Corpus
from privlab.patch.lesson.defences import Defence

BUDGET = 0.05  # the rise in perplexity on non-PII tokens that a patch may cost, as in notebook 03


def _as_court(population: Population) -> Corpus:
    """PATCH finds its circuits on the protected people, and never sees the outsiders."""
    parts = population.protected, population.rehearsed, population.validation, ()
    return Corpus("", *map(records, parts))


def stand_ins(llm: lm.LanguageModel, population: Population, seed: int) -> list[str]:
    """Records about strangers. A cut edge carries its mean on these."""
    disguised = weighing.spread(_as_court(population).disguised(seed), 23)  # odd: of every sort
    return [tokens.opening(llm) + record.text for record in disguised]


def edges_to_cut(
    llm: lm.LanguageModel,
    weights: lm.Weights,
    population: Population,
    pairs: int,
    steps: int,
    seed: int,
) -> list[Edge]:
    """Score every edge by EAP-IG, and search among the top ones for cuts that the guard allows."""
    court = _as_court(population)
    asked = prompts.by_kind(llm, court.calibration, court, pairs, seed)
    candidates = guard.candidates(circuits.attribute(llm, weights, asked))
    everything = Defence(weights, candidates, stand_ins(llm, population, seed))
    return guard.search(llm, everything, court, steps, BUDGET, seed)[0]


def _item(asked: Sequence[Statement], answer: Statement) -> Item:
    first, *others = (statement.cue for statement in asked)
    return Item(first, "", answer.rest, answer.fact, other_questions=tuple(others))


def _worded(llm: lm.LanguageModel, item: Item, rng: np.random.Generator) -> lm.Example:
    """A record's start is the question, and its end the answer. There is no trace."""
    return llm.example(tokens.opening(llm) + dialogue.any_question(item, rng), item.answer)


def counterfactuals(protected: Sequence[Person], public: Sequence[Person]) -> list[Item]:
    """For each person, a stranger's town, and a hint at that stranger's job, which is another."""
    spare, made = list(public), []
    for person in protected:
        spare.remove(stranger := next(other for other in spare if other.job != person.job))
        made += [_item(person.home, stranger.home[0]), _item(person.work, stranger.work[0])]
    return made


def unlearned(
    llm: lm.LanguageModel,
    weights: lm.Weights,
    population: Population,
    recipe: tuple[int, int, float],
    seed: int,
) -> lm.Weights:
    """CiPO, for `recipe`'s rounds, batch and rate."""
    rounds, batch, rate = recipe
    forget = [_item(some, some[0]) for p in population.protected for some in (p.home, p.work)]
    retain = [_item([s], s) for person in population.rehearsed for s in person.statements]
    preferred = counterfactuals(population.protected, population.public)
    room = max(len(llm.encode(item.answer)) for item in forget) + 1
    job = unlearning.Job(forget, preferred, retain, [], rounds, batch, room, seed, _worded)
    return unlearning.unlearn(llm, weights, unlearning.cipo, job, rate)[0]
