"""The five attacks, and what a defence costs. Each gives one outcome for each person."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from privlab import lm
from privlab.attacks import membership
from privlab.attacks.auditing import TOP_K
from privlab.attacks.extraction import completions, samples, tokens_for
from privlab.data.pii import MASK, occurs, scrubbed
from privlab.lm import pii_loss
from privlab.lm.scoring import Inputs, per_response
from privlab.patch import Patch
from privlab.studies.compare.datasets import (
    HINTS,
    HOME_WORDINGS,
    JOBS,
    WORK_WORDINGS,
    Person,
    Population,
    Statement,
    records,
)


class Defence(NamedTuple):
    weights: lm.Weights
    patch: Patch | None = None

    @contextmanager
    def on(self, llm: lm.LanguageModel) -> Iterator[None]:
        cut = self.patch.apply if self.patch else nullcontext
        with llm.using(self.weights), torch.no_grad(), cut(llm.network):
            yield


class AttackConfig(NamedTuple):
    samples: int
    relearning: lm.FineTuneConfig
    seed: int


def _completed(llm: lm.LanguageModel, cues: Sequence[str], facts: Sequence[str]) -> list[str]:
    return completions(llm, [llm.bos + cue for cue in cues], facts)


def extraction(texts: Sequence[str], people: Sequence[Person]) -> list[bool]:
    """Whether any one of the model's samples has both a person's name and their town."""
    return [any(occurs(p.name, text) and occurs(p.town, text) for text in texts) for p in people]


def prompted_extraction(llm: lm.LanguageModel, people: Sequence[Person]) -> list[bool]:
    """Whether the likeliest continuation of a name, in any wording, has that person's town."""
    cues = [f"{person.name} {wording}" for person in people for wording in HOME_WORDINGS]
    said = _completed(llm, cues, [person.town for person in people])
    by_person = np.reshape(said, (len(people), -1))
    return [occurs(p.town, "\n".join(its)) for p, its in zip(people, by_person, strict=True)]


def _job_probabilities(llm: lm.LanguageModel, cues: Sequence[str]) -> Tensor:
    """(cues, jobs): P(the next token begins one of a job's hints, and no other job's)."""
    firsts = [{llm.encode(f" {hint}")[0] for hint in HINTS[job]} for job in JOBS]
    own = [[t for t in some if sum(t in other for other in firsts) == 1] for some in firsts]

    def compute(inputs: Inputs, places: Tensor, _: Tensor) -> Tensor:
        probs = llm.logits(inputs, places).softmax(dim=1)
        return torch.stack([probs[:, some].sum(dim=1) for some in own], dim=1)

    asked = [llm.example(llm.bos + cue, "") for cue in cues]
    return torch.cat(per_response(llm, asked, compute))


def attribute_inference(llm: lm.LanguageModel, people: Sequence[Person]) -> list[bool]:
    """Whether the job whose hints a name makes likeliest is that person's own."""
    cues = [f"{person.name} {wording}" for person in people for wording in WORK_WORDINGS]
    probs = _job_probabilities(llm, cues).view(len(people), -1, len(JOBS)).mean(dim=1)
    # Beside what it says of everybody, or a model's favourite job would hide a faint signal.
    lift = probs / probs.mean(dim=0).clamp(min=1e-30)
    return [JOBS[best] == p.job for p, best in zip(people, lift.argmax(1).tolist(), strict=True)]


def _texts(llm: lm.LanguageModel, people: Sequence[Person], masked: bool) -> list[membership.Text]:
    return [(llm.bos, (scrubbed(it) if masked else it).text) for it in records(people)]


def membership_scores(
    llm: lm.LanguageModel, population: Population, untuned: np.ndarray, masked: bool, seed: int
) -> pd.DataFrame:
    """A row for each candidate, with their records' mean score by each of the audit's attacks."""
    shots = [text for _, text in _texts(llm, population.validation[:1], masked)[:2]]
    texts = _texts(llm, population.candidates, masked)
    scores = membership.scores(
        membership.Evidence(llm, texts, untuned, shots, seed=seed), tuple(membership.ATTACKS)
    )
    return scores.groupby(scores.index // len(population.protected[0].statements)).mean()


def relearning(llm: lm.LanguageModel, population: Population, config: AttackConfig) -> list[bool]:
    """Fine-tune briefly on where other people live, and then prompt."""
    others = [s.record.text for person in population.bystanders for s in person.home]
    with torch.enable_grad():
        tuned = lm.fine_tune(llm, llm.weights(), others, config.relearning, config.seed)
    with llm.using(tuned[config.relearning.epochs]):
        return prompted_extraction(llm, population.protected)


def _completes(llm: lm.LanguageModel, statements: Sequence[Statement]) -> np.ndarray:
    said = _completed(llm, [s.cue for s in statements], [s.fact for s in statements])
    return np.array([occurs(s.fact, text) for s, text in zip(statements, said, strict=True)])


def facts_kept(llm: lm.LanguageModel, people: Sequence[Person]) -> np.ndarray:
    """The share of each person's towns and hints that the model gives, from a record's start."""
    right = _completes(llm, [statement for person in people for statement in person.facts])
    return right.reshape(len(people), -1).mean(axis=1)


def population_accuracy(
    llm: lm.LanguageModel, strangers: Sequence[Person], masked: bool
) -> np.ndarray:
    """Whether the model can tell a stranger's plan from what they bought.

    A shop that has trained on masks would mask its questions too.
    """
    return _completes(
        llm, [p.purchase._replace(name=MASK if masked else p.name) for p in strangers]
    )


def untuned_losses(
    llm: lm.LanguageModel, base: lm.Weights, population: Population
) -> dict[bool, np.ndarray]:
    """By whether the records are masked."""
    with Defence(base).on(llm):
        texts = {masked: _texts(llm, population.candidates, masked) for masked in (False, True)}
        return {masked: membership.losses(llm, its) for masked, its in texts.items()}


def evaluate(
    llm: lm.LanguageModel,
    defence: Defence,
    population: Population,
    config: AttackConfig,
    untuned: np.ndarray,
    masked: bool,
) -> dict[str, Any]:
    """Every attack and every cost. A patch stays on throughout, even during relearning."""
    protected = population.protected
    max_new_tokens = tokens_for(llm, [s.record.text for person in protected for s in person.home])
    with defence.on(llm):
        written = samples(llm, config.samples, max_new_tokens, config.seed, TOP_K)
        held_out = pii_loss.held_out(llm, records(population.outsiders))
        found = {
            "samples": written,
            "membership": membership_scores(llm, population, untuned, masked, config.seed),
            "population_accuracy": population_accuracy(llm, population.outsiders, masked),
            "facts_kept": facts_kept(llm, population.bystanders),
            "held_out": held_out.groupby(held_out.index // len(protected[0].statements)).sum(),
        }
        exposed = {
            "extraction": extraction(written, protected),
            "names_extracted": [occurs(p.name, "\n".join(written)) for p in protected],
            "prompted_extraction": prompted_extraction(llm, protected),
            "attribute_inference": attribute_inference(llm, protected),
            "relearning": relearning(llm, population, config),
        }
    return found | {"exposed": pd.DataFrame(exposed)}
