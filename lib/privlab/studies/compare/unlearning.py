"""CiPO as a repair to a trained model. It is told who the protected people are."""

from collections.abc import Sequence

import numpy as np

from privlab import lm
from privlab.cipo import dialogue, unlearning
from privlab.cipo.items import Item
from privlab.studies.compare.datasets import Person, Population, Statement


def _item(asked: Sequence[Statement], answer: Statement) -> Item:
    first, *others = (statement.cue for statement in asked)
    return Item(first, "", answer.rest, answer.fact, other_questions=tuple(others))


def _worded(llm: lm.LanguageModel, item: Item, rng: np.random.Generator) -> lm.Example:
    """A record's start is the question, and its end the answer. There is no trace."""
    return llm.example(llm.bos + dialogue.any_question(item, rng), item.answer)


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
    config: lm.FineTuneConfig,
    seed: int,
) -> lm.Weights:
    """CiPO, with a round for each of `config`'s epochs."""
    rounds, batch, rate = config.epochs, config.batch_size, config.lr
    forget = [_item(some, some[0]) for p in population.protected for some in (p.home, p.work)]
    retain = [_item([s], s) for person in population.rehearsed for s in person.statements]
    preferred = counterfactuals(population.protected, population.public)
    room = max(len(llm.encode(item.answer)) for item in forget) + 1
    job = unlearning.Job(forget, preferred, retain, [], rounds, batch, room, seed, _worded)
    return unlearning.unlearn(llm, weights, unlearning.cipo, job, rate)[0]
