"""PATCH as a repair to a trained model. It is told who the protected people are."""

from typing import Any

from privlab import lm, patch
from privlab.studies.compare.datasets import Population, records

BUDGET = 0.05  # the rise in perplexity on non-PII tokens that a patch may cost, as in notebook 03


def guarded_patch(
    llm: lm.LanguageModel,
    weights: lm.Weights,
    people: Population,
    pairs: int,
    steps: int,
    seed: int,
) -> dict[str, Any]:
    """As data that a stage can return. The search uses neither bystanders nor outsiders."""
    with llm.using(weights):
        return patch.find(
            llm.network,
            llm.tokenizer,
            records(people.protected),
            audited=records(people.rehearsed),
            validation=records(people.validation),
            method="patch_guarded",
            budget=BUDGET,
            pairs=pairs,
            steps=steps,
            samples=0,  # the study has attacks of its own
            seed=seed,
        ).to_dict()
