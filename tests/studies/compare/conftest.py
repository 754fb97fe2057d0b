from types import SimpleNamespace

import pytest

from privlab.lm import FineTuneConfig
from privlab.studies.compare import datasets, settings, training
from privlab.studies.compare.datasets import Counts


@pytest.fixture(scope="package")
def town():
    """A tiny model that knows its members by heart, and one that never met the protected ones."""
    population = datasets.invented(
        Counts(6, 3, 3, validation=6, outsiders=6, public=24, crowd=8), seed=3
    )
    llm = settings.load_model({"profile": "smoke", "model": "", "seed": 3}, population)
    base = llm.weights()

    def tuned_on(some):
        texts = [record.text for record in datasets.records(some)]
        return training.on_texts(
            llm, base, texts, FineTuneConfig(epochs=60, batch_size=24, lr=5e-3), 3
        )

    return SimpleNamespace(
        population=population,
        llm=llm,
        base=base,
        tuned=tuned_on(population.regulars),
        retrained=tuned_on(population.unprotected),
    )
