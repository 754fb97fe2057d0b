"""PATCH as a repair to a trained model. It is told who the protected people are."""

from privlab import lm
from privlab.patch import circuits, guard, model_selection, prompts
from privlab.patch.circuits import Edge
from privlab.studies.compare.datasets import Population, records
from privlab.studies.patch.corpus import Corpus
from privlab.studies.patch.defences import Defence

BUDGET = 0.05  # the rise in perplexity on non-PII tokens that a patch may cost, as in notebook 03


def _as_court(population: Population) -> Corpus:
    """PATCH finds its circuits on the protected people, and never sees the outsiders."""
    parts = population.protected, population.rehearsed, population.validation, ()
    return Corpus("", *map(records, parts))


def stand_ins(llm: lm.LanguageModel, population: Population, seed: int) -> list[str]:
    """Records about strangers. A cut edge carries its mean on these."""
    disguised = model_selection.spread(
        _as_court(population).disguised(seed), 23
    )  # odd: of every sort
    return [llm.bos + record.text for record in disguised]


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
