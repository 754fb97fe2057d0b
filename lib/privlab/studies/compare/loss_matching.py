"""Loss matching: a repair that makes a forgotten record as surprising as an unseen one. It is ours.

Unlearning by a false fact leaves the rest of a record memorised, and gradient ascent overshoots.
Either way the record's loss stands out. So each token is given a target, from people whom the model
never saw, and is pulled towards it from whichever side it lies.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from privlab import lm
from privlab.attacks.extraction import completions, samples, tokens_for
from privlab.data.pii import texts_of
from privlab.lm import pii_loss
from privlab.lm.training import fine_tuning_schedule
from privlab.studies.compare.datasets import Person, Population, Statement, records
from privlab.studies.compare.distillation import about_others, known_names


@dataclass(frozen=True, kw_only=True)
class MatchingConfig(lm.FineTuneConfig):
    samples: int
    retain: float = 1.0  # the weight of rehearsal
    feedback: float = 0.4  # the share of what a token lacks that is added to its aim


def _by_part(llm: lm.LanguageModel, statement: Statement) -> Tensor:
    """For each token: 0 in the first name, 1 in the surname, 2 in the fact, and otherwise -1."""
    first, fact = statement.name.index(" "), len(statement.cue)
    edges = [first, len(statement.name), fact, fact + 1 + len(statement.fact)]
    starts = [start for start, _ in pii_loss.offsets(llm, statement.record.text)]
    return torch.tensor([0, 1, -1, 2, -1])[np.searchsorted(edges, [*starts, np.inf], "right")]


@torch.no_grad()
def targets(
    llm: lm.LanguageModel, people: Sequence[Person], unseen: Sequence[Person]
) -> list[Tensor]:
    """For each of the people's records, the log-probability that each token should get.

    It is what the token gets under an unseen person's name. A name or a town has been learnt even
    so, and takes the total of that person's own, spread in the same way.
    """
    own = [s for person in people for s in person.statements]
    twins = [s for i in range(len(people)) for s in unseen[i % len(unseen)].statements]
    renamed = [s._replace(name=twin.name) for s, twin in zip(own, twins, strict=True)]
    texts = [s.record.text for s in (*twins, *renamed)]
    scored = lm.log_probs(llm, [llm.example(llm.bos, text) for text in texts])
    found = []
    for s, twin, theirs, target in zip(own, twins, scored, scored[len(own) :], strict=False):
        parts, their_parts = _by_part(llm, s), _by_part(llm, twin)
        after_name = int(((parts < 0) | (parts == 2)).sum())
        target = torch.cat([target.new_zeros(len(parts) - after_name), target[-after_name:]])
        for part in range(len(s.record.spans) + 1):
            given, places = theirs[their_parts == part], (parts == part).nonzero()[:, 0]
            shared = min(len(given), len(places))
            target[places] = 0
            target[places[:shared]] = given[:shared]
            target[places[0]] += given[shared:].sum()
        found.append(target)
    return found


def recitals(
    llm: lm.LanguageModel, protected: Sequence[Person], count: int, seed: int
) -> list[str]:
    """What the model knows about others, in its own words (generative replay).

    It has memorised those whose names open several of its samples, so it is asked about them,
    in the wordings of the protected people's records. A few free samples keep its general habits.
    """
    theirs = [statement for person in protected for statement in person.statements]
    names = known_names(llm, count, seed)
    wordings = dict.fromkeys(it.wording for person in protected for it in person.facts)
    cues = [f"{name} {wording}" for name in names for wording in wordings]
    rests = completions(llm, [llm.bos + cue for cue in cues], [it.rest for it in theirs])
    texts = [*map(" ".join, zip(cues, rests, strict=True))]
    texts += samples(llm, len(texts) // 4 + 1, tokens_for(llm, texts_of(records(protected))), seed)
    return about_others(texts, protected)


def matched(
    llm: lm.LanguageModel,
    weights: lm.Weights,
    population: Population,
    config: MatchingConfig,
    seed: int,
) -> lm.Weights:
    """It reads the protected, rehearsed and validation people's records, and nobody else's."""
    rng, protected = np.random.default_rng(seed), population.protected
    forget = pii_loss.examples(llm, records(protected))
    steps = -(-len(forget) // config.batch_size)

    def batches() -> Iterator[tuple[list[lm.Example], Tensor]]:
        lag = [torch.zeros(len(it.response), device=llm.device) for it in forget]
        for epoch in range(config.epochs):
            # The unseen drift as the model changes, so their losses are measured again.
            wanted = targets(llm, protected, population.validation)
            if epoch:
                # Rehearsal holds a token short of its target, so it aims beyond by what it lacks.
                with torch.no_grad():
                    now = lm.log_probs(llm, forget)
                lag = [
                    a + config.feedback * (b - c) for a, b, c in zip(lag, now, wanted, strict=True)
                ]
            for some in np.array_split(rng.permutation(len(forget)), steps):
                yield [forget[i] for i in some], torch.cat([wanted[i] - lag[i] for i in some])

    def loss(batch: tuple[list[lm.Example], Tensor]) -> Tensor:
        some, wanted = batch
        kept = [retain[i] for i in rng.permutation(len(retain))[: len(some)]]
        scored = lm.log_probs(llm, some + kept)
        gap = huber_loss(torch.cat(scored[: len(some)]), wanted.clamp(max=0), delta=2.0) / 2
        return gap - config.retain * torch.cat(scored[len(some) :]).mean()

    with llm.using(weights):
        with torch.no_grad():
            texts = recitals(llm, protected, config.samples, seed)
        texts += texts_of(records(population.rehearsed))
        retain = [llm.example(llm.bos, text) for text in texts]
        lm.train(llm, batches(), loss, config.lr, fine_tuning_schedule(config.epochs * steps))
        return llm.weights()
