from types import SimpleNamespace

import pytest

from privlab.compare import during, people, settings
from privlab.compare.people import Counts
from privlab.patch.lesson.tuning import Recipe


@pytest.fixture(scope="package")
def town():
    """A tiny model that knows its members by heart, and one that never met the protected ones."""
    population = people.invented(Counts(6, 3, 3, validation=3, outsiders=6, public=24), seed=3)
    llm = settings.load_model({"profile": "smoke", "model": "", "seed": 3}, population)
    base = llm.weights()

    def tuned_on(some):
        texts = [record.text for record in people.records(some)]
        return during.on_texts(llm, base, texts, Recipe(60, 24, 5e-3), 3)

    return SimpleNamespace(
        population=population,
        llm=llm,
        base=base,
        tuned=tuned_on(population.members),
        retrained=tuned_on(population.unprotected),
    )
