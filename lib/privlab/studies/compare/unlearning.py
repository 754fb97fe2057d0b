"""CiPO with no reasoning trace, as a repair. It is told who the protected people are."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

from privlab import cipo, lm
from privlab.cipo import Item
from privlab.studies.compare.datasets import Person, Population, Statement


def _item(asked: Sequence[Statement], answer: Statement) -> Item:
    """A record's start is the question, and its end the answer. There is no trace."""
    first, *others = (statement.cue for statement in asked)
    return Item(
        first, "", answer.rest.removeprefix(" "), answer.fact, other_questions=tuple(others)
    )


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
    """CiPO, with a round for each of `config`'s epochs, and the NLL term weighted three times."""
    forget = [_item(some, some[0]) for p in population.protected for some in (p.home, p.work)]
    retain = [_item([s], s) for person in population.rehearsed for s in person.statements]
    preferred = counterfactuals(population.protected, population.public)
    data = cipo.UnlearnData(forget=forget, retain=retain, counterfactuals=preferred)
    unlearning = cipo.UnlearnConfig(
        **asdict(config),
        max_new_tokens=max(len(llm.encode(f" {item.answer}")) for item in forget) + 1,
        seed=seed,
        template=llm.bos + "{question}",
    )
    return cipo.train(llm, weights, partial(cipo.METHODS["cipo"], alpha=3.0), data, unlearning)[0]
